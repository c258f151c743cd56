"""Discover the findings that a table holds: for `all`, for `init`, and for hints."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import median

import pandas as pd

from candor_registry.data import limits
from candor_registry.data.labels import headers
from candor_registry.data.labels.label_column import LabelColumn
from candor_registry.data.labels.values import (
    NO,
    UNCERTAIN,
    YES,
    as_number,
    is_binary,
    is_list,
    nested_values,
    token,
)
from candor_registry.data.settings import ALL_FINDINGS, DataSettings, FindingSource
from candor_registry.data.tables.cells import BINARY
from candor_registry.data.tables.image_parquet import CLASS_NAMES
from candor_registry.data.tables.table import Table, normalise_text
from candor_registry.errors import DataError

Found = Iterator[tuple[str, FindingSource]]

_OTHER_ROLES = (
    headers.PATIENT,
    headers.SITE,
    headers.READER,
    headers.NOT_A_FINDING,
    headers.HEALTHY,
)
_TYPO_SHARE = 0.05
_OTHER_WORDS = 5  # beside yes and no, such as "maybe"
_GRADES = 10
_CLASSES = 30
_NAME_LENGTH = 60
_SAMPLE_ROWS = 5_000


def has_other_role(header: str) -> bool:
    """Tell whether a header suggests something other than a finding, such as `sex` or `split`."""
    return any(headers.reads_as(role, header) for role in _OTHER_ROLES)


def _labelled(column: LabelColumn) -> Counter[str]:
    """Count the rows of each value, without the empty cells and marks such as NA."""
    counts = Counter[str]()
    for cell, count in zip(column.cells, column.counts.tolist(), strict=True):
        if cell and not column.is_unlabelled(cell):
            counts[token(cell)] += count
    return counts


def _is_binary_column(column: LabelColumn) -> bool:
    words = {token(cell) for cell in column.cells if is_binary(cell)}
    if words in (set(), {"f"}, {"t"}):  # on their own, these are rather "female" and "tumour"
        return False
    counts = _labelled(column)
    is_remark = headers.is_metadata(column.name) or len(column.cells) == 1
    if is_remark and words <= YES - {"1", "true", "yes"}:  # such as "checked" in every row
        return False
    odd = Counter({value: count for value, count in counts.items() if not is_binary(value)})
    if headers.reads_as(headers.CLASS, column.name):
        # There, "positive" is the name of a class, and so of the finding.
        return bool(counts) and not odd and counts.keys().isdisjoint(("positive", "pos"))
    # A column with a few typos or other words is still a finding: refuse it, and do not skip it.
    if counts.total() > odd.total() and odd.total() <= max(1, counts.total() * _TYPO_SHARE):
        return True
    has_both = not YES.isdisjoint(counts) and not NO.isdisjoint(counts)
    only_words = all(math.isnan(as_number(value)) for value in odd)
    return has_both and only_words and len(odd) <= _OTHER_WORDS and not _has_numbers_in_words(odd)


def _has_numbers_in_words(values: Counter[str]) -> bool:
    """Tell whether these are grades or counts, such as 4a or 2+."""
    return any(value[:1].isdigit() for value in values)


def _is_free_text(column: LabelColumn) -> bool:
    lengths = [len(value) for values in column.values[:_SAMPLE_ROWS] for value in values]
    return median(lengths or [0]) > _NAME_LENGTH or any(BINARY in cell for cell in column.cells)


def _holds_scores(column: LabelColumn) -> bool:
    """Tell whether most cells give each class a number or a flag, as [0.9, 0.1] and {"a": 1} do."""

    def has_scores(cell: str, values: list[str]) -> bool:
        if cell.startswith("{"):
            return ":" in cell and nested_values(cell) is None
        return is_list(cell) and any(0 < as_number(value) < 1 for value in values)

    cells = column.cells[:_SAMPLE_ROWS]
    return sum(map(has_scores, cells, column.values)) > len(cells) / 2


def _is_class_column(column: LabelColumn) -> bool:
    if headers.reads_as(headers.CLASS, column.name):
        return not _is_free_text(column) and not _holds_scores(column)
    return any("choices" in cell and nested_values(cell) for cell in column.cells[:_SAMPLE_ROWS])


def could_be_finding(cells: "pd.Series[str]", settings: DataSettings) -> bool:
    """Tell whether a column that `all` passes over has the look of labels, grades or classes."""
    name = str(cells.name)
    if has_other_role(name) or headers.is_metadata(name):
        return False
    if headers.reads_as(headers.CLASS, name):
        return True
    column = LabelColumn(cells.iloc[:: max(1, len(cells) // _SAMPLE_ROWS)], settings)
    if len(column.cells) <= _CLASSES:  # a rare value may be missing from the sample
        column = LabelColumn(cells, settings)
    counts = _labelled(column)
    if len(counts) < 2:  # ticks among empty cells, or nothing but marks
        return len(column.cells) > 1 or any(map(column.is_unlabelled, column.cells))
    numbers = [number for value in counts if not math.isnan(number := as_number(value))]
    if len(numbers) > len(counts) / 2:
        are_shares = min(numbers) >= 0 and max(numbers) == 1
        are_grades = all(each.is_integer() and abs(each) < 1000 for each in numbers)
        return are_shares or (are_grades and len(numbers) <= _GRADES)
    values = {token(value) for each in column.values for value in each}
    has_lists = any(is_list(cell) or settings.separator in cell for cell in column.cells)
    is_few = len(values) <= min(limits.FINDINGS if has_lists else _CLASSES, len(cells) / 2)
    return is_few and not _is_free_text(column)


def _classes(column: LabelColumn) -> Found:
    spellings = {str(place): str(place) for place in range(column.one_hot_length)}
    for _, values in () if spellings else sorted(zip(column.cells, column.values, strict=True)):
        for value in values:
            spellings.setdefault(token(value), " ".join(value.split()))
    for key, value in sorted(spellings.items(), key=lambda item: (_number(item[0]), item[0])):
        is_healthy = headers.reads_as(headers.HEALTHY, value)
        if key not in ("", UNCERTAIN) and not is_healthy and not column.is_unlabelled(value):
            is_word = any(map(str.isalpha, value))
            name = value if is_word else f"{column.name} {key}"
            yield name, FindingSource(column=column.name, values=(value if is_word else key,))


def _number(key: str) -> int:
    return int(key) if key.isdecimal() and len(key) < 10 else -1


def _in_table(table: Table, settings: DataSettings) -> Found:
    ids = (source.column for source in (settings.patient, *settings.site) if source)
    taken = {normalise_text(name) for name in (settings.path, settings.reader, *ids) if name}
    spelt_out = {name for name in table.columns if table.embedded and name.endswith(CLASS_NAMES)}
    for name, cells in table.cells.items():
        if normalise_text(str(name)) in taken or has_other_role(str(name)):
            continue
        if f"{name}{CLASS_NAMES}" in spelt_out:  # its 1 may well be the healthy class
            continue
        column = LabelColumn(cells, settings)
        if name in spelt_out:
            yield from _classes(column)
        elif _is_binary_column(column):
            yield column.name, FindingSource()
        elif _is_class_column(column):
            yield from _classes(column)


def discover_findings(
    table: Table, settings: DataSettings, column: str | None = None
) -> dict[str, FindingSource]:
    """Return a finding per 1/0 column and per value of a class column, or of ``column`` alone."""
    if column is not None:
        cells = table.cells[table.column(column, f"finding {ALL_FINDINGS}")]
        found = list(_classes(LabelColumn(cells, settings)))
    else:
        found = list(_in_table(table, settings))
    if len(found) > limits.FINDINGS:
        raise DataError(
            f"{table.file} yields {len(found):,} findings, and the limit is {limits.FINDINGS:,}. "
            "Name the ones to score."
        )
    uses = Counter(normalise_text(name) for name, _ in found)
    findings = {}
    for name, source in found:
        if source.values and uses[normalise_text(name)] > 1:
            name = f"{source.column} {name}"
        shown = " ".join("".join(each if each.isprintable() else " " for each in name).split())
        if not source.values and normalise_text(shown) != normalise_text(name):
            source = FindingSource(column=name)
        findings[shown.upper() if shown == ALL_FINDINGS else shown] = source
    return findings
