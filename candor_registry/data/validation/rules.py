"""Build the checks that a usable label table passes, each with its message for the user."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils.addresses import shown
from candor_registry.data.images.image_files import AMBIGUOUS, READABLE, ImageFile
from candor_registry.data.labels.columns import LEAKS, Columns
from candor_registry.data.labels.parsing import LABELS, FindingLabels, Meaning
from candor_registry.data.labels.problems import blank_cells, unreadable_cells, unreadable_rows
from candor_registry.data.settings import NONE, DataSettings
from candor_registry.data.sources.listing import PATIENT_HEADER, Ids, Listing
from candor_registry.data.sources.local import MISSING
from candor_registry.data.tables.table import Table
from candor_registry.data.validation.checks import Check
from candor_registry.errors import excerpt, format_list, pluralise, quote

_ROUNDED_NUMBER = r"^\d[.,]\d+e\+\d\d+$"
_STRAY_MARKS = re.compile(r"""^['"]+|([.,]0*|['"]+)$""")
_SEVERAL_IN_A_CASE = {
    "patient": (
        "Correct them. If case ids start again for each patient, set data.case to a column that "
        "holds both ids."
    ),
    "site": (
        "A case lies in one site. Correct them, keep one value with data.where, or set data.site "
        "to a column that has one value for each case."
    ),
}


def listing_checks(listing: Listing, columns: Columns, settings: DataSettings) -> Iterator[Check]:
    """Yield the checks on each row's image, reader, case, patient and sites."""
    table = listing.table
    for column, role in ((columns.path, "image"), (columns.reader, "reader")):
        if column:
            yield _filled(table, column, role)
    if listing.images is not None and not settings.merge:
        yield Check(
            "each image is listed once",
            listing.images,
            "unique",
            lambda rows: (
                f"The same image is listed more than once, in {table.locate(rows, columns.path)}. "
                "Keep one row, or set data.merge if there is one for each reader or box."
            ),
        )
    if listing.files:
        yield _readable(table, listing.files, listing.folder)
        if settings.patient is None and any(file.headers for file in listing.files):
            yield _no_patient_in_headers(listing.files)
    named = [("patient", listing.patient), *(("site", site) for site in listing.sites)]
    for role, ids in [("case", listing.case), *named]:
        if ids:
            yield from _id_checks(table, ids, role)
            if listing.images is not None and settings.merge:
                yield _one_per_image(table, listing.images, ids, role)
            if listing.case and role != "case":
                yield _one_per_case(table, listing.case, ids, role)


def _null_if_blank(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(values == "", None, values)  # type: ignore[call-overload,no-any-return]


def _filled(table: Table, column: str, role: str) -> Check:
    return Check(
        f"{role} {column} is filled in",
        _null_if_blank(table.cells[column].to_numpy()),
        "filled",
        lambda rows: (
            f"Column {quote(column)} names no {role} in {table.locate(rows, column)}. "
            "Fill it in, or remove the row."
        ),
    )


def _id_checks(table: Table, ids: Ids, role: str) -> Iterator[Check]:
    source = ids.source
    place = (
        f"Column {quote(source.column)}" if source.column else f"The DICOM header {source.dicom}"
    )
    fix = f"Check the pattern '{source.pattern}'" if source.pattern else "Fill it in"
    otherwise = "remove the row" if role == "case" else f"set `skip: no_{role}` under data"
    yield Check(
        f"{role} {source} is filled in",
        _null_if_blank(np.where(pd.isna(ids.values), "unread", ids.values)),
        "filled",
        lambda rows: (
            f"{place} names no {role} in {table.locate(rows, source.column)}. "
            f"{fix}, or {otherwise}."
        ),
    )
    yield Check(
        f"{role} {source} is not a rounded number",
        ids.values,
        "unlike",
        lambda rows: (
            f"{place} holds numbers like 1.23E+17 in {table.locate(rows, source.column)}: long "
            "ids that a spreadsheet has rounded. Export the column again, as text."
        ),
        [_ROUNDED_NUMBER],
    )
    # Read as two, one patient would leak, and one site would be split.
    distinct = set(ids.values) - {"", None}
    respelt = [each for each in distinct if (bare := _bare(each)) != each and bare in distinct]
    yield Check(
        f"{role} {source} is spelt one way",
        pd.Series(ids.values, dtype=object).isin(respelt).to_numpy(np.int8),
        "in_set",
        lambda rows: (
            f"{place} has a {role} in {table.locate(rows, source.column)} that differs from "
            "another only by a quote, a full stop or `.0`. Spell them alike."
        ),
        [0],
    )


def _bare(name: str) -> str:
    return _STRAY_MARKS.sub("", name)


def _one_per_image(table: Table, images: NDArray[Any], ids: Ids, role: str) -> Check:
    distinct = pd.Series(ids.values, dtype=object).groupby(images).transform("nunique")
    return Check(
        f"each image has one {role} {ids.source}",
        distinct.fillna(0).to_numpy(),
        "in_set",
        lambda rows: (
            f"One image has several values of {role} {ids.source} in "
            f"{table.locate(rows, ids.source.column)}. Correct them."
        ),
        [0, 1],
    )


def _one_per_case(table: Table, case: Ids, ids: Ids, role: str) -> Check:
    cases = _null_if_blank(case.values)
    values = pd.Series(_null_if_blank(ids.values), dtype=object)

    def describe_failure(rows: list[int]) -> str:
        mixed = cases[rows]
        first = values.iloc[rows][mixed == mixed[0]].dropna().drop_duplicates().index.to_numpy()
        return (
            f"There are several values of {role} {ids.source} in "
            f"{pluralise(len(set(mixed)), 'case')}: first in "
            f"{table.locate(first, ids.source.column)}. {_SEVERAL_IN_A_CASE[role]}"
        )

    distinct = values.groupby(cases).transform("nunique").fillna(0).to_numpy()
    return Check(
        f"each case has one {role} {ids.source}", distinct, "in_set", describe_failure, [0, 1]
    )


def _readable(table: Table, files: Sequence[ImageFile], folder: Path) -> Check:
    def describe_failure(rows: list[int]) -> str:
        first_rows = {files[row].name: row for row in reversed(rows)}
        listed = [
            f"{excerpt(files[row].name, 200)} (row {table.rows[row]}) {files[row].state}"
            for row in sorted(first_rows.values())
        ]
        start = f"Paths start from {shown(folder)}; change that with --images or data.images. "
        is_misplaced = any(files[row].state.startswith((MISSING, AMBIGUOUS)) for row in rows)
        return (
            f"{pluralise(len(listed), 'image')} cannot be used: {format_list(listed, 20)}. "
            f"{start if is_misplaced else ''}"
            "To go on without missing or damaged images, set `skip: bad_image` under data."
        )

    def describe_without_cells(rows: list[int]) -> str:
        by_fault: dict[str, list[int]] = {}
        for row in rows:  # a state can go on to name files
            fault = next((f for f in (MISSING, AMBIGUOUS) if files[row].state.startswith(f)), None)
            by_fault.setdefault(fault or "cannot be read as an image", []).append(row)
        faults = [f"The file {fault} in {table.locate(at)}." for fault, at in by_fault.items()]
        return (
            f"{' '.join(faults)} Correct those paths or files. If all images lie in another "
            "folder, name it with `--images`. To go on without missing or damaged images, set "
            "`skip: bad_image` under data."
        )

    states = np.array([file.state if file.name else None for file in files], dtype=object)
    name = "each image is readable"
    return Check(name, states, "in_set", describe_failure, [READABLE], describe_without_cells)


def _no_patient_in_headers(files: Sequence[ImageFile]) -> Check:
    return Check(
        "no DICOM header names a patient that the config leaves out",
        np.array([int(bool(file.headers and file.headers[PATIENT_HEADER])) for file in files]),
        "in_set",
        lambda rows: (
            f"The DICOM headers of {pluralise(len(rows), 'image')} name a patient, {LEAKS} "
            f"Set data.patient to {{dicom: {PATIENT_HEADER}}}, or to `{NONE}`."
        ),
        [0],
    )


def label_checks(table: Table, name: str, labels: FindingLabels) -> Iterator[Check]:
    """Yield the checks that each of a finding's cells has a known meaning."""
    # As categories, a thousand findings take one byte a cell each. The code -1 is a null.
    codes = np.where(labels.by_row == Meaning.BLANK, -1, labels.by_row)
    answered = pd.Categorical.from_codes(codes, pd.Index([each.name.lower() for each in Meaning]))
    yield Check(
        f"finding {name} has known values",
        answered,
        "in_set",
        lambda _: " ".join(unreadable_cells(table, name, labels)),
        [each.name.lower() for each in LABELS],
        lambda _: " ".join(unreadable_rows(table, labels)),
    )
    yield Check(
        f"finding {name} has no undecided blank",
        answered,
        "filled",
        lambda _: blank_cells(table, labels),
    )
