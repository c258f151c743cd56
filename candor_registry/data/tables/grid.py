"""From a sheet's rows to named columns: skip titles and empty rows, refuse ragged ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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


def stripped(cells: Iterable[str]) -> NDArray[Any]:
    """Equal cells share one string, which keeps a large table small."""
    codes, values = pd.factorize(np.fromiter(cells, dtype=object))
    return np.array([value.strip(_PADDING).strip() for value in values], dtype=object)[codes]


def to_cells(file: Path, rows: Iterable[Row], *, padded: bool = False) -> pd.DataFrame:
    """``padded`` says that the format leaves out empty cells at the end of a row."""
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
    """The first row that is about as full as the table; rows above it are titles."""
    counts = [sum(bool(cell.strip()) for cell in row) for _, row in sample]
    enough = max(counts) * 2 / 3
    first, *later = (place for place, count in enumerate(counts) if count >= enough)
    usual = Counter(_width(row) for _, row in sample).most_common(1)[0][0]
    # Over a narrow table, a title with a comma in it is full enough too, but ends too soon.
    if later and _width(sample[first][1]) < usual == counts[later[0]]:
        is_words = all(any(map(str.isalpha, cell)) for cell in sample[later[0]][1][:usual])
        return later[0] if is_words else first
    return first
