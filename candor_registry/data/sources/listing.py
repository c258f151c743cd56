"""Each row's image, patient and sites, and the rows that the user chose to skip."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.images.image_files import AMBIGUOUS, READABLE, ImageFile, inspect_images
from candor_registry.data.labels.columns import Columns
from candor_registry.data.labels.parsing import per_value
from candor_registry.data.settings import DataSettings, IdSource, Skip
from candor_registry.data.sources.paths import as_written
from candor_registry.data.tables.table import Table, normalise_text

PATIENT_HEADER = "PatientID"


@dataclass(frozen=True, eq=False)
class Ids:
    source: IdSource
    values: NDArray[Any]
    """Folded text: "" where there is none, and None where the image could not be asked."""


@dataclass(frozen=True, eq=False)
class Listing:
    """Every array and list has one item for each row of ``table``."""

    table: Table
    folder: Path
    images: NDArray[Any] | None
    """Equal for rows that mean one image, and None for a row that names none."""
    files: list[ImageFile] | None
    patient: Ids | None
    sites: tuple[Ids, ...]

    def without(self, dropped: NDArray[np.bool_], reason: Skip) -> "Listing":
        if self.images is not None:  # or a merge would lose some of an image's votes
            named = pd.notna(self.images)
            dropped = dropped | pd.Index(self.images).isin(self.images[dropped & named])
        kept = np.flatnonzero(~dropped)

        def cut(ids: Ids) -> Ids:
            return replace(ids, values=ids.values[kept])

        return replace(
            self,
            table=self.table.without(dropped, f"skip: {reason}"),
            images=None if self.images is None else self.images[kept],
            files=self.files and [self.files[position] for position in kept],
            patient=self.patient and cut(self.patient),
            sites=tuple(map(cut, self.sites)),
        )


def _ids(source: IdSource, table: Table, files: list[ImageFile] | None) -> Ids:
    def part(text: str) -> str:
        if not source.pattern:
            return normalise_text(text)
        match = re.search(source.pattern, text.replace("\\", "/"))
        return normalise_text(match[match.re.groups] or "") if match else ""

    if source.column:
        return Ids(source, per_value(table.cells[source.column], part))
    values = [
        part((file.headers or {}).get(str(source.dicom), "")) if file.state == READABLE else None
        for file in files or ()
    ]
    return Ids(source, np.array(values, dtype=object))


def list_rows(
    table: Table,
    columns: Columns,
    settings: DataSettings,
    track: ProgressTracker,
    *,
    reads_images: bool,
    decode: bool,
) -> Listing:
    folder = table.folder if table.path_column else settings.images or table.folder
    images = files = None
    if columns.path and reads_images:
        files = inspect_images(
            table.cells[columns.path].tolist(),
            folder,
            track,
            # What is skipped must be known before the first candidate, to be the same for all.
            decode=decode or "bad_image" in settings.skip,
            reread=decode,
            decoding=settings.decoding,
            headers=[*settings.headers, PATIENT_HEADER],
        )
        keys = [
            file.name and (file.name if table.path_column else str(file.path)) for file in files
        ]
        images = np.array([key or None for key in keys], dtype=object)
    elif columns.path:
        images = per_value(table.cells[columns.path], lambda n: as_written(n) if n else None)
    patient = _ids(columns.patient, table, files) if columns.patient else None
    sites = tuple(_ids(source, table, files) for source in columns.site)
    return _skipped(Listing(table, folder, images, files, patient, sites), settings)


def _skipped(listing: Listing, settings: DataSettings) -> Listing:
    if "bad_image" in settings.skip and listing.files:
        # A name with two matches is a mistake in the config, not a bad image.
        bad = [f.state != READABLE and not f.state.startswith(AMBIGUOUS) for f in listing.files]
        listing = listing.without(np.array(bad), "bad_image")
    if "no_patient" in settings.skip and listing.patient:
        listing = listing.without(listing.patient.values == "", "no_patient")
    if "no_site" in settings.skip and listing.sites:
        blank = np.any([site.values == "" for site in listing.sites], axis=0)
        listing = listing.without(blank, "no_site")
    return listing
