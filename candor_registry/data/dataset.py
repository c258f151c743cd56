"""The one path from a label file to checked arrays."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.data.fingerprint import Fingerprinter
from candor_registry.data.images import copies
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.labels.columns import Columns, find_columns, warn_of_unused_sites
from candor_registry.data.labels.merge import Merger
from candor_registry.data.labels.parsing import (
    NEGATIVE,
    POSITIVE,
    absent_values,
    per_value,
    read_labels,
)
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.sources.listing import Listing, list_rows
from candor_registry.data.tables.row_selection import filtered, open_table
from candor_registry.data.tables.table import Table, name_rows, normalise_text
from candor_registry.data.validation import rules
from candor_registry.data.validation.checks import CheckResult, run_checks, summarise_checks
from candor_registry.data.validation.user_suite import run_own_suite
from candor_registry.errors import DataError, bulleted, format_list, pluralise
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.notices import Notice

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    file: Path
    settings: DataSettings
    rows: Integers
    """Each image's row number, as a spreadsheet shows it. Of merged rows, the first."""
    file_rows: Integers
    """The numbers of all the label file's rows, scored or not."""
    images: list[ImageFile] | None
    """None when only ready-made embeddings are scored. Then there are no digests either."""
    patients: Integers
    patient_ids: list[str] | None
    """Each image's id, folded; None without a patient column. Never log these."""
    sites: Integers
    site_names: list[str]
    """By site number."""
    labels: dict[str, Floats]
    fingerprint: str | None
    label_digests: dict[str, str]
    checks: dict[str, Any]
    left_out: Mapping[str, Integers]
    """The numbers of the rows that are not scored, by the setting that dropped them."""
    notes: list[Notice]
    """What to read any result with: rows left out, and exact copies. No path and no id."""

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
    track: ProgressTracker = no_progress,
    on_checked: Callable[[Sequence[CheckResult]], None] | None = None,
) -> Dataset:
    """Read and check the data. A `DataError` lists all that is wrong with it.

    ``on_checked`` is given the checks' outcomes, whether they pass or not.
    """
    # Ready-made embeddings are scored on the same rows and patients as an encoder.
    reads_images = needs_images or "bad_image" in settings.skip or bool(settings.headers)
    table = open_table(settings)
    needs_path = reads_images or settings.merge is not None
    columns = find_columns(table, settings, findings, needs_path=needs_path)
    table = filtered(table, settings.where)
    warn_of_unused_sites(table, columns)
    listing = list_rows(
        table, columns, settings, track, reads_images=reads_images, decode=decode_all
    )
    labels, finished = _read_and_check(listing, columns, findings, settings)
    if on_checked:
        on_checked(finished)
    problems = [each.problem for each in finished if each.problem]
    problems += _absent_values(listing.table, columns, findings, settings)
    if problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", dict.fromkeys(problems)))

    kept = np.arange(len(listing.table))
    if settings.merge and listing.images is not None:
        readers = (
            per_value(listing.table.cells[columns.reader], normalise_text)
            if columns.reader
            else None
        )
        merger = Merger(listing.images, readers, settings.merge)
        kept = merger.first_rows
        labels = {name: merger.merged(values) for name, values in labels.items()}
    return _assemble(listing, kept, labels, settings, summarise_checks(finished), needs_images)


def _read_and_check(
    listing: Listing,
    columns: Columns,
    findings: Mapping[str, FindingSource],
    settings: DataSettings,
) -> tuple[dict[str, Floats], list[CheckResult]]:
    table, labels = listing.table, {}
    checks = list(rules.listing_checks(listing, columns, settings))
    for name, source in findings.items():
        words = read_labels(table.cells[columns.findings[name]], source, settings)
        checks += rules.label_checks(table, name, words, source)
        numbers = {POSITIVE: 1.0, NEGATIVE: 0.0}
        labels[name] = np.array(words.map(numbers), np.float64)
    finished = run_checks(checks)
    if settings.suite:
        ids = (columns.path, columns.patient.column if columns.patient else None)
        finished += run_own_suite(settings.suite, table, ids)
    return labels, finished


def _assemble(
    listing: Listing,
    kept: Integers,
    labels: dict[str, Floats],
    settings: DataSettings,
    checks: dict[str, Any],
    needs_images: bool,
) -> Dataset:
    table, rows = listing.table, listing.table.rows[kept]
    patient_ids = listing.patient.values[kept] if listing.patient else None
    patients = np.arange(len(kept)) if patient_ids is None else _groups([patient_ids], len(kept))
    sites = _groups([site.values[kept] for site in listing.sites], len(kept))
    notes = _left_out_notes(table)
    images = fingerprinter = None
    if listing.files:
        files = [listing.files[position] for position in kept]
        pictures = copies.picture_codes(files)
        notes += copies.copy_notes(pictures, patients, labels, rows)
        patients = copies.join_patients(patients, pictures)
        if needs_images:
            images = files
            fingerprinter = Fingerprinter([file.digest for file in files], patients, sites)
    left_out = {setting: len(dropped) for setting, dropped in table.left_out.items()}
    return Dataset(
        file=table.file,
        settings=settings,
        rows=rows,
        file_rows=table.file_rows,
        images=images,
        patients=patients,
        patient_ids=None if patient_ids is None else patient_ids.tolist(),
        sites=sites,
        site_names=_site_names(listing, kept[np.unique(sites, return_index=True)[1]]),
        labels=labels,
        fingerprint=fingerprinter.data() if fingerprinter else None,
        label_digests={
            name: fingerprinter.labels(values) if fingerprinter else ""
            for name, values in labels.items()
        },
        checks={**checks, "left_out": left_out},
        left_out=table.left_out,
        notes=notes,
    )


def _site_names(listing: Listing, positions: Integers) -> list[str]:
    """A whole cell keeps its own spelling."""
    parts = [
        listing.table.cells[site.source.column].iloc[positions].str.strip()
        if site.source.column and not site.source.pattern
        else site.values[positions]
        for site in listing.sites
    ]
    return [", ".join(names) for names in zip(*parts, strict=True)] or [""]


def _left_out_notes(table: Table) -> list[Notice]:
    notices = []
    for setting, rows in table.left_out.items():
        which = "" if setting == "where" else f": {name_rows(rows)}"
        text = f"`{setting}` leaves out {pluralise(len(rows), 'row')}{which}."
        notices.append(Notice("rows_left_out", text, setting, count=len(rows)))
    return notices


def _absent_values(
    table: Table, columns: Columns, findings: Mapping[str, FindingSource], settings: DataSettings
) -> list[str]:
    """A finding none of whose values occur is a problem; one that lacks some draws a warning."""
    problems = []
    for name, source in findings.items():
        column = columns.findings[name]
        absent = absent_values(table.cells[column], source, settings.separator)
        among = " in the rows that are scored" if table.left_out else ""
        message = (
            f"Column {column!r} never holds {format_list(absent)}{among}. "
            f"Check the `values` of {name}."
        )
        if absent and len(absent) == len(source.values or ()):
            problems.append(message)
        elif absent:
            logger.warning("%s", message)
    return problems


def _groups(columns: Sequence[NDArray[Any]], count: int) -> Integers:
    groups = np.zeros(count, dtype=np.intp)
    for column in columns:
        codes, values = pd.factorize(column)
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups
