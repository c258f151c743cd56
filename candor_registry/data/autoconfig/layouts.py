"""Recognise public data sets by their headers. Each is only a choice of the general settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from candor_registry.data.sources import npz
from candor_registry.data.tables.table import Table


@dataclass(frozen=True)
class Layout:
    """A public data set's headers, and the settings that it needs."""

    name: str
    headers: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)  # those that cannot be inferred
    companion: tuple[str, str] | None = None
    """The pattern of a file beside the label file, and the column to join it on."""


_LAYOUTS = (
    Layout("NIH ChestX-ray14", ("Image Index", "Finding Labels", "Patient ID")),
    Layout(
        "CheXpert",
        ("Path", "Frontal/Lateral", "AP/PA", "Support Devices"),
        {
            "where": {"Frontal/Lateral": ["Frontal"]},
            "patient": {"column": "Path", "pattern": r"patient\d+"},
            "blank": "negative",
        },
    ),
    Layout(
        "MIMIC-CXR",
        ("subject_id", "study_id", "Support Devices"),
        {"where": {"ViewPosition": ["PA", "AP"]}, "path": "dicom_id", "blank": "negative"},
        companion=("*metadata.csv*", "study_id"),
    ),
    Layout(
        "PadChest",
        ("ImageID", "PatientID", "Projection", "Labels"),
        {
            "where": {"Projection": ["PA", "AP", "AP_horizontal"]},
            "path": "ImageID",
            "blank": "ignore",
        },
    ),
    Layout("RSNA pneumonia", ("patientId", "x", "y", "width", "Target"), {"path": "patientId"}),
    Layout("VinDr", ("image_id", "rad_id"), {"path": "image_id"}),
)


def recognise(table: Table) -> Layout | None:
    if table.path_column:
        return Layout("MedMNIST" if npz.is_npz(table.file) else "a folder per class")
    return next((each for each in _LAYOUTS if all(map(table.matching, each.headers))), None)
