"""Find a sheet's header row among titles, and tell a header from a row of data."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from candor_registry.data.images.decoding import IMAGE_SUFFIXES
from candor_registry.data.images.signatures import VOLUME_SUFFIXES

PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"
SAMPLE_ROWS = 200
_NUMBER_OR_HASH = re.compile(r"[\da-f-]{16,}|-?\d+(?:[.,]\d+)*")


def filled_width(row: Sequence[str]) -> int:
    """Return the length of a row without the empty cells at its end."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip(PADDING)), 0)


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """Return the place of the first row about as full as the table. Rows above it are titles."""
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    enough = max(counts) * 2 / 3
    first, *later = (place for place, count in enumerate(counts) if count >= enough)
    usual = Counter(map(filled_width, rows)).most_common(1)[0][0]
    # Over a narrow table, a title with a comma in it is full enough too, but ends too soon.
    if later and filled_width(rows[first]) < usual == counts[later[0]]:
        is_words = all(any(map(str.isalpha, cell)) for cell in rows[later[0]][:usual])
        first = later[0] if is_words else first
    # A header that leaves several columns unnamed is less full than its rows.
    if first and counts[first - 1] > 1 and is_data(rows[first], rows[first + 1 :]):
        return first - 1
    return first


def is_data(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row names an image, or has the form of the rows below it in every cell."""
    if any(cell.strip().lower().endswith(IMAGE_SUFFIXES + VOLUME_SUFFIXES) for cell in row):
        return True
    if list(row) == [str(place) for place in range(len(row))]:  # how pandas names columns
        return False
    others = [each for each in below if list(each) != list(row)]
    return any(map(str.isdigit, "".join(row))) and all(
        _form(cell) in {_form(each[place]) for each in others if place < len(each)}
        for place, cell in enumerate(row)
    )


def _form(cell: str) -> str:
    """Return what cells of one column tend to share: the text, or a path's top, without numbers."""
    top, slash, _ = cell.strip().casefold().replace("\\", "/").partition("/")
    return _NUMBER_OR_HASH.sub("0", top) + slash


def repeated_header_rows(cells: pd.DataFrame) -> list[int]:
    """Return the numbers of the rows that repeat the header, as files glued together have."""
    for place, name in enumerate(cells.columns):
        cells = cells[cells.iloc[:, place] == name]
    return list(cells.index)
