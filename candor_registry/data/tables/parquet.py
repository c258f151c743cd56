"""Read a Parquet file as text cells."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.data.tables.cells import as_text, from_columns, stripped
from candor_registry.errors import DataError, first_line, quote

_BATCH_ROWS = 65_536
_DELTA_BATCH_ROWS = 512  # these values are expanded before they can be measured


def parquet_cells(file: Path, content: bytes | str, without: Sequence[str] = ()) -> pd.DataFrame:
    """Read a file's bytes, or the file at a path. The columns in ``without`` are never loaded."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        source = pa.BufferReader(content) if isinstance(content, bytes) else content
        parquet = pq.ParquetFile(source)
        about = parquet.metadata
        names = [name for name in parquet.schema_arrow.names if name not in without]
        limits.check_shape(file, about.num_rows, len(names))
        batches = _read_batches(file, source, about, names if without else None)
        if (rows := sum(map(len, batches))) != about.num_rows:
            raise ValueError(f"it states {about.num_rows:,} rows, and holds {rows:,}")
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(
            f"{file} is a damaged Parquet file ({first_line(error)}). Export it again."
        ) from error
    columns = [
        _column_cells(file, name, [batch.column(place) for batch in batches])
        for place, name in enumerate(names if rows else ())
    ]
    return from_columns(file, names, columns, list(range(2, rows + 2)))


def _read_batches(file: Path, source: Any, about: Any, names: list[str] | None) -> list[Any]:
    """Read the rows, and stop once they expand beyond the limit.

    The sizes that a file states count a repeated value once, so they cannot be relied on.
    """
    import pyarrow.parquet as pq

    groups = [about.row_group(group) for group in range(about.num_row_groups)]
    leaves = {place: about.schema.column(place) for place in range(about.num_columns)}
    if names is not None:
        starts = tuple(f"{name}." for name in names)
        leaves = {n: leaf for n, leaf in leaves.items() if f"{leaf.path}.".startswith(starts)}
    stated, fixed, texts, deltas = 0, 0, set[str](), set[str]()
    for group in groups:
        for place, leaf in leaves.items():
            chunk = group.column(place)
            stated += chunk.total_uncompressed_size
            fixed += chunk.num_values * max(leaf.length, 8 if leaf.max_repetition_level else 0)
            if leaf.physical_type == "BYTE_ARRAY":
                is_delta = any(each.startswith("DELTA") for each in chunk.encodings)
                (deltas if is_delta else texts).add(leaf.path)
    limits.check_bytes(file, max(stated, fixed), limits.TABLE_BYTES)

    parquet = pq.ParquetFile(source, read_dictionary=list(texts - deltas))
    batches, size = [], 0
    for number in range(len(groups)):
        for batch in parquet.iter_batches(
            _DELTA_BATCH_ROWS if deltas else _BATCH_ROWS, [number], names
        ):
            size += sum(map(_text_bytes, batch.columns))
            limits.check_bytes(file, size, limits.TABLE_BYTES)
            batches.append(batch)
    return batches


def _text_bytes(array: Any) -> int:
    """Return the size of an array's text and binary values, with every repeat counted."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = array.type
    if pa.types.is_dictionary(kind) and _is_text(kind.value_type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(kind):
        return sum(map(_text_bytes, array.flatten()))
    if pa.types.is_nested(kind):
        return _text_bytes(array.values)
    return int(array.nbytes) if _is_text(kind) else 0


def _is_text(kind: Any) -> bool:
    return str(kind).removeprefix("large_") in ("string", "binary")


def _column_cells(file: Path, name: str, arrays: list[Any]) -> NDArray[Any]:
    import pyarrow as pa

    def cells(array: Any) -> NDArray[Any]:
        array.validate(full=True)
        if not pa.types.is_dictionary(array.type):
            return stripped(map(as_text, array.to_pylist()))
        distinct = stripped(map(as_text, [*array.dictionary.to_pylist(), None]))
        places: NDArray[np.int64] = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return distinct[places]

    try:
        return np.concatenate([cells(array) for array in arrays])
    except (pa.ArrowException, ArithmeticError, LookupError, ValueError) as error:
        raise DataError(
            f"{file}: column {quote(name)} cannot be read ({first_line(error)}). "
            "Export it as text, or leave it out."
        ) from error
