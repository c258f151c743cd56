"""Read the text of a cell as positive, negative or unknown."""

import ast
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

import pandas as pd

from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import normalise_text

POSITIVE, NEGATIVE, UNKNOWN = "positive", "negative", "unknown"
LABELS = (POSITIVE, NEGATIVE, UNKNOWN)
BLANK = ""  # an empty cell that no setting decides
UNCERTAIN = "-1"
_WORDS = dict.fromkeys(("1", "true", "yes"), POSITIVE)
_WORDS |= dict.fromkeys(("0", "false", "no"), NEGATIVE)
_CHOICES = {"ignore": UNKNOWN, "positive": POSITIVE, "negative": NEGATIVE, None: BLANK}
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)([.,]0+)?")
# In a class column these may mean "not graded" as well as "another class".
_MISSING_MARK = re.compile(r"n[/.]?a\.?|<na>|nan|null|\\n|[-?.\N{EN DASH}\N{EM DASH}]+|#.*[!?a]")
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,;|\s][^,;|]*""")
# Every finding in a list column asks about the same cells.
_cached = lru_cache(maxsize=1 << 17)


def token(text: str) -> str:
    """Return the form in which values are compared, so that ``3.0`` is ``3``."""
    plain = normalise_text(text).replace("\N{MINUS SIGN}", "-")
    number = _WHOLE_NUMBER.fullmatch(plain)
    return number[1] if number else plain


def is_binary(cell: str) -> bool:
    return token(cell) in (*_WORDS, UNCERTAIN)


def is_missing_mark(cell: str) -> bool:
    return bool(_MISSING_MARK.fullmatch(token(cell)))


def _is_list(cell: str) -> bool:
    return cell.startswith("[") and cell.endswith("]")


def _unquoted(item: str) -> str:
    if len(item) < 2 or item[0] not in "'\"" or item[-1] != item[0]:
        return item
    if "\\" in item:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(item))
    return item[1:-1]


def values_in(cell: str, separator: str) -> list[str]:
    """Split a cell such as ``3``, ``Edema|Mass`` or ``['a', 'b']`` into its values, as spelt."""
    if not _is_list(cell):
        return [part.strip() for part in cell.split(separator)]
    # Not read as Python, which would join the items of numpy's ['a' 'b'] into one.
    items = _LIST_ITEM.findall(cell[1:-1])
    if len(items) == 1 and re.fullmatch(r"[-\d.\s]+", items[0]):
        return list(items[0].split())
    return [_unquoted(item.strip()).strip() for item in items]


@_cached
def _tokens_of(cell: str, separator: str) -> frozenset[str]:
    return frozenset(map(token, [cell, *values_in(cell, separator)]))


@_cached
def _tokens_if_split_otherwise(cell: str) -> frozenset[str]:
    if _is_list(cell) and cell[1] in "'\"":
        return frozenset()
    parts = [*re.split(r"[,;|\r\n]", cell), *re.split(r"[,;|\r\n/+&]", cell)]
    return frozenset(token(part.strip("[]{}()'\" .?*")) for part in parts)


def _class_label(cell: str, wanted: Collection[str], settings: DataSettings) -> str | None:
    tokens = _tokens_of(cell, settings.separator)
    if not tokens.isdisjoint(wanted):
        return POSITIVE
    if tokens == {UNCERTAIN}:
        return _CHOICES[settings.uncertain]
    if all(map(_MISSING_MARK.fullmatch, tokens)):
        return None
    settled = "separator" in settings.model_fields_set
    return NEGATIVE if settled or _tokens_if_split_otherwise(cell).isdisjoint(wanted) else None


def read_labels(
    cells: "pd.Series[str]", source: FindingSource, settings: DataSettings
) -> "pd.Series[str]":
    """Return one of `LABELS` per cell. A cell that cannot be read keeps its text, in quotes."""
    wanted = {token(value) for value in source.values or ()}
    words = {**_WORDS, UNCERTAIN: _CHOICES[settings.uncertain]}

    def label(cell: str) -> str:
        if not cell:
            return _CHOICES[settings.blank]
        found = _class_label(cell, wanted, settings) if wanted else words.get(token(cell))
        return found or repr(cell[:40])

    return pd.Series(per_value(cells, label), dtype=object, name=cells.name)


def absent_values(cells: "pd.Series[str]", source: FindingSource, separator: str) -> list[str]:
    """Return the finding's values that no cell holds."""
    if not source.values:
        return []
    present = set[str]().union(*(_tokens_of(cell, separator) for cell in cells.unique()))
    return [value for value in source.values if token(value) not in present]
