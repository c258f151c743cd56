"""Split a cell into its values, and bring them into the form in which they are compared."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from candor_registry.data.tables.table import normalise_text

UNCERTAIN = "-1"
YES = frozenset(("1", "true", "t", "yes", "y", "present", "positive", "pos", "checked"))
NO = frozenset(("0", "false", "f", "no", "n", "absent", "negative", "neg", "unchecked"))
_BINARY = YES | NO | {UNCERTAIN}

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(\.0*|,0+)?")
_ONE_DECIMAL_COMMA = re.compile(r"-?\d+,(?!\d{3}$)\d+")
_MISSING_MARK = re.compile(
    r"n[/.]?a\.?|n[/.][dk]\.?|<na>|nan|null|\\n|[-?.\N{EN DASH}\N{EM DASH}]+|#.*[!?a]"
    r"|to[-_ ]?do|tb[acd]|unk|unknown|missing|pending|unsure|skipped"
    r"|(un|not?[-_ ]?(yet )?)(label(l?ed)?|graded|gradable|gradeable|annotated|read|reviewed"
    r"|assessed|available|applicable|done|data|reported|recorded|evaluated|known|sure"
    r"|examined|stated|tested|scored|rated)"
)
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,;|\s][^,;|]*""")
# How Python prints a tuple or a tensor of numbers.
_NUMBERS = re.compile(
    r"\((?P<tuple>[-\d.\s]+,[-\d.,\s]*)\)|(?:tensor|array)\(\[(?P<array>[^][]*)\].*\)"
)
# A list of lists or of objects, an object, or Python's tuple or set of texts.
_NESTED = re.compile(r"""\[\s*['"]?[\[{]|[({]\s*['"]""")
_LABEL_KEY = re.compile(r"choices|taxonomy|\w*labels?")  # as Label Studio names them
# With what changes its meaning, so that 3 is no word of 3.5, nor HER2+ of HER2-.
_WORD = re.compile(r"[<>≤≥=]*[^\W_]+(?:\.\d+)*(?:[+-]+(?![^\W_]))?")
_MAX_LEVELS = 8


@lru_cache(maxsize=1 << 12)
def token(text: str) -> str:
    """Return the form in which values are compared, so that ``3.0`` is ``3``."""
    plain = normalise_text(text).replace("\N{MINUS SIGN}", "-")
    number = _WHOLE_NUMBER.fullmatch(plain)
    return number[1] if number else plain


def as_number(text: str) -> float:
    """Read a number, or return NaN. 1,024 could be read in two ways, so it is not read."""
    text = text.replace("\N{MINUS SIGN}", "-").replace("_", " ")  # Python reads 7_17 as 717
    try:
        return float(text.replace(",", ".") if _ONE_DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return math.nan


def is_binary(cell: str) -> bool:
    """Tell whether a cell says yes, no or uncertain, in any of the usual spellings."""
    return token(cell) in _BINARY


def is_missing_mark(cell: str) -> bool:
    """Tell whether a cell holds one of the usual marks for "not labelled", such as NA or todo."""
    return bool(_MISSING_MARK.fullmatch(token(cell)))


def words_of(text: str) -> str:
    """Return a text's words with a space on each side, so that `in` finds only whole words."""
    return f" {' '.join(map(token, _WORD.findall(normalise_text(text))))} "


def is_list(cell: str) -> bool:
    return cell.startswith("[") and cell.endswith("]")


def is_quoted_list(cell: str) -> bool:
    """Tell whether the cell itself shows where each of its values starts and ends."""
    return (is_list(cell) and cell[1] in "'\"") or nested_values(cell) is not None


def values_in(cell: str, separator: str) -> list[str]:
    """Split a cell such as ``3``, ``Edema|Mass`` or ``['a', 'b']`` into its values, as spelt."""
    if (nested := nested_values(cell)) is not None:
        return nested
    if numbers := _NUMBERS.fullmatch(cell):
        cell = f"[{numbers['tuple'] or numbers['array']}]"
    if not is_list(cell):
        return [part.strip() for part in cell.split(separator)]
    # Not read as Python, which would join the items of numpy's ['a' 'b'] into one.
    items = _LIST_ITEM.findall(cell[1:-1])
    if len(items) == 1 and re.fullmatch(r"(?:[-\d.\s]|nan|True|False)+", items[0]):
        return list(items[0].split())
    return [_unquoted(item.strip()).strip() for item in items]


def _unquoted(item: str) -> str:
    if len(item) < 2 or item[0] not in "'\"" or item[-1] != item[0]:
        return item
    if "\\" in item:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(item))
    return item[1:-1]


def nested_values(cell: str) -> list[str] | None:
    """Return the labels in a cell such as ``{"choices": ["a"]}``, or None for another form."""
    if not _NESTED.match(cell) or (parsed := _parsed(cell)) is None:
        return None
    found = list(_labels_in(parsed, is_label=True, level=0))
    return [each for each in found if each is not None] if found else None


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if re.search(r"""['"]\s+['"]""", text):  # numpy's ['a' 'b'], which Python would join
        return None
    failures = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
    with warnings.catch_warnings(action="ignore"), suppress(*failures):
        return ast.literal_eval(text)
    return None


def _labels_in(value: object, *, is_label: bool, level: int) -> Iterator[str | None]:
    """Yield the labels in a parsed cell, and None for a list of labels that is empty."""
    if level > _MAX_LEVELS:
        return
    if isinstance(value, str) and value.startswith(("[", "{")):  # a typed table's inner list
        value = _parsed(value) or value
    if isinstance(value, dict):
        for key, item in value.items():
            holds_labels = bool(_LABEL_KEY.fullmatch(str(key)))
            yield from _labels_in(item, is_label=holds_labels, level=level + 1)
    elif isinstance(value, list | tuple | set):
        if is_label and not value:
            yield None
        for item in sorted(value, key=str) if isinstance(value, set) else value:
            yield from _labels_in(item, is_label=is_label, level=level + 1)
    elif is_label and value is not None:
        yield str(value).strip()
