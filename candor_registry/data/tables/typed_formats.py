"""Parquet and JSON Lines, whose typed values become the text that a CSV would hold."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.data.tables.grid import stripped
from candor_registry.errors import DataError, first_line

_EXACT_INTEGERS = 10**15
# Each level escapes the quotes of the one below, which doubles their length.
_LIST_LEVELS = 4
# But not those with which Python spells the bytes of a file name that is not UTF-8.
_LONE_SURROGATE = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")


def as_text(value: object, level: int = 0) -> str:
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


def _frame(file: Path, names: list[str], columns: list[Any], rows: list[int]) -> pd.DataFrame:
    if not rows or not names:
        raise DataError(f"{file} is empty. It needs one row per image.")
    return pd.DataFrame(np.stack(columns, axis=1), rows, list(stripped(names)), dtype=object)


def parquet_cells(file: Path, raw: bytes) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(pa.BufferReader(raw))
        about, names = parquet.metadata, parquet.schema_arrow.names
        limits.check_shape(file, about.num_rows, len(names))
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        limits.check_bytes(file, size, limits.TABLE_BYTES)
        table = parquet.read()
        if table.num_rows != about.num_rows:
            raise ValueError(f"it states {about.num_rows:,} rows, and holds {table.num_rows:,}")
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(
            f"{file} is a damaged Parquet file ({first_line(error)}). Export it again."
        ) from error
    columns = [_parquet_column(file, *each) for each in zip(names, table.columns, strict=True)]
    return _frame(file, names, columns, list(range(2, about.num_rows + 2)))


def _parquet_column(file: Path, name: str, column: Any) -> NDArray[Any]:
    import pyarrow as pa

    try:
        column.validate(full=True)
        return stripped(map(as_text, column.to_pylist()))
    except (pa.ArrowException, ArithmeticError, LookupError, ValueError) as error:
        raise DataError(
            f"{file}: column {name[:60]!r} cannot be read ({first_line(error)}). "
            "Export it as text, or leave it out."
        ) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key.strip(): value for key, value in pairs}
    if len(record) < len(pairs):
        repeated = Counter(key.strip() for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"{repeated[:60]!r} is given twice")
    return record


def _records(file: Path, text: bytes) -> Iterator[tuple[int, dict[str, str]]]:
    decoder = json.JSONDecoder(parse_int=str, object_pairs_hook=_without_repeats)
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line.decode().lstrip("\N{BYTE ORDER MARK}"))
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
            cells = {key: as_text(value) for key, value in record.items()}
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{file}, line {number} is not JSON Lines: {getattr(error, 'msg', error)}. "
                "Write one JSON object on each line."
            ) from error
        yield number, cells


def json_lines_cells(file: Path, text: bytes) -> pd.DataFrame:
    """A key that a line lacks is an empty cell. A row's number is its line's."""
    rows: list[int] = []
    columns: dict[str, list[str]] = {}
    for number, record in _records(file, text):
        for name in record:
            if name not in columns:
                limits.check_shape(file, len(rows), len(columns) + 1)
                columns[name] = [""] * len(rows)
        rows.append(number)
        limits.check_shape(file, len(rows), len(columns))
        for name, cells in columns.items():
            cells.append(record.get(name, ""))
    names = [name.encode(errors="backslashreplace").decode() for name in columns]
    return _frame(file, names, [stripped(cells) for cells in columns.values()], rows)
