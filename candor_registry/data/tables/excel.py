"""Read one sheet of an Excel workbook as text cells, as Excel shows it."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from candor_registry.data import limits
from candor_registry.data.tables.cells import Row, as_text, from_rows
from candor_registry.data.tables.unread import Unread
from candor_registry.errors import DataError, excerpt, first_line, format_list

_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=\"([A-Z0-9:]+)\"")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")


def workbook_cells(file: Path, raw: bytes, sheet: str | None) -> tuple[pd.DataFrame, Unread]:
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, not values
            size = sum(member.file_size for member in archive.infolist())
            limits.check_bytes(file, size, limits.TABLE_BYTES)
            return from_rows(file, _rows(file, raw, archive, sheet), padded=True)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        raise DataError(
            f"{file} is not a readable .xlsx workbook ({first_line(error)}). "
            "Save it again, or as CSV."
        ) from error


def _sheets(raw: bytes, *, formulas: bool) -> dict[str, Any]:
    from openpyxl import load_workbook

    book = load_workbook(io.BytesIO(raw), read_only=True, data_only=not formulas)
    sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some writers state too few rows
    return sheets


def _choose(file: Path, sheets: dict[str, Any], name: str | None) -> str:
    if name is not None:
        found = [title for title in sheets if title.strip().casefold() == name.casefold()]
    else:
        found = [
            title
            for title, sheet in sheets.items()
            if sheet.sheet_state == "visible"
            and any(cell["value"] for row in _stored_cells(sheet) for cell in row)
        ]
    if len(found) != 1:
        raise DataError(
            f"{file} has the sheets {format_list(list(map(excerpt, sheets)))}. "
            "Name the one with the labels as `sheet` in candor.yaml."
        )
    return found[0]


def _rows(file: Path, raw: bytes, archive: zipfile.ZipFile, name: str | None) -> Iterator[Row]:
    from openpyxl.utils import get_column_letter

    sheets = _sheets(raw, formulas=False)
    title = _choose(file, sheets, name)
    # The streaming reader tells neither of merged cells nor of formulas that were never computed,
    # and would give both as empty cells.
    markup = _sheet_markup(archive, sheets[title])
    merged = _merged_down(markup)
    has_formulas = _FORMULA.search(markup)
    formulas = _stored_cells(_sheets(raw, formulas=True)[title]) if has_formulas else iter(())
    carried: dict[int, tuple[int, str]] = {}
    for number, cells in enumerate(_stored_cells(sheets[title]), start=1):
        texts = {cell["column"]: as_text(cell["value"]) for cell in cells}
        width = max((column for column, text in texts.items() if text.strip()), default=0)
        row = [texts.get(column, "") for column in range(1, width + 1)]
        for cell, formula in zip(cells, next(formulas, ()), strict=False):
            if formula["value"] is not None and cell["value"] is None and cell["data_type"] == "n":
                raise DataError(
                    f"{file}: the formula in cell {get_column_letter(cell['column'])}{number} has "
                    "no stored result. Open the file in a spreadsheet and save it."
                )
        for column, last in merged.get(number, ()):
            carried[column] = last, row[column] if column < len(row) else ""
        for column, (last, text) in carried.items():
            if number <= last and text and row:
                row += [""] * (column + 1 - len(row))
                row[column] = text
        yield number, row


def _stored_cells(sheet: Any) -> Iterator[list[dict[str, Any]]]:
    """Yield the cells that each row stores, with their ``column``, ``value`` and ``data_type``.

    openpyxl has no public way to do so. It pads a row up to its last formatted cell, which can
    make 16,384 cells of one.
    """
    sheet._get_row = lambda cells, *_, **__: cells
    yield from sheet.iter_rows()


def _sheet_markup(archive: zipfile.ZipFile, sheet: Any) -> bytes:
    """Return a sheet's XML. openpyxl has no public name for its place in the archive."""
    return archive.read(sheet._worksheet_path)


def _merged_down(markup: bytes) -> dict[int, list[tuple[int, int]]]:
    """Return each merged cell's column (from 0) and last row, by its first row."""
    from openpyxl.worksheet.cell_range import CellRange

    merged: dict[int, list[tuple[int, int]]] = {}
    for reference in _MERGED.findall(markup):
        cells = CellRange(reference.decode())
        merged.setdefault(cells.min_row, []).append((cells.min_col - 1, cells.max_row))
    return merged
