"""Build a table's text cells from the rows, columns and typed values that any format gives."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.data.tables.header_row import PADDING, SAMPLE_ROWS, filled_width, find_header
from candor_registry.data.tables.unread import Unread
from candor_registry.errors import DataError, format_list

Row = tuple[int, Sequence[str]]
"""The number that a spreadsheet shows, and the cells."""

BINARY = "<binary "
"""Starts the text that stands in for binary content, such as an embedded image."""

_CHUNK = 5_000
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_EXACT_INTEGERS = 10**15
# Each level escapes the quotes of the one below, which doubles their length.
_LIST_LEVELS = 4
# But not those with which Python spells the bytes of a file name that is not UTF-8.
_LONE_SURROGATE = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")


def as_text(value: object, level: int = 0) -> str:
    """Return the text that a CSV would hold for a typed value. ``level`` counts nested lists."""
    if isinstance(value, str):
        if value.isascii():
            return value
        return _LONE_SURROGATE.sub(lambda match: ascii(match[0])[1:-1], value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        # Digits beyond a float's precision are lost, and the exponent lets a check see that.
        return str(int(value)) if abs(value) < _EXACT_INTEGERS else f"{value:.14E}"
    if isinstance(value, list) and level < _LIST_LEVELS:
        return repr([as_text(item, level + 1) for item in value])
    if isinstance(value, bytes):
        return _bytes_as_text(value)
    return str(_without_bytes(value))


def _bytes_as_text(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if not _CONTROL.search(text := content.decode()):
            return text
    # The digest keeps binary ids apart.
    return f"{BINARY}{hashlib.sha256(content).hexdigest()[:24]}>"


def _without_bytes(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_bytes(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_without_bytes, value))
    return _bytes_as_text(value) if isinstance(value, bytes) else value


def per_value(cells: Iterable[str], convert: Callable[[str], object]) -> NDArray[Any]:
    """Return ``convert`` of every cell, calling it once for each distinct one."""
    values = cells.to_numpy() if isinstance(cells, pd.Series) else np.fromiter(cells, dtype=object)
    codes, distinct = pd.factorize(values)
    return np.fromiter(map(convert, distinct), dtype=object)[codes]


def stripped(cells: Iterable[str]) -> NDArray[Any]:
    """Return the cells without padding. Equal ones share a string, which keeps a table small."""
    return per_value(cells, lambda cell: cell.strip(PADDING).strip())


def from_columns(file: Path, names: list[str], columns: list[Any], rows: list[int]) -> pd.DataFrame:
    if not rows or not names:
        raise DataError(f"{file} is empty. It needs one row per image.")
    return pd.DataFrame(np.stack(columns, axis=1), rows, list(stripped(names)), dtype=object)


def from_rows(
    file: Path, rows: Iterable[Row], *, padded: bool = False, count: int = 0
) -> tuple[pd.DataFrame, Unread]:
    """Build the cells from a sheet's rows: skip titles and empty rows, and refuse ragged ones.

    ``padded`` says that the format leaves out empty cells at the end of a row. ``count`` is the
    number of filled rows, if it is known, so that too many are refused before they are read.
    """
    filled = _filled(file, rows)
    sample = list(islice(filled, SAMPLE_ROWS))
    if len(sample) < 2:
        raise DataError(f"{file} needs a header row and then one row per image.")
    start = find_header([row for _, row in sample])
    top = sample[start][1]
    header = stripped(top[: filled_width(top)])
    width, named = len(header), np.flatnonzero(header != "")
    limits.check_shape(file, count - start - 1, width)
    # Unless most rows are as long as the header, a cell beyond its names is a stray delimiter's.
    usual = Counter(len(row) for _, row in sample[start:]).most_common(1)[0][0]
    numbers: list[int] = []
    blocks, ragged, unnamed = [], [], set[int]()
    body = chain(sample[start + 1 :], filled)
    while chunk := list(islice(body, _CHUNK)):
        limits.check_shape(file, len(numbers) + len(chunk), width)
        flat: list[str] = []
        for number, row in chunk:
            if len(row) != width:
                beyond = [place for place in range(width, filled_width(row)) if row[place].strip()]
                is_regular = padded or len(row) == len(top) == usual
                if (len(row) < width or beyond) and not is_regular:
                    ragged.append(number)
                unnamed.update(beyond)
                row = [*row[:width], *[""] * (width - len(row))]
            numbers.append(number)
            flat += row
        block = stripped(flat).reshape(-1, width)
        unnamed.update(int(at) for at in np.flatnonzero(header == "") if any(block[:, at]))
        blocks.append(block[:, named])
    if not numbers:
        raise DataError(f"{file} has no rows under its header.")
    if ragged:
        raise DataError(
            f"{file}: rows {format_list(ragged)} do not have the header's {width} cells. "
            "Look for a stray delimiter, an open quote, a footer or a cut-off file."
        )
    if _starts_with_row_numbers(sample[start + 1 :]):
        unnamed.discard(0)
    cells = pd.DataFrame(np.concatenate(blocks), numbers, list(header[named]), dtype=object)
    return cells, Unread(start, tuple(place + 1 for place in sorted(unnamed)))


def _starts_with_row_numbers(rows: Sequence[Row]) -> bool:
    """Tell whether the first column is the index that pandas and R write without a header."""
    first = [row[0].strip() for _, row in rows]
    return all(map(str.isdecimal, first)) and len(set(first)) == len(first)


def _filled(file: Path, rows: Iterable[Row]) -> Iterator[Row]:
    size = 0  # a workbook stores a repeated text once, so its own size says too little
    for number, row in rows:
        if number > limits.ROWS + SAMPLE_ROWS or len(row) > limits.COLUMNS:
            limits.check_shape(file, number, filled_width(row))
        if text := "".join(row).strip(PADDING):
            if (size := size + len(text)) > limits.TABLE_BYTES:
                limits.check_bytes(file, size, limits.TABLE_BYTES)
            yield number, row
