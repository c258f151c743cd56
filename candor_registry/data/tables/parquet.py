"""Read a Parquet file as text cells."""

from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.data.tables.cells import as_text, from_columns, stripped
from candor_registry.errors import DataError, first_line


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
    return from_columns(file, names, columns, list(range(2, about.num_rows + 2)))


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
