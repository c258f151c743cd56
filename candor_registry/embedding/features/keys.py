"""Read each scored row's id from the label table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from candor_registry.data.dataset import Dataset
from candor_registry.data.tables.table import name_rows
from candor_registry.metric.inputs import Integers


def parts_of(dataset: Dataset) -> Mapping[str, Dataset]:
    """Return the test sets by name, or else the data itself under ""."""
    return dataset.test_sets or {"": dataset}


@dataclass(frozen=True, eq=False)
class RowKeys:
    """The rows of all test sets in turn, but for repeats. Each array has an item a row."""

    ids: list[tuple[str, str]]
    """The distinct ids, each with its test set's name, or "". Never show or log these."""
    codes: Integers
    """The row's place in ``ids``."""
    cases: Integers
    rows: Integers
    """As a spreadsheet numbers them."""

    @classmethod
    def read(cls, dataset: Dataset, key_of: Callable[[Dataset], str]) -> "RowKeys":
        """Read each test set's column of ids. Raise `DataError` if a table lacks it."""
        places: dict[tuple[str, str], int] = {}
        codes, cases, rows, start = [], [], [], 0
        for name, part in parts_of(dataset).items():
            table, kept = part.table, np.flatnonzero(~part.repeats_image)
            column = table.column(key_of(part), "the key")
            if part.settings.case and column in table.matching(part.settings.case):
                kept = np.unique(part.case_of_row, return_index=True)[1]  # however others spell it
            cells = table.cells[column].iloc[kept]
            codes += [places.setdefault((cell, name), len(places)) for cell in cells]
            cases.append(part.case_of_row[kept] + start)
            rows.append(table.rows[kept])
            start += len(part)
        return cls(list(places), np.array(codes), np.concatenate(cases), np.concatenate(rows))

    def locate(self, codes: list[int]) -> str:
        """Return the words that lead the user to the rows with these ids."""
        by_set: dict[str, list[int]] = {}
        for code in codes:
            by_set.setdefault(self.ids[code][1], []).append(code)
        return " and ".join(
            name_rows(self.rows[np.isin(self.codes, found)]) + (f" of {name}" if name else "")
            for name, found in by_set.items()
        )
