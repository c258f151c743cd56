"""Turn what callers pass (arrays, lists, Series, tensors) into checked numpy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.errors import InputError, format_list

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]


def _as_array(values: Any, what: str, dtype: type | None = None) -> NDArray[Any]:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # numpy has no bfloat16
        values = values.numpy()
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(object), np.nan)
    try:
        return np.asarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from error


def _as_column(values: Any, what: str, rows: int) -> NDArray[Any]:
    # Lists go through `object`, or numpy would turn [1, "1", nan] into three strings.
    column = _as_array(values, what, object if isinstance(values, list | tuple) else None)
    if column.shape != (rows,):
        raise InputError(
            f"{what} must hold one value per embedding, shape ({rows},), but has {column.shape}."
        )
    return column


def as_embeddings(values: Any, name_row: Callable[[int], str] = "row {}".format) -> NDArray[Any]:
    """Return a matrix of finite, non-zero rows. ``name_row`` names a bad row in the error."""
    matrix = _as_array(values, "embeddings")
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"embeddings must have shape (images, dimensions), but have {matrix.shape}. "
            "Give one vector per image."
        )
    if matrix.dtype.kind == "O":
        matrix = _as_array(matrix, "embeddings", np.float64)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"embeddings must be real numbers, but have dtype {matrix.dtype}.")
    for bad, problem in (
        (~np.isfinite(matrix).all(axis=1), "holds NaN or infinity"),
        (~matrix.any(axis=1), "is all zeros, so it has no direction"),
    ):
        if bad.any():
            rows = np.flatnonzero(bad)
            others = f" So do {len(rows) - 1:,} more." if len(rows) > 1 else ""
            raise InputError(
                f"The embedding of {name_row(int(rows[0]))} {problem}.{others} "
                "Check the encoder and that image."
            )
    return matrix


def as_labels(values: Any, rows: int, what: str = "labels") -> Floats:
    """Return one label per image: 1.0, 0.0, or NaN for unknown."""
    column = _as_column(values, what, rows)
    known = ~pd.isna(column)
    valid = (column[known] == 0) | (column[known] == 1)
    if not valid.all():
        bad_rows = np.flatnonzero(known)[~valid]
        raise InputError(
            f"{what} must be 1, 0 or NaN (unknown), but row {bad_rows[0]} holds "
            f"{column[bad_rows].tolist()[0]!r}."
        )
    labels = np.full(rows, np.nan)
    labels[known] = column[known]
    return labels


def as_groups(values: Any, rows: int, what: str) -> Integers:
    """Number the patient or site ids 0, 1, 2, ... in the order of their first row."""
    try:
        codes = pd.factorize(_as_column(values, what, rows))[0]
    except TypeError as error:
        raise InputError(f"{what} must be text or numbers: {error}") from error
    if (codes < 0).any():
        raise InputError(
            f"{what} is missing in rows {format_list(np.flatnonzero(codes < 0).tolist())}. "
            "Fill it in, or leave those images out."
        )
    return codes.astype(np.intp)
