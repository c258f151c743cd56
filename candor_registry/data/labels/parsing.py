"""Read each cell of a finding's column as positive, negative or unknown, or say why it is none."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data.labels.label_column import LabelColumn
from candor_registry.data.labels.values import (
    NO,
    UNCERTAIN,
    YES,
    is_binary,
    is_missing_mark,
    is_quoted_list,
    token,
    words_of,
)
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.metric.inputs import Floats


class Meaning(IntEnum):
    """What a cell says about a finding. All but the first three stop the run."""

    POSITIVE = 0
    NEGATIVE = 1
    UNKNOWN = 2
    BLANK = 3  # empty, and data.blank does not say what that means
    MARK = 4  # such as NA, and not listed in data.unknown
    PARTIAL = 5  # has a positive value as a word, but not as one of its values
    UNREADABLE = 6


LABELS = (Meaning.POSITIVE, Meaning.NEGATIVE, Meaning.UNKNOWN)
_CHOICES = {
    "ignore": Meaning.UNKNOWN,
    "positive": Meaning.POSITIVE,
    "negative": Meaning.NEGATIVE,
    None: Meaning.BLANK,
}


@dataclass(frozen=True, eq=False)
class FindingLabels:
    """How one finding's column was read. ``meanings`` has an item per distinct cell."""

    column: LabelColumn
    source: FindingSource
    meanings: NDArray[np.int8]
    partial_rows: int = 0  # rows that have a positive value as a word, and are not positive

    @property
    def by_row(self) -> NDArray[np.int8]:
        return np.take(self.meanings, self.column.codes)

    def as_floats(self) -> Floats:
        """Return 1, 0 or NaN for each row."""
        return np.array([1.0, 0.0, *[np.nan] * (len(Meaning) - 2)])[self.by_row]

    def cells_that_are(self, meaning: Meaning, limit: int | None = None) -> dict[str, int]:
        """Return the cells with this meaning and their numbers of rows, commonest first."""
        places = np.flatnonzero(self.meanings == meaning)
        places = places[np.argsort(-self.column.counts[places], kind="stable")][:limit]
        return {self.column.cells[place]: int(self.column.counts[place]) for place in places}

    def count(self, meaning: Meaning) -> int:
        return int(self.column.counts[self.meanings == meaning].sum())


class _ColumnReader:
    """Gives a meaning to each distinct cell of a column, for one finding after another."""

    def __init__(self, column: LabelColumn) -> None:
        self.column, self.settings = column, column.settings

    def read(self, source: FindingSource) -> FindingLabels:
        """Read the column for one finding."""
        wanted = {token(value) for value in source.values or ()}
        if wanted and not self.column.one_hot_length:
            return self._read_classes(source, wanted)
        if wanted:
            negative = set(map(token, source.negative or ()))
            meanings = [
                self._one_hot(place, wanted, negative) for place in range(len(self.column.cells))
            ]
        else:
            meanings = [self._binary(cell) for cell in self.column.cells]
        return FindingLabels(self.column, source, np.array(meanings, np.int8))

    def _binary(self, cell: str) -> Meaning:
        key = token(cell)
        if not cell:
            return _CHOICES[self.settings.blank]
        if key in self.column.unknown:
            return Meaning.UNKNOWN
        if key == UNCERTAIN:
            return _CHOICES[self.settings.uncertain]
        if key in YES or key in NO:
            return Meaning.POSITIVE if key in YES else Meaning.NEGATIVE
        return Meaning.MARK if is_missing_mark(cell) else Meaning.UNREADABLE

    def _one_hot(self, place: int, wanted: set[str], negative: set[str]) -> Meaning:
        cell, items = self.column.cells[place], self.column.values[place]
        if len(items) != self.column.one_hot_length:
            return Meaning.UNREADABLE if is_binary(cell) else self._binary(cell)
        by_class = {str(number): self._binary(item) for number, item in enumerate(items)}
        held = {number for number, meaning in by_class.items() if meaning == Meaning.POSITIVE}
        if held & wanted:
            return Meaning.POSITIVE
        least = (
            Meaning.UNKNOWN if negative and not (held and held <= negative) else Meaning.NEGATIVE
        )
        return max([least, *(by_class[number] for number in wanted & by_class.keys())])

    @cached_property
    def _if_not_positive(self) -> NDArray[np.int8]:
        """What each cell of classes means for a finding whose values it does not hold."""

        def meaning(cell: str, values: list[str]) -> Meaning:
            tokens = set(map(token, values)) - {""}
            if not cell:
                return _CHOICES[self.settings.blank]
            if token(cell) in self.column.unknown or tokens & self.column.unknown:
                return Meaning.UNKNOWN
            if token(cell) == UNCERTAIN:
                return _CHOICES[self.settings.uncertain]
            is_mark = is_missing_mark(cell) or (tokens and all(map(is_missing_mark, tokens)))
            return Meaning.MARK if is_mark else Meaning.NEGATIVE

        return np.array(list(map(meaning, self.column.cells, self.column.values)), np.int8)

    def _read_classes(self, source: FindingSource, wanted: set[str]) -> FindingLabels:
        meanings = self._if_not_positive.copy()
        if source.negative:
            self._keep_only_negatives(meanings, {token(value) for value in source.negative})
        meanings[self.column.holding(wanted)] = Meaning.POSITIVE
        # Under `negative`, a cell that is listed there is settled, and any other is left out.
        doubted = Meaning.UNKNOWN if source.negative else Meaning.NEGATIVE
        partial = [
            place
            for phrase in set(map(words_of, wanted)) - {words_of("")}
            for place, words in self.column.words.items()
            if phrase in words and meanings[place] == doubted
        ]
        unsettled = [] if source.negative else [p for p in partial if not self._settled(p, wanted)]
        joined = [p for p in self._joined_in_lists(wanted) if meanings[p] == Meaning.NEGATIVE]
        meanings[unsettled if source.negative else unsettled + joined] = Meaning.PARTIAL
        rows = int(self.column.counts[list(set(partial) - set(unsettled))].sum())
        return FindingLabels(self.column, source, meanings, rows)

    def _keep_only_negatives(self, meanings: NDArray[np.int8], negative: set[str]) -> None:
        # What these cells mean is set by data.blank or data.uncertain.
        is_set = np.array([token(cell) in ("", UNCERTAIN) for cell in self.column.cells])
        meanings[~is_set | (meanings == Meaning.BLANK)] = Meaning.UNKNOWN
        for place in self.column.holding(negative):
            tokens = set(map(token, self.column.values[place])) - {""}
            if token(self.column.cells[place]) in negative or tokens <= negative:
                meanings[place] = Meaning.NEGATIVE

    def _settled(self, place: int, wanted: Collection[str]) -> bool:
        """Tell whether ``data.separator`` shows that a cell's mention of a value is not a label."""
        separator = self.settings.separator
        if "separator" not in self.settings.model_fields_set:
            return False
        if any(separator in value for value in wanted) and separator in self.column.cells[place]:
            return False  # splitting has cut the value in two
        return not self.column.is_split or self.column.joined.get(place, set()).isdisjoint(wanted)

    def _joined_in_lists(self, wanted: Collection[str]) -> list[int]:
        """Return the quoted lists in which one item joins a wanted value to other known ones."""
        return [
            place
            for place, parts in self.column.joined.items()
            if not parts.isdisjoint(wanted) and is_quoted_list(self.column.cells[place])
        ]


def read_labels(
    cells: "pd.Series[str]", source: FindingSource, settings: DataSettings
) -> FindingLabels:
    """Read a column for one finding. For several, use `read_findings`."""
    return _ColumnReader(LabelColumn(cells, settings)).read(source)


def read_findings(
    cells: pd.DataFrame,
    columns: Mapping[str, str],
    findings: Mapping[str, FindingSource],
    settings: DataSettings,
) -> dict[str, FindingLabels]:
    """Read each finding from the column that ``columns`` gives under its name."""
    readers = {
        column: _ColumnReader(LabelColumn(cells[column], settings))
        for column in set(columns.values())
    }
    return {name: readers[columns[name]].read(source) for name, source in findings.items()}
