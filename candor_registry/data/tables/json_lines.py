"""Read a JSON Lines file as text cells."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from candor_registry.data import limits
from candor_registry.data.tables.cells import as_text, from_columns, stripped
from candor_registry.errors import DataError, quote


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key.strip(): value for key, value in pairs}
    if len(record) < len(pairs):
        repeated = Counter(key.strip() for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"{quote(repeated)} is given twice")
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
    """Read a row from each line, under the line's number. A key that it lacks is an empty cell."""
    if text.count(b"\n") >= limits.ROWS:
        limits.check_shape(file, sum(not line.isspace() for line in io.BytesIO(text)), 1)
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
    return from_columns(file, names, [stripped(cells) for cells in columns.values()], rows)
