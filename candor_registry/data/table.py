"""Read a label file into a table of text, as a spreadsheet would show it."""

import csv
import gzip
import io
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from candor_registry.errors import DataError, some

_DELIMITERS = ",;\t"
_SAMPLE_ROWS = 200


def folded(text: str) -> str:
    """The form in which headers and values are compared."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


@dataclass(frozen=True)
class Table:
    file: Path
    cells: pd.DataFrame
    """Stripped text, with "" for an empty cell. The index is the spreadsheet's row number."""

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def matching(self, name: str) -> list[str]:
        return [column for column in self.columns if folded(column) == folded(name)]


def read_table(file: Path) -> Table:
    text = _read_text(file)
    try:
        delimiter, text = _find_delimiter(text)
        rows = {
            number: [cell.strip() for cell in row]
            for number, row in enumerate(_reader(text, delimiter), start=1)
        }
    except csv.Error as error:
        raise DataError(f"{file} is not readable as CSV: {error}. Check its quotes.") from error
    rows = {number: row for number, row in rows.items() if any(row)}
    if len(rows) < 2:
        raise DataError(f"{file} needs a header row and then one row per image.")
    header_number = _find_header(rows)
    header = rows[header_number]
    body = {number: row for number, row in rows.items() if number > header_number}
    _check_rows(file, header, body)
    named = [index for index, name in enumerate(header) if name]
    cells = pd.DataFrame(
        [[row[index] for index in named] for row in body.values()],
        index=list(body),
        columns=[header[index] for index in named],
        dtype=object,
    )
    return Table(file, cells)


def _read_text(file: Path) -> str:
    try:
        raw = file.read_bytes()
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.decompress(raw)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(
            f"The label file {file} cannot be read ({cause}). Check --labels or data.labels."
        ) from error
    utf16 = raw.startswith((b"\xff\xfe", b"\xfe\xff"))
    for encoding in ("utf-16",) if utf16 else ("utf-8-sig", "cp1252"):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.rstrip("\x1a")
    raise DataError(f"{file} is not a text table. Save it as CSV in UTF-8.")


def _reader(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _find_delimiter(text: str) -> tuple[str, str]:
    if text[:4].lower() == "sep=" and text[4:5] in _DELIMITERS:  # Excel's own hint
        return text[4], text[5:].lstrip("\r\n")

    def fit(delimiter: str) -> tuple[int, int]:
        sample = islice(_reader(text, delimiter), _SAMPLE_ROWS)
        widths = Counter(len(row) for row in sample if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    return max(_DELIMITERS, key=fit), text


def _find_header(rows: dict[int, list[str]]) -> int:
    """The first row that is about as full as the table; rows above it are titles."""
    filled = {number: sum(map(bool, row)) for number, row in islice(rows.items(), _SAMPLE_ROWS)}
    fullest = max(filled.values())
    return next(number for number, count in filled.items() if count >= fullest * 2 / 3)


def _check_rows(file: Path, header: list[str], body: dict[int, list[str]]) -> None:
    if not body:
        raise DataError(f"{file} has no rows under its header.")
    width = max(index for index, name in enumerate(header, start=1) if name)
    ragged = [number for number, row in body.items() if len(row) < width or any(row[width:])]
    if ragged:
        raise DataError(
            f"{file}: rows {some(ragged)} do not have the header's {width} cells. "
            "Look for a stray delimiter, an open quote, a footer or a cut-off file."
        )
    # An open quote swallows the rows below it, up to the next quote.
    swallowed = [
        number
        for number, row in body.items()
        if any("\n" in cell and _looks_like_rows(cell, width) for cell in row)
    ]
    if swallowed:
        raise DataError(f"{file}: a quote opened in row {swallowed[0]} is not closed there.")


def _looks_like_rows(cell: str, width: int) -> bool:
    later_lines = cell.splitlines()[1:]
    return width > 1 and any(
        line.count(delimiter) == width - 1 for line in later_lines for delimiter in _DELIMITERS
    )
