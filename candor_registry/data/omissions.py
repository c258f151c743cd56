"""Word what an `Accounting` shows to be left out, as notices that are safe to log."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from candor_registry.data.accounting import Accounting
from candor_registry.data.tables.table import name_rows
from candor_registry.data.tables.unread import MASKS, NOT_IMAGES
from candor_registry.errors import excerpt, format_list, pluralise, quote
from candor_registry.notices import Notice


def omission_notices(accounting: Accounting) -> list[Notice]:
    """Return a notice for each omission that could matter. They hold no path and no id."""
    topics = (_on_rows, _on_files, _on_columns, _on_labels)
    return [notice for topic in topics for notice in topic(accounting)]


def _on_rows(accounting: Accounting) -> Iterator[Notice]:
    for setting, rows in accounting.rows_left_out.items():
        which = "" if setting == "where" else f": {name_rows(rows)}"
        text = f"`{setting}` leaves out {pluralise(len(rows), 'row')}{which}."
        yield Notice("rows_left_out", text, setting, count=len(rows))
    if count := accounting.cases_cut:
        text = f"Rows are left out of {pluralise(count, 'case')}, which the other rows stand for."
        yield Notice("rows_left_out", text, "case", count=count)
    if count := accounting.unread.joined_rows:
        text = f"`join` leaves out {pluralise(count, 'row')} that the label file does not name."
        yield Notice("rows_left_out", text, "join", count=count)


def _on_files(accounting: Accounting) -> Iterator[Notice]:
    listed = "`validate --json` lists them"
    if masks := accounting.unread.files.get(MASKS):
        text = f"Masks in the class folders are left out: {pluralise(len(masks), 'file')}."
        yield Notice("files_left_out", f"{text} {listed}.", MASKS, count=len(masks))
    if others := accounting.unread.files.get(NOT_IMAGES):
        kinds = [f"{n:,} with {kind}" for kind, n in Counter(map(_suffix, others)).most_common()]
        text = f"Files that are not images are left out: {format_list(kinds)}."
        yield Notice("files_left_out", f"{text} {listed}.", NOT_IMAGES, count=len(others))


def _on_columns(accounting: Accounting) -> Iterator[Notice]:
    if places := list(accounting.unread.unnamed_columns):
        which = format_list([f"column {place}" for place in places])
        text = f"Unnamed columns are ignored: {which}. Give a header to any that is needed."
        yield Notice("columns_unnamed", text, columns=places)
    if skipped := accounting.unused("could_be_finding"):
        named = [quote(c.name) + (f" (set {c.advice})" if c.advice else "") for c in skipped]
        text = (
            "These columns could be findings, and are passed over: "
            f"{format_list(named, 50)}. To score one, give its `values` under `findings`."
        )
        yield Notice("columns_skipped", text, columns=[each.name for each in skipped])
    for column in accounting.unused("could_be_site"):
        text = (
            f"Column {quote(column.name)} looks like a site or view but is not used, so an "
            "encoder can pass by telling its values apart. Add it with --site or data.site."
        )
        if accounting.unit == "case":
            text += " If a case has several, keep one with data.where, or give all cases the same."
        yield Notice("site_unused", text, column.name)
    for column in accounting.unused("repeated_id"):
        text = (
            f"Each patient has one {accounting.unit}, but column {quote(column.name)} holds an "
            "id that several share. If those are of one patient, set data.patient to it."
        )
        yield Notice("repeated_id_unused", text, column.name)


def _on_labels(accounting: Accounting) -> Iterator[Notice]:
    found = accounting.findings.items()
    if unknown := {name: each.unknown_cases for name, each in found if each.unknown_cases}:
        units = f"{accounting.unit.capitalize()}s"
        text = f"{units} with an unknown label do not count for that finding: {_counts(unknown)}."
        yield Notice("labels_unknown", text, counts=unknown)
    if partial := {name: each.partial_rows for name, each in found if each.partial_rows}:
        text = (
            "Some rows have a finding's value as a part of their cell, and are not positive: "
            f"{_counts(partial)}. `validate` shows how the cells are read."
        )
        yield Notice("partial_matches", text, counts=partial)
    for column in dict.fromkeys(each.column for _, each in found if each.is_one_hot):
        text = (
            f"The lists in column {quote(column)} are read as a 1 or 0 for each class, so a "
            "finding's `values` are places in them, counted from 0."
        )
        yield Notice("one_hot_lists", text, column)
    for name, each in found:
        if each.similar:
            text = (
                f"Column {quote(each.column)} also holds {format_list(each.similar)}, which is "
                f"not positive for {excerpt(name)}. If it means the same, add it to `values`."
            )
            yield Notice("similar_values", text, name, similar=each.similar)
        if each.absent:
            text = (
                f"Column {quote(each.column)} never holds {format_list(each.absent)}. "
                f"Check the values of {excerpt(name)}."
            )
            yield Notice("values_absent", text, name, absent=each.absent)


def _counts(by_finding: Mapping[str, int]) -> str:
    largest = Counter(by_finding).most_common()
    return format_list([f"{count:,} for {excerpt(name)}" for name, count in largest])


def _suffix(file: str) -> str:
    """Return a file's suffix, unless it could be the end of an id."""
    suffix = PurePosixPath(file).suffix.lower()
    return suffix if re.fullmatch(r"\.[a-z]{1,5}\d?", suffix) else "no usual suffix"
