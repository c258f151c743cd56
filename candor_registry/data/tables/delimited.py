"""Read CSV and its relatives, in the encodings that spreadsheets write."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from candor_registry._utils.text_encoding import encodings_of
from candor_registry.data import limits
from candor_registry.data.tables.cells import Row, from_rows
from candor_registry.data.tables.header_row import SAMPLE_ROWS
from candor_registry.data.tables.unread import Unread
from candor_registry.errors import DataError

_DELIMITERS = ",;\t|"


def as_utf8(file: Path, raw: bytes) -> bytes:
    for encoding in encodings_of(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" in text:
            break
        if encoding == "cp1252" and _holds_utf8(raw):
            # One name would be read as two, and so one patient as two.
            raise DataError(f"{file} mixes UTF-8 with another encoding. Save it all in UTF-8.")
        return text.rstrip("\x1a").encode()
    raise DataError(f"{file} is not a text table, or holds NUL bytes. Save it as CSV in UTF-8.")


def _holds_utf8(raw: bytes) -> bool:
    return any("À" <= letter <= "ſ" for letter in set(raw.decode(errors="ignore")))  # noqa: RUF001


def _reader(text: bytes, delimiter: str) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def delimited_cells(file: Path, text: bytes) -> tuple[pd.DataFrame, Unread]:
    """Read UTF-8 text whose cells are parted by commas, semicolons, tabs or bars."""
    count = 0
    if max(text.count(b"\n"), text.count(b"\r")) > limits.ROWS:
        with suppress(csv.Error):  # the reading below says where
            delimiter, body = _find_delimiter(text)
            count = sum(map(any, islice(_reader(body, delimiter), limits.ROWS + SAMPLE_ROWS)))
    return from_rows(file, _rows(file, text), count=count)


def _rows(file: Path, text: bytes) -> Iterator[Row]:
    number = 0
    try:
        delimiter, text = _find_delimiter(text)
        has_quotes = b'"' in text
        for number, row in enumerate(_reader(text, delimiter), start=1):
            if has_quotes and _swallows_rows(row, delimiter):
                raise DataError(f"{file}: a quote opened in row {number} is not closed there.")
            yield number, row
    except csv.Error as error:
        raise DataError(
            f"{file} is not readable as CSV from row {number + 1}: {error}. Check its quotes."
        ) from error


def _find_delimiter(text: bytes) -> tuple[str, bytes]:
    if text[:4].lower() == b"sep=" and text[4:] and chr(text[4]) in _DELIMITERS:  # Excel's hint
        return chr(text[4]), text[5:].lstrip(b"\r\n")

    def fit(delimiter: str) -> tuple[int, int]:
        sample = islice(_reader(text, delimiter), SAMPLE_ROWS)
        widths = Counter(len(row) for row in sample if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    return max(_DELIMITERS, key=fit), text


def _swallows_rows(row: list[str], delimiter: str) -> bool:
    """Tell whether an unclosed quote has taken the rows below it into one of these cells."""
    joined = "".join(row)
    if len(row) < 2 or not ("\n" in joined or "\r" in joined):
        return False
    later_lines = (line for cell in row for line in cell.splitlines()[1:])
    return any(line.count(delimiter) == len(row) - 1 for line in later_lines)
