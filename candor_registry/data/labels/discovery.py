"""Discover the findings that a table holds: for `all`, for `init`, and for hints."""

from collections import Counter
from collections.abc import Collection, Iterator

import pandas as pd

from candor_registry.data import limits
from candor_registry.data.labels import headers
from candor_registry.data.labels.parsing import (
    UNCERTAIN,
    is_binary,
    is_missing_mark,
    token,
    values_in,
)
from candor_registry.data.settings import ALL_FINDINGS, DataSettings, FindingSource
from candor_registry.data.tables.table import Table, normalise_text
from candor_registry.errors import DataError

Found = Iterator[tuple[str, FindingSource]]

_OTHER_ROLES = (headers.PATIENT, headers.SITE, headers.READER, headers.NOT_A_FINDING)
_TYPO_SHARE = 0.05


def _odd_cells(cells: "pd.Series[str]") -> tuple[int, int]:
    """Count the filled cells that are not 1, 0 or the like, and all the filled cells."""
    counts = cells[cells != ""].value_counts()
    return sum(int(n) for cell, n in counts.items() if not is_binary(str(cell))), int(counts.sum())


def _is_binary_column(cells: "pd.Series[str]") -> bool:
    odd, filled = _odd_cells(cells)
    if headers.reads_as(headers.CLASS, cells.name):
        return filled > 0 and not odd
    # A column with a few typos is still a finding, and must be refused, not passed over.
    return filled > odd and odd <= max(1, filled * _TYPO_SHARE)


def _classes(cells: "pd.Series[str]", separator: str) -> Found:
    spellings: dict[str, str] = {}
    for cell in sorted(cells.unique()):
        for value in values_in(cell, separator):
            spellings.setdefault(token(value), " ".join(value.split()))
    for key, value in sorted(spellings.items(), key=lambda item: (_number(item[0]), item[0])):
        is_healthy = headers.reads_as(headers.HEALTHY, value)
        if key not in ("", UNCERTAIN) and not is_healthy and not is_missing_mark(value):
            is_word = any(map(str.isalpha, value))
            name = value if is_word else f"{cells.name} {key}"
            yield name, FindingSource(column=str(cells.name), values=(value if is_word else key,))


def _number(key: str) -> int:
    return int(key) if key.isdecimal() and len(key) < 10 else -1


def _in_table(table: Table, taken: Collection[str], separator: str) -> Found:
    free = [
        cells
        for name, cells in table.cells.items()
        if normalise_text(str(name)) not in taken
        and not any(headers.reads_as(role, name) for role in (*_OTHER_ROLES, headers.HEALTHY))
    ]
    for cells in free:
        if _is_binary_column(cells):
            yield str(cells.name), FindingSource()
        elif headers.reads_as(headers.CLASS, cells.name):
            yield from _classes(cells, separator)


def discover_findings(
    table: Table, settings: DataSettings, column: str | None = None
) -> dict[str, FindingSource]:
    """Return a finding per 1/0 column and per value of a class column, or of ``column`` alone."""
    if column is not None:
        cells = table.cells[table.column(column, f"finding {ALL_FINDINGS}")]
        found = list(_classes(cells, settings.separator))
    else:
        ids = (source.column for source in (settings.patient, *settings.site) if source)
        roles = filter(None, (settings.path, settings.reader, *ids))
        found = list(_in_table(table, {normalise_text(name) for name in roles}, settings.separator))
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
