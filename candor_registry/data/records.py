"""Parquet and JSON Lines, whose typed values become the text that a CSV would hold."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from candor_registry.data import limits
from candor_registry.data.grid import stripped
from candor_registry.errors import DataError, first_line

_EXACT_INTEGERS = 10**15


def as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        # Digits beyond a float's precision are lost, and the exponent lets a check see that.
        return str(int(value)) if abs(value) < _EXACT_INTEGERS else f"{value:.14E}"
    if isinstance(value, list):
        return repr([as_text(item) for item in value])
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
        columns = [stripped(map(as_text, each.to_pylist())) for each in parquet.read().columns]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(
            f"{file} is a damaged Parquet file ({first_line(error)}). Export it again."
        ) from error
    return _frame(file, names, columns, list(range(2, about.num_rows + 2)))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key.strip(): value for key, value in pairs}
    if len(record) < len(pairs):
        repeated = Counter(key.strip() for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"{repeated!r} is given twice")
    return record


def _records(file: Path, text: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    decoder = json.JSONDecoder(parse_int=str, object_pairs_hook=_without_repeats)
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line.decode().lstrip("\N{BYTE ORDER MARK}"))
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{file}, line {number} is not JSON Lines: {getattr(error, 'msg', error)}. "
                "Write one JSON object on each line."
            ) from error
        yield number, record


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
            cells.append(as_text(record.get(name)))
    return _frame(file, list(columns), [stripped(cells) for cells in columns.values()], rows)
