"""Index a column of labels by the values that its cells hold."""

import difflib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from candor_registry.data.labels.values import (
    as_number,
    is_binary,
    is_missing_mark,
    is_quoted_list,
    token,
    values_in,
    words_of,
)
from candor_registry.data.settings import DataSettings
from candor_registry.metric.inputs import Integers

_LIST_MARKS = re.compile(r"[,;|\r\n]")
_ONE_HOT_SHARE = 0.9
_SIMILARITY = 0.87
_MAX_COMPARED = 2_000


class LabelColumn:
    """A column of labels. Each distinct cell is parsed once, however many findings it serves.

    A "place" is an index into ``cells``, the distinct cells.
    """

    def __init__(self, cells: "pd.Series[str]", settings: DataSettings) -> None:
        self.name, self.settings = str(cells.name), settings
        codes, distinct = pd.factorize(cells.to_numpy())
        self.codes = codes.astype(np.min_scalar_type(len(distinct)))
        self.cells: list[str] = list(distinct)
        self.counts: Integers = np.bincount(codes)
        self.unknown = frozenset(map(token, settings.unknown))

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
        return token(value) in self.unknown or is_missing_mark(value)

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

    @cached_property
    def words(self) -> dict[int, str]:
        """The words of the cells that could be lists in a form that was not split."""
        return {
            place: words_of(cell)
            for place, cell in enumerate(self.cells)
            if not is_quoted_list(cell) and ("," in cell or math.isnan(as_number(cell)))
        }

    def holding(self, tokens: Iterable[str]) -> list[int]:
        """Return the places of the cells that hold any of these values."""
        return [place for each in tokens for place in self._places.get(each, ())]

    @cached_property
    def joined(self) -> dict[int, set[str]]:
        """By cell, the known values that a second separator joins within one of its values."""
        joined: dict[int, set[str]] = defaultdict(set)
        for place, values in enumerate(self.values):
            for value in filter(_LIST_MARKS.search, values):
                parts = set(map(token, _LIST_MARKS.split(value))) - {""}
                if len(parts) > 1 and parts <= self._places.keys():
                    joined[place] |= parts
        return dict(joined)

    @cached_property
    def is_split(self) -> bool:
        """Whether any cell has several values."""
        return any(len(values) > 1 for values in self.values)
