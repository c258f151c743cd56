"""List each row's image, patient and sites, and drop the rows that the user chose to skip."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import regex
from numpy.typing import NDArray

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.images.image_files import AMBIGUOUS, READABLE, ImageFile
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.labels.columns import Columns
from candor_registry.data.labels.values import is_missing_mark, token
from candor_registry.data.settings import DataSettings, IdSource, Skip
from candor_registry.data.sources.local import as_written
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import Table, normalise_text
from candor_registry.errors import DataError, excerpt, first_line

PATIENT_HEADER = "PatientID"
_PATTERN_SECONDS = 2.0
_PATTERN_SECONDS_PER_ROW = 1e-4


@dataclass(frozen=True, eq=False)
class Ids:
    """Each row's case, patient, site or subgroup, and where that was read from."""

    source: IdSource
    values: NDArray[Any]
    """Empty where there is none, and None where the image is unreadable. Ids are normalised."""


@dataclass(frozen=True, eq=False)
class Listing:
    """The table's rows with their images and ids, before checks. Each array has an item a row."""

    table: Table
    folder: Path
    images: NDArray[Any] | None  # equal for the rows of one image; None for a row without one
    files: list[ImageFile] | None
    patient: Ids | None
    sites: tuple[Ids, ...]
    subgroups: dict[str, Ids]
    case: Ids | None
    bad_images: tuple[ImageFile, ...] = ()  # of the rows that `skip: bad_image` dropped

    def without(self, dropped: NDArray[np.bool_], reason: Skip) -> "Listing":
        """Return the listing without the ``dropped`` rows and the other rows of their images."""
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
            case=self.case and cut(self.case),
            patient=self.patient and cut(self.patient),
            sites=tuple(map(cut, self.sites)),
            subgroups={name: cut(ids) for name, ids in self.subgroups.items()},
        )


def _id_reader(pattern: str | None, spell: Callable[[str], str]) -> Callable[[str], str]:
    """Return the function that takes an id from a text. A pattern has a time limit for all rows."""
    if not pattern:
        return spell
    shown = f"The pattern '{excerpt(pattern, 200)}'"
    try:
        compiled = regex.compile(pattern, regex.VERSION0)  # the syntax of `re`, with a timeout
    except regex.error as error:
        raise DataError(f"{shown} cannot be used ({first_line(error)}). Rewrite it.") from error
    start, earned = time.process_time(), _PATTERN_SECONDS

    def part(text: str) -> str:
        nonlocal earned
        earned += _PATTERN_SECONDS_PER_ROW
        left = max(earned - (time.process_time() - start), 0)
        try:
            match = compiled.search(text.replace("\\", "/"), timeout=min(left, _PATTERN_SECONDS))
        except TimeoutError:
            raise DataError(
                f"{shown} takes too long to match. A repeat within a repeat, such as (\\w+_?)+, "
                "tries every way to split the text. Write it with one repeat, such as \\w+."
            ) from None
        return spell(match[compiled.groups] or "") if match else ""

    return part


def _ids(
    source: IdSource,
    table: Table,
    files: list[ImageFile] | None,
    spell: Callable[[str], str] = normalise_text,
) -> Ids:
    part = _id_reader(source.pattern, spell)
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
    """Find each row's image and ids, and apply ``data.skip``."""
    folder = table.image_folder(columns.path, settings.images)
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
        images = np.array([str(file.path) if file.name else None for file in files], dtype=object)
    elif columns.path:
        images = per_value(table.cells[columns.path], lambda n: as_written(n) if n else None)
    patient = _ids(columns.patient, table, files) if columns.patient else None
    sites = tuple(_ids(source, table, files) for source in columns.site)
    subgroups = {name: _ids(each, table, files, str) for name, each in columns.subgroups.items()}
    case = _case_ids(columns.case, table, settings) if columns.case else None
    if case and images is None and settings.merge:  # such as a row for each slide and reader
        images = np.where(case.values == "", np.array(None), case.values)
    listing = Listing(table, folder, images, files, patient, sites, subgroups, case)
    return _skipped(listing, settings)


def _case_ids(column: str, table: Table, settings: DataSettings) -> Ids:
    """Read each row's case. A mark such as NA names none, or it would join unrelated images."""
    unknown = set(map(token, settings.unknown))

    def spell(cell: str) -> str:
        return "" if is_missing_mark(cell) or token(cell) in unknown else normalise_text(cell)

    return _ids(IdSource(column=column), table, None, spell)


def _skipped(listing: Listing, settings: DataSettings) -> Listing:
    if "bad_image" in settings.skip and listing.files:
        # A name with two matches is a mistake in the config, not a bad image.
        bad = [f.state != READABLE and not f.state.startswith(AMBIGUOUS) for f in listing.files]
        skipped = tuple(compress(listing.files, bad))
        listing = replace(listing.without(np.array(bad), "bad_image"), bad_images=skipped)
    if "no_patient" in settings.skip and listing.patient:
        listing = listing.without(listing.patient.values == "", "no_patient")
    if "no_site" in settings.skip and listing.sites:
        blank = np.any([site.values == "" for site in listing.sites], axis=0)
        listing = listing.without(blank, "no_site")
    return listing
