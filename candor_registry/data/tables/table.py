"""Read a label file of any form into a table of text, as a spreadsheet would show it."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.data.sources import class_folders, npz
from candor_registry.data.sources.downloads import local_copy
from candor_registry.data.tables.archive import unzipped
from candor_registry.data.tables.delimited import as_utf8, delimited_cells
from candor_registry.data.tables.excel import workbook_cells
from candor_registry.data.tables.header_row import SAMPLE_ROWS, is_data, repeated_header_rows
from candor_registry.data.tables.image_parquet import (
    image_cells,
    image_columns,
    shard_cells,
    shards_in,
)
from candor_registry.data.tables.json_lines import json_lines_cells
from candor_registry.data.tables.parquet import parquet_cells
from candor_registry.data.tables.unread import Unread
from candor_registry.errors import DataError, did_you_mean, excerpt, format_list, quote
from candor_registry.metric.inputs import Integers

Positions = Sequence[int] | NDArray[Any]

_ZIP = b"PK\x03\x04"
_INVISIBLE = re.compile("[\x00-\x08\xad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")


def normalise_text(text: str) -> str:
    """Return the form in which text is compared: case, spacing and invisible marks don't count."""
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split()).casefold()


def name_rows(numbers: Positions) -> str:
    distinct = pd.unique(np.asarray(numbers)).tolist()
    return f"row {distinct[0]}" if len(distinct) == 1 else f"rows {format_list(distinct)}"


@dataclass(frozen=True, eq=False)
class Table:
    """A label file as text, which knows where each cell came from, so that errors can point to it.

    The ``cells`` are stripped, "" where empty, and indexed by the spreadsheet's row numbers.
    """

    file: Path
    cells: pd.DataFrame
    file_rows: Integers  # the numbers of all the file's rows, before any filter or join
    path_column: str | None = None  # set if the table was made from a folder or a .npz
    joined: Mapping[str, tuple[Path, Integers]] = field(default_factory=dict)
    """For a column from another table, that file and each cell's row in it."""
    left_out: Mapping[str, Integers] = field(default_factory=dict)
    """The numbers of the rows that were dropped, by the setting that dropped them."""
    added_rows: int = 0  # by joins that gave a row several partners
    unread: Unread = field(default_factory=Unread)
    embedded: Sequence[str] = ()  # the columns whose cells stand for images inside the file

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def rows(self) -> Integers:
        return self.cells.index.to_numpy()

    @property
    def folder(self) -> Path:
        """Where paths start, unless the config says otherwise."""
        return self.file if self.path_column else self.file.parent

    def image_folder(self, column: str | None, images: Path | None) -> Path:
        """Return where the names in a column start, given the config's ``images``."""
        return self.file if self.path_column or column in self.embedded else images or self.folder

    def matching(self, name: str) -> list[str]:
        return [column for column in self.columns if normalise_text(column) == normalise_text(name)]

    def column(self, name: str, role: str) -> str:
        """Return the one header that ``name`` means, or raise an error that names its ``role``."""
        matches = self.matching(name)
        if len(matches) > 1:
            raise DataError(f"{len(matches)} columns are called {quote(name)}. Rename all but one.")
        if not matches:
            hint = did_you_mean(name, self.columns)
            shown = [excerpt(column, 80) for column in self.columns]
            raise DataError(
                f"There is no column {quote(name)} for {role}."
                + (hint or f" The columns are: {format_list(shown, 30)}.")
            )
        return matches[0]

    def locate(self, positions: Positions, column: object = None) -> str:
        """Return the words that lead the user to these cells, such as "rows 2, 5 of more.csv"."""
        if column in self.joined:
            file, rows = self.joined[str(column)]
            return f"{name_rows(rows[positions])} of {file.name}"
        return name_rows(self.rows[positions])

    def take(self, positions: NDArray[Any]) -> "Table":
        joined = {name: (file, rows[positions]) for name, (file, rows) in self.joined.items()}
        return replace(self, cells=self.cells.iloc[positions], joined=joined)

    def without(self, dropped: NDArray[np.bool_], setting: str) -> "Table":
        """Return the table without the ``dropped`` rows, recorded as left out by ``setting``."""
        if not dropped.any():
            return self
        if dropped.all():
            raise DataError(f"`{setting}` leaves none of the rows of {self.file}.")
        rows = np.append(self.left_out.get(setting, self.rows[:0]), self.rows[dropped])
        return replace(self.take(~dropped), left_out={**self.left_out, setting: rows})


def read_table(file: Path, sheet: str | None = None, *, needs_header: bool = True) -> Table:
    """Read CSV, Excel, Parquet, JSON Lines, a .npz or a folder, here or at an address.

    Without ``needs_header``, a first row that looks like data becomes the header all the same.
    """
    local, path_column, unread, embedded = local_copy(file), None, Unread(), list[str]()
    if local.is_dir() and (shards := shards_in(local)):
        cells, embedded = shard_cells(local, shards)
    elif local.is_dir():
        (cells, unread), path_column = class_folders.folder_cells(local), class_folders.IMAGE_COLUMN
    elif npz.is_npz(local):
        cells, path_column = npz.array_cells(local), npz.IMAGE_COLUMN
    elif embedded := image_columns(local):
        cells = image_cells(local, embedded)
    else:
        cells, unread = _file_cells(file, _read_bytes(local), sheet)
        if needs_header:
            _check_header(file, cells)
    # Images that came along are read from the copy. Paths in a plain table start from its address.
    place = local if path_column or embedded else file
    rows = cells.index.to_numpy()
    return Table(place, cells, rows, path_column, unread=unread, embedded=embedded)


def _file_cells(file: Path, raw: bytes, sheet: str | None) -> tuple[pd.DataFrame, Unread]:
    """Read a file in the format that its content shows: exports often have the wrong suffix."""
    if raw.startswith(_ZIP):
        raw = unzipped(file, raw)
    if raw.startswith(_ZIP):
        return workbook_cells(file, raw, sheet)
    if raw.startswith(b"PAR1") and b"\0" in raw:
        return parquet_cells(file, raw), Unread()
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{file} is an old or a password-protected workbook. Save it as .xlsx.")
    raw = as_utf8(file, raw)
    if b"".join(raw[:1000].split()).startswith((b'{"', b'[{"')):
        return json_lines_cells(file, raw), Unread()
    return delimited_cells(file, raw)


def _check_header(file: Path, cells: pd.DataFrame) -> None:
    if is_data(list(cells.columns), cells.head(SAMPLE_ROWS).to_numpy().tolist()):
        raise DataError(
            f"{file} has no header: row {max(cells.index[0] - 1, 1)} looks like data. "
            "Add a row above it that names the columns, such as `path,label`."
        )
    if repeats := repeated_header_rows(cells):
        raise DataError(f"{file} repeats its header in {name_rows(repeats)}. Keep only the first.")


def _read_bytes(file: Path) -> bytes:
    try:
        limits.check_bytes(file, file.stat().st_size, limits.TABLE_BYTES)
        with file.open("rb") as plain:
            stream = gzip.GzipFile(fileobj=plain) if plain.peek(2)[:2] == b"\x1f\x8b" else plain
            parts: list[bytes] = []
            while part := stream.read(1 << 24):
                parts.append(part)
                limits.check_bytes(file, sum(map(len, parts)), limits.TABLE_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(
            f"The label file {file} cannot be read ({cause}). Check --labels or data.labels."
        ) from error
    return b"".join(parts)
