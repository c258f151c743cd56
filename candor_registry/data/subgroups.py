"""Part the cases into subgroups, by a column or a DICOM header, with bins for numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data.labels.values import as_number, is_missing_mark, token
from candor_registry.data.settings import SubgroupSource
from candor_registry.data.sources.listing import Listing
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import name_rows
from candor_registry.errors import DataError, bulleted, quote
from candor_registry.metric.inputs import Integers

NO_VALUE = "(no value)"
MAX_SUBGROUPS = 50
_MAX_NAME_LENGTH = 80
_DICOM_AGE = re.compile(r"(\d{1,3})([dwmy])")
_PER_YEAR = {"d": 365.25, "w": 365.25 / 7, "m": 12, "y": 1}


@dataclass(frozen=True, eq=False)
class Attribute:
    """A way to part the cases, such as by sex. Each case is in exactly one of its subgroups."""

    codes: Integers  # of each case, from 0
    names: list[str]  # by code, in the order to show them in
    digest: str = ""  # of which case is in which; "" where the data has no fingerprint

    @classmethod
    def of(cls, values: Sequence[str] | NDArray[Any], order: Sequence[str] = ()) -> Self:
        """Build it from each case's subgroup. Names that ``order`` lacks follow, sorted."""
        present = set(values)
        others = sorted(present - {*order, NO_VALUE}, key=_numbers_first)
        names = [name for name in dict.fromkeys([*order, *others, NO_VALUE]) if name in present]
        return cls(pd.Index(names).get_indexer(pd.Index(values)), names)

    @property
    def values(self) -> list[str]:
        """The name of each case's subgroup."""
        return [self.names[code] for code in self.codes]

    @property
    def sizes(self) -> dict[str, int]:
        """The number of cases in each subgroup."""
        return dict(zip(self.names, np.bincount(self.codes).tolist(), strict=True))


def _numbers_first(name: str) -> tuple[float, str]:
    number = as_number(name)
    return np.inf if np.isnan(number) else number, name.casefold()


def read_subgroups(
    listing: Listing,
    sources: Mapping[str, SubgroupSource],
    unknown: Sequence[str],
    case_of_row: Integers,
    patients: Integers,
) -> dict[str, Attribute]:
    """Return each attribute's subgroups. A `DataError` lists all that is wrong with them.

    Args:
        listing: The rows, with each attribute's cells or headers.
        sources: The config's ``data.subgroups``.
        unknown: The cells that mean "no value", besides an empty one.
        case_of_row: The case that each of the listing's rows belongs to.
        patients: Each case's patient.
    """
    attributes, problems = {}, list[str]()
    rows, no_value = listing.table.rows, {"", *map(token, unknown)}
    for name, source in sources.items():
        cells = pd.Series(listing.subgroups[name].values, dtype=object)
        if source.bins:
            values, order = _binned(cells, source.bins, no_value), _bin_names(source.bins)
        else:
            values, order = _spelt_alike(cells, no_value), []
        if len(odd := np.flatnonzero(pd.isna(values))):
            problems.append(
                f"{name}: `bins` need numbers, but {source} holds {quote(cells.iloc[odd[0]])} in "
                f"{name_rows(rows[odd])}. Correct that, or list it under `unknown`."
            )
            continue
        by_row = Attribute.of(values, order)
        attribute, conflicts = _by_case(by_row, case_of_row)
        if len(conflicts):
            problems.append(
                f"{name}: the rows of one case are in different subgroups, in "
                f"{name_rows(rows[conflicts])}. Give them one value in {source}."
            )
        problems += _unusable(name, source, attribute, patients)
        attributes[name] = attribute
    if problems:
        heading = f"data.subgroups cannot be used on {listing.table.file}:"
        raise DataError(bulleted(heading, problems))
    return attributes


def _spelt_alike(cells: "pd.Series[Any]", no_value: set[str]) -> NDArray[Any]:
    """Give the cells that `where` takes to be equal one spelling, whatever the rows' order."""
    spellings: dict[str, str] = {}
    for cell in sorted(" ".join(cell.split()) for cell in cells.unique()):
        # A spreadsheet may have saved 1 as 1.0.
        spellings.setdefault(token(cell), token(cell) if token(cell).isdecimal() else cell)
    spellings |= dict.fromkeys([*no_value, NO_VALUE], NO_VALUE)
    return per_value(cells, lambda cell: spellings[token(" ".join(cell.split()))])


def _bin_names(edges: Sequence[float]) -> list[str]:
    between = [f"{low:.15g} to under {high:.15g}" for low, high in pairwise(edges)]
    return [f"under {edges[0]:.15g}", *between, f"{edges[-1]:.15g} and over"]


def _binned(cells: "pd.Series[Any]", edges: Sequence[float], no_value: set[str]) -> NDArray[Any]:
    """Return each cell's bin, or None for a cell that holds text. DICOM's 058Y is in years."""
    names = _bin_names(edges)

    def bin_of(cell: str) -> str | None:
        if token(cell) in no_value or is_missing_mark(cell):
            return NO_VALUE
        age = _DICOM_AGE.fullmatch(token(cell))
        number = int(age[1]) / _PER_YEAR[age[2]] if age else as_number(cell)
        return names[np.searchsorted(edges, number, side="right")] if np.isfinite(number) else None

    return per_value(cells, bin_of)


def _by_case(by_row: Attribute, case_of_row: Integers) -> tuple[Attribute, Integers]:
    """Return the cases' subgroups, and the positions of the rows whose case has several."""
    # A value that stands in only one of a case's rows holds for the whole case.
    stated = np.array(by_row.names)[by_row.codes] != NO_VALUE
    values = np.full(int(case_of_row.max()) + 1, NO_VALUE, dtype=object)
    row_values = np.array(by_row.names, dtype=object)[by_row.codes]
    values[case_of_row[stated]] = row_values[stated]
    conflicting = case_of_row[stated & (values[case_of_row] != row_values)]
    return Attribute.of(values, by_row.names), np.flatnonzero(np.isin(case_of_row, conflicting))


def _unusable(
    name: str, source: SubgroupSource, attribute: Attribute, patients: Integers
) -> Iterator[str]:
    """Yield why an attribute cannot be scored, or why its values must not be logged."""
    names = [each for each in attribute.names if each != NO_VALUE]
    pairs = np.unique(np.stack([attribute.codes, patients]), axis=1)
    patients_in = np.bincount(pairs[0])[: len(names)]
    if not names:
        yield f"{name}: {source} holds no value in the rows that are scored."
    elif len(names) > MAX_SUBGROUPS:
        yield (
            f"{name}: {source} has {len(names):,} values, and the limit is {MAX_SUBGROUPS}. "
            f"For numbers, set `bins`, as in `{name}: {{column: ..., bins: [40, 65]}}`."
        )
    elif patients_in.max() == 1 and not source.bins:
        yield (
            f"{name}: each value of {source} belongs to one patient, as an id does, and the "
            "names of subgroups are logged. Use a column that several patients share."
        )
    elif not all(len(each) <= _MAX_NAME_LENGTH and each.isprintable() for each in names):
        yield (
            f"{name}: {source} holds a value that is over {_MAX_NAME_LENGTH} characters long, or "
            "cannot be printed. Use a column of short names."
        )
