"""Build a table's text cells from the rows, columns and typed values that any format gives."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.errors import DataError, format_list

Row = tuple[int, Sequence[str]]
"""The number that a spreadsheet shows, and the cells."""

SAMPLE_ROWS = 200
_CHUNK = 5_000
_PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"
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
        return value.decode(errors="backslashreplace")
    return str(value)


def per_value(cells: Iterable[str], convert: Callable[[str], object]) -> NDArray[Any]:
    """Return ``convert`` of every cell, calling it once for each distinct one."""
    values = cells.to_numpy() if isinstance(cells, pd.Series) else np.fromiter(cells, dtype=object)
    codes, distinct = pd.factorize(values)
    return np.fromiter(map(convert, distinct), dtype=object)[codes]


def stripped(cells: Iterable[str]) -> NDArray[Any]:
    """Return the cells without padding. Equal ones share a string, which keeps a table small."""
    return per_value(cells, lambda cell: cell.strip(_PADDING).strip())


def from_columns(file: Path, names: list[str], columns: list[Any], rows: list[int]) -> pd.DataFrame:
    if not rows or not names:
        raise DataError(f"{file} is empty. It needs one row per image.")
    return pd.DataFrame(np.stack(columns, axis=1), rows, list(stripped(names)), dtype=object)


def from_rows(file: Path, rows: Iterable[Row], *, padded: bool = False) -> pd.DataFrame:
    """Build the cells from a sheet's rows: skip titles and empty rows, and refuse ragged ones.

    ``padded`` says that the format leaves out empty cells at the end of a row.
    """
    filled = _filled(file, rows)
    sample = list(islice(filled, SAMPLE_ROWS))
    if len(sample) < 2:
        raise DataError(f"{file} needs a header row and then one row per image.")
    start = _find_header(sample)
    header = stripped(sample[start][1][: _width(sample[start][1])])
    width = len(header)
    named = np.flatnonzero(header != "")
    numbers: list[int] = []
    blocks, ragged = [], []
    body = chain(sample[start + 1 :], filled)
    while chunk := list(islice(body, _CHUNK)):
        limits.check_shape(file, len(numbers) + len(chunk), width)
        flat: list[str] = []
        for number, row in chunk:
            if len(row) != width:
                if _width(row) > width or (len(row) < width and not padded):
                    ragged.append(number)
                row = [*row[:width], *[""] * (width - len(row))]
            numbers.append(number)
            flat += row
        blocks.append(stripped(flat).reshape(-1, width)[:, named])
    if not numbers:
        raise DataError(f"{file} has no rows under its header.")
    if ragged:
        raise DataError(
            f"{file}: rows {format_list(ragged)} do not have the header's {width} cells. "
            "Look for a stray delimiter, an open quote, a footer or a cut-off file."
        )
    return pd.DataFrame(np.concatenate(blocks), numbers, list(header[named]), dtype=object)


def _filled(file: Path, rows: Iterable[Row]) -> Iterator[Row]:
    for number, row in rows:
        if number > limits.ROWS + SAMPLE_ROWS or len(row) > limits.COLUMNS:
            limits.check_shape(file, number, _width(row))
        if "".join(row).strip(_PADDING):
            yield number, row


def _width(row: Sequence[str]) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip(_PADDING)), 0)


def _find_header(sample: list[Row]) -> int:
    """Return the place of the first row about as full as the table. Rows above it are titles."""
    counts = [sum(bool(cell.strip()) for cell in row) for _, row in sample]
    enough = max(counts) * 2 / 3
    first, *later = (place for place, count in enumerate(counts) if count >= enough)
    usual = Counter(_width(row) for _, row in sample).most_common(1)[0][0]
    # Over a narrow table, a title with a comma in it is full enough too, but ends too soon.
    if later and _width(sample[first][1]) < usual == counts[later[0]]:
        is_words = all(any(map(str.isalpha, cell)) for cell in sample[later[0]][1][:usual])
        return later[0] if is_words else first
    return first
