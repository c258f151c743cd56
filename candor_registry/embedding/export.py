"""Write each case's vector, with its key, as a Parquet file that reads back as a candidate."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from candor_registry.data.case_keys import case_keys, key_column
from candor_registry.data.dataset import Dataset
from candor_registry.data.tables.table import normalise_text
from candor_registry.errors import InputError
from candor_registry.gate.schema.subgroups import DATA_SET

_VECTORS = "embedding"
_ABOUT = b"candor"
_VALUES_PER_GROUP = 1 << 24


def key_columns(dataset: Dataset, otherwise: str | None) -> dict[str, list[str]]:
    """Return the columns that name the cases: their key, after their test set if there are sets."""
    parts = dataset.test_sets or {"": dataset}
    columns = [key_column(part, otherwise) for part in parts.values()]
    if None in columns:
        raise InputError(
            "No column names the cases, so their vectors would have no key. Name one with --case."
        )
    name = str(columns[0])
    if len(set(columns)) > 1 or normalise_text(name) in (_VECTORS, DATA_SET):
        name = "id"
    keys = [key for cells in map(case_keys, parts.values(), columns) for key in cells]
    sets = [each for each, part in dataset.test_sets.items() for _ in range(len(part))]
    return {DATA_SET: sets, name: keys} if sets else {name: keys}


def write_vectors(
    file: Path, keys: Mapping[str, list[str]], vectors: NDArray[Any], about: Mapping[str, object]
) -> None:
    """Write the file whole or not at all. ``about`` goes into its metadata."""
    width = vectors.shape[1]
    values = pa.FixedSizeListArray.from_arrays(np.ravel(vectors), width)
    metadata = {_ABOUT: json.dumps({"schema": 1, **about})}
    table = pa.table({**keys, _VECTORS: values}, metadata=metadata)
    partial = file.resolve().with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as opened:
            rows = max(1, _VALUES_PER_GROUP // width)
            pq.write_table(table, opened, row_group_size=rows, use_dictionary=False)
        partial.replace(file.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        partial.unlink(missing_ok=True)


def was_exported(file: Path) -> bool:
    """Return whether `write_vectors` wrote this file."""
    try:
        with file.open("rb") as opened:
            return _ABOUT in (pq.read_schema(opened).metadata or {})
    except (OSError, pa.ArrowException):
        return False
