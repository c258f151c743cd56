"""From the text of a cell to positive, negative or unknown."""

import ast
import re
from collections.abc import Collection

import pandas as pd

from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.table import folded

POSITIVE, NEGATIVE, UNKNOWN = "positive", "negative", "unknown"
LABELS = (POSITIVE, NEGATIVE, UNKNOWN)
BLANK = ""
"""An empty cell that no setting decides."""

_UNCERTAIN = "-1"
_WORDS = {
    "1": POSITIVE,
    "true": POSITIVE,
    "yes": POSITIVE,
    "0": NEGATIVE,
    "false": NEGATIVE,
    "no": NEGATIVE,
}
_CHOICES = {"ignore": UNKNOWN, "positive": POSITIVE, "negative": NEGATIVE, None: BLANK}
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)([.,]0+)?")
# In a class column these may mean "not graded" as well as "another class".
_MISSING_MARKS = {"na", "n/a", "#n/a", "nan", "null", "?"}


def _token(text: str) -> str:
    token = folded(text).replace("\N{MINUS SIGN}", "-")
    number = _WHOLE_NUMBER.fullmatch(token)
    return number[1] if number else token


def looks_binary(cells: "pd.Series[str]") -> bool:
    tokens = {_token(cell) for cell in cells.unique()} - {"", _UNCERTAIN}
    return bool(tokens) and tokens <= _WORDS.keys()


def tokens_of(cell: str, separator: str) -> set[str]:
    """The whole values in a cell such as ``3``, ``Edema|Mass`` or ``['a', 'b']``."""
    if cell.startswith("[") and cell.endswith("]"):
        try:
            return {_token(str(item)) for item in ast.literal_eval(cell)}
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = cell[1:-1]
    return {_token(part) for part in cell.split(separator)} | {_token(cell)}


def _class_label(cell: str, wanted: Collection[str], settings: DataSettings) -> str | None:
    tokens = tokens_of(cell, settings.separator)
    if not tokens.isdisjoint(wanted):
        return POSITIVE
    if tokens == {_UNCERTAIN}:
        return _CHOICES[settings.uncertain]
    other_split = {_token(part.strip("[]'\" ")) for part in re.split(r"[,;|]", cell)}
    is_list = cell.startswith(("['", '["')) and cell.endswith("]")
    ambiguous = not is_list and not other_split.isdisjoint(wanted)
    return None if ambiguous or _token(cell) in _MISSING_MARKS else NEGATIVE


def read_labels(
    cells: "pd.Series[str]", source: FindingSource, settings: DataSettings
) -> "pd.Series[str]":
    """One of `LABELS` per cell. A cell that cannot be read keeps its text, in quotes."""
    wanted = {_token(value) for value in source.values or ()}
    words = {**_WORDS, _UNCERTAIN: _CHOICES[settings.uncertain]}

    def label(cell: str) -> str:
        if not cell:
            return _CHOICES[settings.blank]
        found = _class_label(cell, wanted, settings) if wanted else words.get(_token(cell))
        return found or repr(cell[:40])

    return cells.map({cell: label(cell) for cell in cells.unique()})


def absent_values(cells: "pd.Series[str]", source: FindingSource, separator: str) -> list[str]:
    """The finding's values that no cell holds."""
    if not source.values:
        return []
    present = set().union(*(tokens_of(cell, separator) for cell in cells.unique()))
    return [value for value in source.values if _token(value) not in present]
