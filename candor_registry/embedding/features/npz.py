"""Read a .npz with an array for each id, or with an array of ids beside a matrix."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from candor_registry.data.tables.table import normalise_text
from candor_registry.embedding.features.base import Array, FeatureFile, reading
from candor_registry.embedding.features.parquet import ID_NAMES, VECTOR_NAMES
from candor_registry.errors import InputError, format_list, quote

_MOST_ARRAYS_BESIDE_A_MATRIX = 8


def open_npz(file: Path, key: str) -> FeatureFile:
    """Tell the two forms apart, and read the ids."""
    with reading(file, "a .npz"), file.open("rb") as raw, NpzFile(raw) as archive:
        names = list(archive.files)
        few = names if len(names) <= _MOST_ARRAYS_BESIDE_A_MATRIX else []
        arrays = {name: _loaded(file, archive, name) for name in few}
    lists = {n: a for n, a in arrays.items() if a.ndim == 1 and a.dtype.kind in "USiu"}
    tables = {n: a for n, a in arrays.items() if a.ndim > 1 and a.dtype.kind in "fiu"}
    if not (lists or any(normalise_text(name) in VECTOR_NAMES for name in tables)):
        return FeatureFile(names, partial(_arrays, file, names))
    texts = [name for name, array in lists.items() if array.dtype.kind in "US"]
    # Whole numbers may be labels or an index, so they are ids only if their name says so.
    ids = _only(arrays, [normalise_text(key)]) or list({*_only(arrays, ID_NAMES), *texts})
    matrix = _only(tables, VECTOR_NAMES) or list(tables)
    if len(ids) != 1 or len(matrix) != 1 or arrays[ids[0]].shape != tables[matrix[0]].shape[:1]:
        shapes = format_list([f"{name} {array.shape}" for name, array in arrays.items()])
        raise InputError(
            f"{file} needs an array of ids, named {quote(key)} or `ids`, and a matrix named "
            f"`embeddings` with a row for each id. It has: {shapes}."
        )
    rows = partial(map, tables[matrix[0]].__getitem__)
    return FeatureFile(list(arrays[ids[0]]), rows, id_name=ids[0])


def _only(arrays: dict[str, Array], names: Sequence[str]) -> list[str]:
    return [name for name in arrays if normalise_text(name) in names]


def _loaded(file: Path, archive: Any, name: str) -> Array:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{file} holds Python objects, and loading those could run code. Save ids as "
            "`numpy.array(ids, dtype=str)`, and vectors as arrays of numbers."
        ) from error


def _arrays(file: Path, names: Sequence[str], positions: Sequence[int]) -> Iterator[Array]:
    with reading(file, "a .npz"), file.open("rb") as raw, NpzFile(raw) as archive:
        for position in positions:
            yield _loaded(file, archive, names[position])
