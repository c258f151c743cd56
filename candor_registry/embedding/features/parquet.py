"""Read a Parquet file with a column of ids, and a list column or a column per dimension."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from candor_registry.data.tables.table import normalise_text
from candor_registry.embedding.features.base import Array, BadBagError, FeatureFile, reading
from candor_registry.errors import InputError, format_list, quote
from candor_registry.gate.schema.subgroups import DATA_SET

logger = logging.getLogger(__name__)

VECTOR_NAMES = ("embedding", "embeddings", "features", "feats")
ID_NAMES = ("id", "ids", "key", "keys")
_NUMBERED = re.compile(r"(.*?)(\d+)")
_VALUES_PER_BATCH = 1 << 22


def parquet_columns(file: Path) -> list[str]:
    with reading(file, "Parquet"):
        return list(pq.read_schema(file).names)


def open_parquet(file: Path, key: str) -> FeatureFile:
    """Find the ids and the vectors among the file's columns, and read the ids."""
    with reading(file, "Parquet"):
        types = {field.name: _stored_type(field.type) for field in pq.read_schema(file)}
        ids = _id_column(file, types, key)
        columns = _vector_columns(file, {name: types[name] for name in types if name != ids})
        has_sets = DATA_SET in types and ids != DATA_SET
        table = pq.ParquetFile(file).read([ids, DATA_SET] if has_sets else [ids])
        is_float = pa.types.is_floating(types[ids])  # as numpy's, they keep their precision
        return FeatureFile(
            list(table[ids].to_numpy()) if is_float else table[ids].to_pylist(),
            partial(_bags, file, columns),
            id_name=ids,
            test_sets=table[DATA_SET].to_pylist() if has_sets else None,
        )


def _stored_type(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else getattr(kind, "storage_type", kind)


def _is_list(kind: Any) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type")


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _holds_numbers(kind: Any) -> bool:
    return _holds_numbers(kind.value_type) if _is_list(kind) else _is_number(kind)


def _id_column(file: Path, types: dict[str, Any], key: str) -> str:
    """Return the column that is named as the key, or else the only one that can be ids."""
    texts = [name for name, kind in types.items() if "string" in str(kind) and name != DATA_SET]
    for found in (
        [name for name in types if normalise_text(name) == normalise_text(key)],
        [name for name in types if normalise_text(name) in ID_NAMES or name in texts],
    ):
        if len(found) == 1 and not pa.types.is_nested(types[found[0]]):
            return found[0]
    raise InputError(
        f"{file} has no column {quote(key)} with the ids. Rename its column of ids, or give `key` "
        f"a column that both tables have. Its columns are: {format_list(list(types))}."
    )


def _vector_columns(file: Path, types: dict[str, Any]) -> list[str]:
    """Return the list column, or the numbered columns. A label among them would pass any gate."""
    lists = [name for name, kind in types.items() if _is_list(kind) and _holds_numbers(kind)]
    lists = [name for name in lists if normalise_text(name) in VECTOR_NAMES] or lists
    series: dict[str, dict[str, int]] = defaultdict(dict)
    for name, kind in types.items():
        if _is_number(kind) and (match := _NUMBERED.fullmatch(name)):
            series[match[1]][name] = int(match[2])
    found = [[name] for name in lists]
    if not (lists and normalise_text(lists[0]) in VECTOR_NAMES):
        found += [sorted(each, key=each.__getitem__) for each in series.values() if len(each) > 1]
    if len(found) != 1:
        several = f"several: {format_list([each[0] for each in found])}" if found else "neither"
        raise InputError(
            f"{file} needs one column of lists, named `embedding`, or else one series of numbered "
            f"columns, such as f0, f1, f2. It has {several}."
        )
    others = [name for name, kind in types.items() if _is_number(kind) and name not in found[0]]
    if others and len(found[0]) > 1:
        logger.info("These columns of %s are not dimensions: %s.", file, format_list(others))
    return found[0]


def _bags(file: Path, columns: list[str], positions: Sequence[int]) -> Iterator[Array]:
    wanted, start = np.asarray(positions), 0
    with reading(file, "Parquet"), pq.ParquetFile(file, buffer_size=1 << 20) as parquet:
        for batch in parquet.iter_batches(_batch_rows(parquet.metadata), columns=columns):
            first, last = np.searchsorted(wanted, [start, start + len(batch)])
            rows = wanted[first:last] - start
            start += len(batch)
            if len(columns) == 1:
                yield from (_nested(batch.column(0).slice(row, 1)) for row in rows)
            elif len(rows):
                values = [batch.column(name).to_numpy(zero_copy_only=False) for name in columns]
                yield from np.stack(values, axis=1)[rows]


def _batch_rows(about: Any) -> int:
    """Return how many rows to read at once, which is few if each holds a large bag."""
    groups = map(about.row_group, range(about.num_row_groups))
    values = sum(g.column(place).num_values for g in groups for place in range(g.num_columns))
    return max(1, int(_VALUES_PER_BATCH * about.num_rows // max(values, 1)))


def _nested(cell: Any) -> Array:
    """Return the list, the list of lists or the tensor in an Arrow array of one cell."""
    if isinstance(cell, pa.FixedShapeTensorArray) and not cell.null_count:
        return np.asarray(cell.to_numpy_ndarray()[0])
    values, shape = getattr(cell, "storage", cell), []
    while _is_list(values.type):
        if values.null_count or not len(values):
            return np.empty(0)
        lengths = {len(values[0])} if len(values) == 1 else set(map(len, values))
        if len(lengths) > 1:
            raise BadBagError("are vectors of different lengths")
        shape.append(lengths.pop())
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)
