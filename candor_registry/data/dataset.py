"""Load a label file and its images as a `Dataset`: the checked cases that are scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.data.accounting import Accounting, account_for
from candor_registry.data.cases import Grouping, case_labels, check_scale_of_cases, count_cut_cases
from candor_registry.data.fingerprint import case_digest, digest_subgroups, fingerprint_cases
from candor_registry.data.images.copies import join_exact_copies
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.volumes.checks import files_beside_series
from candor_registry.data.labels.columns import Columns, find_columns
from candor_registry.data.labels.parsing import FindingLabels, read_findings
from candor_registry.data.labels.problems import absent_values
from candor_registry.data.omissions import omission_notices
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.sources.listing import Listing, list_rows
from candor_registry.data.sources.unlisted import unlisted_images
from candor_registry.data.subgroups import Attribute, read_subgroups
from candor_registry.data.tables.row_selection import filtered, open_table
from candor_registry.data.tables.table import Table
from candor_registry.data.tables.unread import NOT_LISTED
from candor_registry.data.validation import rules
from candor_registry.data.validation.checks import (
    CheckResult,
    run_checks,
    summarise_checks,
    with_rows,
)
from candor_registry.data.validation.user_suite import run_user_suite
from candor_registry.errors import DataError, bulleted
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.notices import Notice

_MAX_PROBLEMS = 30


@dataclass(frozen=True, eq=False)
class Dataset:
    """The checked cases of a label file, ready to be embedded and scored.

    A case is the unit that is scored: it has one patient, one site, one label per finding and one
    embedding. Arrays and lists have one item per case, unless their comment says otherwise.
    If only precomputed embeddings are scored, there are no images and no fingerprint.
    """

    file: Path
    settings: DataSettings
    rows: Integers  # as a spreadsheet numbers them; of a case's rows, the first
    file_rows: Integers  # all the label file's rows, scored or not
    case_files: list[tuple[ImageFile, ...]] | None  # those that each case's rows name
    case_ids: list[str] | None  # normalised; None without data.case. Never log these.
    image_folder: Path  # where their names start
    bad_images: tuple[ImageFile, ...]  # those that `skip: bad_image` leaves out
    patients: Integers  # codes from 0; patients who share an exact copy have the same
    patient_ids: list[str] | None  # normalised; None without a patient column. Never log these.
    sites: Integers  # codes from 0
    site_names: list[str]  # by site code
    labels: dict[str, Floats]  # by finding: 1, 0, or NaN for unknown
    fingerprint: str | None  # of the images, and of how patients and sites group them
    label_digests: dict[str, str]  # by finding; "" where there is no fingerprint
    checks: dict[str, Any]  # the summary of the data checks, which is safe to log
    left_out: Mapping[str, Integers]  # the rows that are not scored, by the setting that says so
    accounting: Accounting  # what became of each row, column and file
    notes: list[Notice]  # on what is left out, and on copies; they hold no path and no id
    table: Table  # the rows that are scored, with all their cells. Never log these.
    case_of_row: Integers  # the case that each of those rows belongs to
    repeats_image: NDArray[np.bool_]  # whether `merge` adds each such row to an earlier one
    case_digests: list[str] | None  # what identifies each case's images; None without images
    id_column: str | None = None  # set if the fingerprint is of these ids, and not of images
    subgroups: dict[str, Attribute] = field(default_factory=dict)
    test_sets: Mapping[str, "Dataset"] = field(default_factory=dict)
    """By name, the sets whose cases it holds in turn. Empty unless the config lists sets."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def files(self) -> list[ImageFile] | None:
        """The files of all cases in turn, for what is checked per file. A volume is one."""
        return list(chain.from_iterable(self.case_files or ())) or None

    @cached_property
    def case_images(self) -> list[tuple[ImageFile, ...]] | None:
        """The flat images that make up each case: its views or tiles, or its volumes' slices."""
        return self.case_files and [
            tuple(chain.from_iterable(file.parts for file in files)) for files in self.case_files
        ]

    @cached_property
    def all_images(self) -> list[ImageFile]:
        """The flat images of all cases in turn, which an encoder embeds. Empty without images."""
        return list(chain.from_iterable(self.case_images or ()))

    @cached_property
    def images(self) -> list[ImageFile] | None:
        """The image that stands for each case in a report: its first, or a volume's middle."""
        firsts = (files[0].parts for files in self.case_files or ())
        return [parts[len(parts) // 2] for parts in firsts] or None

    @property
    def unit(self) -> str:
        """What messages call one of its cases: "image", or "case" if one can hold several."""
        return "case" if self.case_ids or len(self.all_images) > len(self) else "image"

    @cached_property
    def row_names(self) -> NDArray[Any]:
        """What follows "row" in a message about each case: the number, and any test set's name."""
        return self.rows

    def name_image(self, case: int) -> str:
        """Return the words by which a message points to a case."""
        row = f"row {self.rows[case]}"
        if self.case_ids:
            return f"the case in {row}"
        files = self.case_files
        return f"{files[case][0].name} ({row})" if files else f"the image in {row}"


def load_dataset(
    settings: DataSettings,
    findings: Mapping[str, FindingSource],
    *,
    needs_images: bool = True,
    needs_findings: bool = True,
    decode_all: bool = False,
    from_all: bool = False,
    track: ProgressTracker = no_progress,
    on_checked: Callable[[Sequence[CheckResult]], None] | None = None,
) -> Dataset:
    """Read the label file, find its images, check both, and return the cases to score.

    Args:
        settings: Where the data is, and how to read it.
        findings: By name, the column and values that each finding's labels come from.
        needs_images: False if only precomputed embeddings are scored.
        needs_findings: False if nothing is scored, so that ``findings`` may be empty.
        decode_all: Whether to read and decode every image, even one that is known unchanged,
            and to look for the image files that no row names.
        from_all: Whether `all` chose the findings, so that what it passed over is reported.
        track: Shows the progress of reading the images.
        on_checked: Is given the checks' results, whether they pass or not.

    Raises:
        DataError: It lists everything that is wrong with the data.
    """
    # Precomputed embeddings are scored on the same rows and patients as an encoder.
    reads_images = needs_images or "bad_image" in settings.skip or bool(settings.headers)
    table = whole_table = open_table(settings)
    needs_path = reads_images or (settings.merge is not None and not settings.case)
    columns = find_columns(
        table, settings, findings, needs_path=needs_path, needs_findings=needs_findings
    )
    table = filtered(table, settings)
    listing = list_rows(
        table, columns, settings, track, reads_images=reads_images, decode=decode_all
    )
    read = read_findings(listing.table.cells, columns.findings, findings, settings)
    results = _check(listing, columns, read, settings)
    if on_checked:
        on_checked(results)
    problems = [each.problem for each in results if each.problem]
    problems += absent_values(listing.table, read)
    if problems := list(dict.fromkeys(problems)):
        if len(problems) > _MAX_PROBLEMS:
            problems[_MAX_PROBLEMS:] = [f"And {len(problems) - _MAX_PROBLEMS:,} more."]
        raise DataError(bulleted(f"{table.file} cannot be used:", problems))

    grouping = Grouping.of(listing, settings)
    by_row = {name: each.as_floats() for name, each in read.items()}
    labels = case_labels(by_row, grouping, listing.table, columns.reader, settings)
    cases = len(grouping.case_rows)
    accounting = account_for(
        listing.table, columns, settings, read, labels, cases=cases, from_all=from_all
    )
    accounting = replace(accounting, cases_cut=count_cut_cases(whole_table, listing))
    if decode_all and listing.files and columns.path and listing.folder != table.file:
        unlisted = unlisted_images(listing.folder, whole_table.cells[columns.path].tolist())
        accounting = replace(accounting, unread=accounting.unread.with_files(NOT_LISTED, unlisted))
    for why, paths in files_beside_series(listing.files or ()).items():
        accounting = replace(accounting, unread=accounting.unread.with_files(why, paths))
    checks = summarise_checks(results)
    return _assemble(listing, grouping, labels, settings, checks, accounting, needs_images)


def _check(
    listing: Listing, columns: Columns, read: Mapping[str, FindingLabels], settings: DataSettings
) -> list[CheckResult]:
    table = listing.table
    checks = list(rules.listing_checks(listing, columns, settings))
    for name, labels in read.items():
        checks += rules.label_checks(table, name, labels)
    results = run_checks(checks)
    if settings.suite:
        ids = (columns.path, columns.case, columns.patient.column if columns.patient else None)
        results += run_user_suite(settings.suite, table, ids)
    return [with_rows(each, table.rows) for each in results]


def _assemble(
    listing: Listing,
    grouping: Grouping,
    labels: dict[str, Floats],
    settings: DataSettings,
    checks: dict[str, Any],
    accounting: Accounting,
    needs_images: bool,
) -> Dataset:
    kept, case_of_row = grouping.case_rows, grouping.case_of_row
    table, rows = listing.table, listing.table.rows[kept]
    patient_ids = listing.patient.values[kept] if listing.patient else None
    patients = np.arange(len(kept)) if patient_ids is None else _codes([patient_ids], len(kept))
    sites = _codes([site.values[kept] for site in listing.sites], len(kept))
    notes = omission_notices(accounting)
    case_files: list[tuple[ImageFile, ...]] | None = None
    fingerprint, digests, label_digests = None, None, dict.fromkeys(labels, "")
    subgroups = read_subgroups(listing, settings.subgroups, settings.unknown, case_of_row, patients)
    if listing.files:
        files = [listing.files[position] for position in grouping.image_rows.tolist()]
        patients, copy_notes = join_exact_copies(
            files, grouping.case_of_image, patients, labels, rows
        )
        notes += copy_notes
        if needs_images:
            notes += check_scale_of_cases(files, grouping, labels, table, settings)
            case_files = grouping.by_case(files)
            digests = list(map(case_digest, grouping.by_case([file.digest for file in files])))
            fingerprint, label_digests = fingerprint_cases(digests, patients, sites, labels)
            subgroups = {
                name: replace(each, digest=digest_subgroups(digests, each.values))
                for name, each in subgroups.items()
            }
    left_out = {setting: len(dropped) for setting, dropped in table.left_out.items()}
    return Dataset(
        file=table.file,
        settings=settings,
        rows=rows,
        file_rows=table.file_rows,
        case_files=case_files,
        case_ids=listing.case.values[kept].tolist() if listing.case else None,
        image_folder=listing.folder,
        bad_images=listing.bad_images,
        patients=patients,
        patient_ids=None if patient_ids is None else patient_ids.tolist(),
        sites=sites,
        site_names=_site_names(listing, kept[np.unique(sites, return_index=True)[1]]),
        labels=labels,
        fingerprint=fingerprint,
        label_digests=label_digests,
        checks={**checks, "left_out": left_out},
        left_out=table.left_out,
        accounting=accounting,
        notes=notes,
        table=table,
        case_of_row=case_of_row,
        repeats_image=grouping.repeats_image,
        case_digests=digests,
        subgroups=subgroups,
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


def _codes(columns: Sequence[NDArray[Any]], count: int) -> Integers:
    groups = np.zeros(count, dtype=np.intp)
    for column in columns:
        codes, values = pd.factorize(column)
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups
