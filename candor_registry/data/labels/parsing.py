"""Read each cell of a finding's column as positive, negative or unknown, or say why it is none."""

import difflib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data.labels.values import (
    NO,
    UNCERTAIN,
    YES,
    as_number,
    is_binary,
    is_missing_mark,
    is_quoted_list,
    token,
    values_in,
    words_of,
)
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.metric.inputs import Floats, Integers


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
_LIST_MARKS = re.compile(r"[,;|\r\n]")
_ONE_HOT_SHARE = 0.9
_SIMILARITY = 0.87
_MAX_COMPARED = 2_000


@dataclass(frozen=True, eq=False)
class FindingLabels:
    """How one finding's column was read. ``meanings`` has an item per distinct cell."""

    column: "LabelColumn"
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


class LabelColumn:
    """A column of labels. Each distinct cell is parsed once, however many findings it serves."""

    def __init__(self, cells: "pd.Series[str]", settings: DataSettings) -> None:
        self.name, self.settings = str(cells.name), settings
        codes, distinct = pd.factorize(cells.to_numpy())
        self.codes = codes.astype(np.min_scalar_type(len(distinct)))
        self.cells: list[str] = list(distinct)
        self.counts: Integers = np.bincount(codes)
        self._unknown = frozenset(map(token, settings.unknown))

    @cached_property
    def values(self) -> list[list[str]]:
        """Each distinct cell's values, as spelt."""
        return [values_in(cell, self.settings.separator) for cell in self.cells]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """The cells that hold each value, whole or as an item of their list."""
        places = defaultdict(list)
        for place, cell in enumerate(self.cells):
            for each in {token(cell), *map(token, self.values[place])}:
                places[each].append(place)
        return dict(places)

    @cached_property
    def one_hot_length(self) -> int:
        """The length of the cells' lists if they have a 1 or 0 for each class, or else 0."""
        lengths, distinct = Counter[int](), 0
        for cell, values, count in zip(self.cells, self.values, self.counts, strict=True):
            if cell and not self.is_unlabelled(cell):
                is_hot = all(not v or is_binary(v) or self.is_unlabelled(v) for v in values)
                lengths[len(values) if is_hot else 0] += count
                distinct += is_hot and len(values) > 1
        length, rows = lengths.most_common(1)[0] if lengths else (0, 0)
        is_usual = rows >= _ONE_HOT_SHARE * lengths.total()
        return length if length > 1 and distinct > 1 and is_usual else 0

    def is_unlabelled(self, value: str) -> bool:
        """Tell whether a value is listed in ``data.unknown``, or is a mark that could be."""
        return token(value) in self._unknown or is_missing_mark(value)

    def absent(self, values: Collection[str]) -> list[str]:
        """Return those of the values that no cell holds."""
        if not values:
            return []
        present = set(map(str, range(self.one_hot_length))) or self._places
        return [value for value in values if token(value) not in present]

    @cached_property
    def _names(self) -> set[str]:
        """The values that are words, unless there are so many that they are rather free text."""
        spelt = {value for values in self.values for value in values}
        names = {token(value) for value in spelt if not any(map(str.isdigit, value))}
        return names if len(names) <= _MAX_COMPARED else set()

    def similar(self, values: Iterable[str], known: Collection[str]) -> list[str]:
        """Return the column's values that are spelt nearly like these, and are not ``known``."""
        others = sorted(self._names.difference(known))
        return [
            match
            for value in values
            for match in difflib.get_close_matches(token(value), others, cutoff=_SIMILARITY)
        ]

    def read(self, source: FindingSource) -> FindingLabels:
        """Read the column for one finding."""
        wanted = {token(value) for value in source.values or ()}
        if wanted and not self.one_hot_length:
            return self._read_classes(source, wanted)
        if wanted:
            negative = set(map(token, source.negative or ()))
            meanings = [self._one_hot(place, wanted, negative) for place in range(len(self.cells))]
        else:
            meanings = [self._binary(cell) for cell in self.cells]
        return FindingLabels(self, source, np.array(meanings, np.int8))

    def _binary(self, cell: str) -> Meaning:
        key = token(cell)
        if not cell:
            return _CHOICES[self.settings.blank]
        if key in self._unknown:
            return Meaning.UNKNOWN
        if key == UNCERTAIN:
            return _CHOICES[self.settings.uncertain]
        if key in YES or key in NO:
            return Meaning.POSITIVE if key in YES else Meaning.NEGATIVE
        return Meaning.MARK if is_missing_mark(cell) else Meaning.UNREADABLE

    def _one_hot(self, place: int, wanted: set[str], negative: set[str]) -> Meaning:
        cell, items = self.cells[place], self.values[place]
        if len(items) != self.one_hot_length:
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
            if token(cell) in self._unknown or tokens & self._unknown:
                return Meaning.UNKNOWN
            if token(cell) == UNCERTAIN:
                return _CHOICES[self.settings.uncertain]
            is_mark = is_missing_mark(cell) or (tokens and all(map(is_missing_mark, tokens)))
            return Meaning.MARK if is_mark else Meaning.NEGATIVE

        return np.array(list(map(meaning, self.cells, self.values)), np.int8)

    @cached_property
    def _words(self) -> dict[int, str]:
        """The words of the cells that could be lists in a form that was not split."""
        return {
            place: words_of(cell)
            for place, cell in enumerate(self.cells)
            if not is_quoted_list(cell) and ("," in cell or math.isnan(as_number(cell)))
        }

    def _holding(self, tokens: Iterable[str]) -> list[int]:
        return [place for each in tokens for place in self._places.get(each, ())]

    def _read_classes(self, source: FindingSource, wanted: set[str]) -> FindingLabels:
        meanings = self._if_not_positive.copy()
        if source.negative:
            self._keep_only_negatives(meanings, {token(value) for value in source.negative})
        meanings[self._holding(wanted)] = Meaning.POSITIVE
        # Under `negative`, a cell that is listed there is settled, and any other is left out.
        doubted = Meaning.UNKNOWN if source.negative else Meaning.NEGATIVE
        partial = [
            place
            for phrase in set(map(words_of, wanted)) - {words_of("")}
            for place, words in self._words.items()
            if phrase in words and meanings[place] == doubted
        ]
        unsettled = [] if source.negative else [p for p in partial if not self._settled(p, wanted)]
        joined = [p for p in self._joined_in_lists(wanted) if meanings[p] == Meaning.NEGATIVE]
        meanings[unsettled if source.negative else unsettled + joined] = Meaning.PARTIAL
        rows = int(self.counts[list(set(partial) - set(unsettled))].sum())
        return FindingLabels(self, source, meanings, rows)

    def _keep_only_negatives(self, meanings: NDArray[np.int8], negative: set[str]) -> None:
        is_set = np.zeros(len(meanings), dtype=bool)  # by data.blank or data.uncertain
        is_set[[p for p, cell in enumerate(self.cells) if token(cell) in ("", UNCERTAIN)]] = True
        meanings[~is_set | (meanings == Meaning.BLANK)] = Meaning.UNKNOWN
        for place in self._holding(negative):
            tokens = set(map(token, self.values[place])) - {""}
            if token(self.cells[place]) in negative or tokens <= negative:
                meanings[place] = Meaning.NEGATIVE

    def _settled(self, place: int, wanted: Collection[str]) -> bool:
        """Tell whether ``data.separator`` shows that a cell's mention of a value is not a label."""
        separator = self.settings.separator
        if "separator" not in self.settings.model_fields_set:
            return False
        if any(separator in value for value in wanted) and separator in self.cells[place]:
            return False  # splitting has cut the value in two
        return not self._is_split or self._joined.get(place, set()).isdisjoint(wanted)

    def _joined_in_lists(self, wanted: Collection[str]) -> list[int]:
        """Return the quoted lists in which one item joins a wanted value to other known ones."""
        return [
            place
            for place, parts in self._joined.items()
            if not parts.isdisjoint(wanted) and is_quoted_list(self.cells[place])
        ]

    @cached_property
    def _joined(self) -> dict[int, set[str]]:
        """By cell, the known values that a second separator joins within one of its values."""
        joined: dict[int, set[str]] = defaultdict(set)
        for place, values in enumerate(self.values):
            for value in filter(_LIST_MARKS.search, values):
                parts = set(map(token, _LIST_MARKS.split(value))) - {""}
                if len(parts) > 1 and parts <= self._places.keys():
                    joined[place] |= parts
        return dict(joined)

    @cached_property
    def _is_split(self) -> bool:
        return any(len(values) > 1 for values in self.values)


def read_labels(
    cells: "pd.Series[str]", source: FindingSource, settings: DataSettings
) -> FindingLabels:
    """Read a column for one finding. For several, use `read_findings`."""
    return LabelColumn(cells, settings).read(source)


def read_findings(
    cells: pd.DataFrame,
    columns: Mapping[str, str],
    findings: Mapping[str, FindingSource],
    settings: DataSettings,
) -> dict[str, FindingLabels]:
    """Read each finding from the column that ``columns`` gives under its name."""
    parsed = {column: LabelColumn(cells[column], settings) for column in set(columns.values())}
    return {name: parsed[columns[name]].read(source) for name, source in findings.items()}
