"""The one path from a label file to checked arrays."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from candor_registry.data import rules
from candor_registry.data.checks import run_checks
from candor_registry.data.columns import Columns, find_columns
from candor_registry.data.fingerprint import Fingerprinter
from candor_registry.data.image_files import ImageFile, inspect_images
from candor_registry.data.labels import NEGATIVE, POSITIVE, UNKNOWN, absent_values, read_labels
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.table import Table, folded, read_table
from candor_registry.errors import DataError, bulleted, counted, some
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.progress import Track, silently

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    file: Path
    settings: DataSettings
    rows: Integers
    """Each image's row number, as a spreadsheet shows it."""
    images: list[ImageFile] | None
    """None when only ready-made embeddings are scored. Then there are no digests either."""
    patients: Integers
    patient_ids: list[str] | None
    """Each image's id, folded; None without a patient column. Never log these."""
    sites: Integers
    labels: dict[str, Floats]
    fingerprint: str | None
    label_digests: dict[str, str]
    checks: dict[str, Any]

    def __len__(self) -> int:
        return len(self.rows)

    def name_image(self, index: int) -> str:
        row = f"row {self.rows[index]}"
        return f"{self.images[index].name} ({row})" if self.images else f"the image in {row}"


def load_dataset(
    settings: DataSettings,
    findings: Mapping[str, FindingSource],
    *,
    needs_images: bool = True,
    decode_all: bool = False,
    track: Track = silently,
) -> Dataset:
    """Read and check the data. A `DataError` lists all that is wrong with it."""
    if settings.labels is None:
        raise DataError("No label file is named. Add --labels FILE, or data.labels in candor.yaml.")
    table = read_table(settings.labels)
    columns = find_columns(table, settings, findings, needs_images=needs_images)
    cells = table.cells

    roles = [(columns.path, "image"), (columns.patient, "patient")]
    roles += [(name, "site") for name in columns.site]
    checks = [rules.filled(cells[name], role) for name, role in roles if name]
    images = None
    if needs_images and columns.path:
        folder = settings.images or table.file.parent
        images = inspect_images(cells[columns.path].tolist(), folder, track, decode=decode_all)
        checks += rules.image_checks(images, cells.index, folder)
    words = {}
    for name, source in findings.items():
        words[name] = read_labels(cells[columns.findings[name]], source, settings)
        checks += rules.label_checks(name, words[name], source)
    report = run_checks(checks)
    problems = [*report.problems, *_absent_values(table, columns, findings, settings)]
    if problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", dict.fromkeys(problems)))

    numbers = {POSITIVE: 1.0, NEGATIVE: 0.0, UNKNOWN: np.nan}
    labels = {name: np.array(column.map(numbers), np.float64) for name, column in words.items()}
    patients = _groups(cells, [columns.patient]) if columns.patient else np.arange(len(cells))
    sites = _groups(cells, list(columns.site))
    fingerprinter = None
    if images:
        digests = [image.digest for image in images]
        patients = _join_patients_with_copies(patients, digests)
        fingerprinter = Fingerprinter(digests, patients, sites)
    return Dataset(
        file=table.file,
        settings=settings,
        rows=cells.index.to_numpy(),
        images=images,
        patients=patients,
        patient_ids=cells[columns.patient].map(folded).tolist() if columns.patient else None,
        sites=sites,
        labels=labels,
        fingerprint=fingerprinter.data() if fingerprinter else None,
        label_digests={
            name: fingerprinter.labels(values) if fingerprinter else ""
            for name, values in labels.items()
        },
        checks=report.summary,
    )


def _absent_values(
    table: Table, columns: Columns, findings: Mapping[str, FindingSource], settings: DataSettings
) -> list[str]:
    """A finding none of whose values occur is a problem; one that lacks some draws a warning."""
    problems = []
    for name, source in findings.items():
        column = columns.findings[name]
        absent = absent_values(table.cells[column], source, settings.separator)
        message = f"Column {column!r} never holds {some(absent)}. Check the `values` of {name}."
        if absent and len(absent) == len(source.values or ()):
            problems.append(message)
        elif absent:
            logger.warning("%s", message)
    return problems


def _groups(cells: pd.DataFrame, columns: list[str]) -> Integers:
    groups = np.zeros(len(cells), dtype=np.intp)
    for column in columns:
        codes, values = pd.factorize(cells[column].map(folded))
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups


def _join_patients_with_copies(patients: Integers, digests: list[str]) -> Integers:
    """A copy is its original's nearest neighbour under any encoder, so both are one patient."""
    pictures = pd.factorize(np.array(digests, dtype=object))[0]
    count = len(patients)
    links = coo_array((np.ones(count), (patients, count + pictures)), shape=(2 * count, 2 * count))
    joined: Integers = pd.factorize(connected_components(links, directed=False)[1][patients])[0]
    if fewer := int(patients.max() - joined.max()):
        logger.warning(
            "Some images are exact copies under different patients. Those count as one patient, "
            "which leaves %s fewer.",
            counted(fewer, "patient"),
        )
    return joined
