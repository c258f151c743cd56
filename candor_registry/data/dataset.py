"""Load a label file and its images as a `Dataset`: the checked cases that are scored."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.data.fingerprint import fingerprint_cases
from candor_registry.data.images.copies import join_exact_copies
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.labels.columns import Columns, find_columns, warn_of_unused_sites
from candor_registry.data.labels.merge import merge_labels
from candor_registry.data.labels.parsing import NEGATIVE, POSITIVE, absent_values, read_labels
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.sources.listing import Listing, list_rows
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.row_selection import filtered, open_table
from candor_registry.data.tables.table import Table, name_rows, normalise_text
from candor_registry.data.validation import rules
from candor_registry.data.validation.checks import CheckResult, run_checks, summarise_checks
from candor_registry.data.validation.user_suite import run_user_suite
from candor_registry.errors import DataError, bulleted, format_list, pluralise
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.notices import Notice

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The checked cases of a label file, ready to be embedded and scored.

    A case is the unit that is scored: it has one patient, one site, one label per finding and one
    embedding. Arrays and lists have one item per case, unless their comment says otherwise.
    If only precomputed embeddings are scored, there are no images and no fingerprint.
    """

    file: Path
    settings: DataSettings
    rows: Integers  # as a spreadsheet numbers them; of merged rows, the first
    file_rows: Integers  # all the label file's rows, scored or not
    case_images: list[tuple[ImageFile, ...]] | None  # the images that make up each case
    patients: Integers  # codes from 0; patients who share an exact copy have the same
    patient_ids: list[str] | None  # normalised; None without a patient column. Never log these.
    sites: Integers  # codes from 0
    site_names: list[str]  # by site code
    labels: dict[str, Floats]  # by finding: 1, 0, or NaN for unknown
    fingerprint: str | None  # of the images, and of how patients and sites group them
    label_digests: dict[str, str]  # by finding; "" where there is no fingerprint
    checks: dict[str, Any]  # the summary of the data checks, which is safe to log
    left_out: Mapping[str, Integers]  # the rows that are not scored, by the setting that says so
    notes: list[Notice]  # on rows left out and exact copies; they hold no path and no id

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def images(self) -> list[ImageFile] | None:
        """The first image of each case, which stands for it in messages and reports."""
        return None if self.case_images is None else [case[0] for case in self.case_images]

    def name_image(self, case: int) -> str:
        """Return the words by which a message points to a case."""
        row = f"row {self.rows[case]}"
        return f"{self.images[case].name} ({row})" if self.images else f"the image in {row}"


def load_dataset(
    settings: DataSettings,
    findings: Mapping[str, FindingSource],
    *,
    needs_images: bool = True,
    decode_all: bool = False,
    track: ProgressTracker = no_progress,
    on_checked: Callable[[Sequence[CheckResult]], None] | None = None,
) -> Dataset:
    """Read the label file, find its images, check both, and return the cases to score.

    Args:
        settings: Where the data is, and how to read it.
        findings: By name, the column and values that each finding's labels come from.
        needs_images: False if only precomputed embeddings are scored.
        decode_all: Whether to read and decode every image, even one that is known unchanged.
        track: Shows the progress of reading the images.
        on_checked: Is given the checks' results, whether they pass or not.

    Raises:
        DataError: It lists everything that is wrong with the data.
    """
    # Precomputed embeddings are scored on the same rows and patients as an encoder.
    reads_images = needs_images or "bad_image" in settings.skip or bool(settings.headers)
    table = open_table(settings)
    needs_path = reads_images or settings.merge is not None
    columns = find_columns(table, settings, findings, needs_path=needs_path)
    table = filtered(table, settings.where)
    warn_of_unused_sites(table, columns)
    listing = list_rows(
        table, columns, settings, track, reads_images=reads_images, decode=decode_all
    )
    labels, results = _read_and_check(listing, columns, findings, settings)
    if on_checked:
        on_checked(results)
    problems = [each.problem for each in results if each.problem]
    problems += _absent_values(listing.table, columns, findings, settings)
    if problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", dict.fromkeys(problems)))

    kept = np.arange(len(listing.table))
    if settings.merge and listing.cases is not None:
        reader = columns.reader
        readers = per_value(listing.table.cells[reader], normalise_text) if reader else None
        labels = merge_labels(labels, listing.cases, readers, settings.merge)
        kept = kept[~pd.Index(listing.cases).duplicated()]
    return _assemble(listing, kept, labels, settings, summarise_checks(results), needs_images)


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
        labels[name] = np.array(words.map({POSITIVE: 1.0, NEGATIVE: 0.0}), np.float64)
    results = run_checks(checks)
    if settings.suite:
        ids = (columns.path, columns.patient.column if columns.patient else None)
        results += run_user_suite(settings.suite, table, ids)
    return labels, results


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
    patients = np.arange(len(kept)) if patient_ids is None else _codes([patient_ids], len(kept))
    sites = _codes([site.values[kept] for site in listing.sites], len(kept))
    notes = _left_out_notes(table)
    case_images: list[tuple[ImageFile, ...]] | None = None
    fingerprint, label_digests = None, dict.fromkeys(labels, "")
    if listing.files:
        files = [listing.files[position] for position in kept]
        patients, copy_notes = join_exact_copies(files, patients, labels, rows)
        notes += copy_notes
        if needs_images:
            case_images = [(file,) for file in files]
            digests = [file.digest for file in files]
            fingerprint, label_digests = fingerprint_cases(digests, patients, sites, labels)
    left_out = {setting: len(dropped) for setting, dropped in table.left_out.items()}
    return Dataset(
        file=table.file,
        settings=settings,
        rows=rows,
        file_rows=table.file_rows,
        case_images=case_images,
        patients=patients,
        patient_ids=None if patient_ids is None else patient_ids.tolist(),
        sites=sites,
        site_names=_site_names(listing, kept[np.unique(sites, return_index=True)[1]]),
        labels=labels,
        fingerprint=fingerprint,
        label_digests=label_digests,
        checks={**checks, "left_out": left_out},
        left_out=table.left_out,
        notes=notes,
    )


def _site_names(listing: Listing, positions: Integers) -> list[str]:
    """Return each site's name. One that fills a whole cell keeps the cell's spelling."""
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
    """Return a problem for each finding none of whose values occur; warn if only some do not."""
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


def _codes(columns: Sequence[NDArray[Any]], count: int) -> Integers:
    groups = np.zeros(count, dtype=np.intp)
    for column in columns:
        codes, values = pd.factorize(column)
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups
