"""Embeddings that the user computed, in a .npy file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.dataset import Dataset
from candor_registry.errors import InputError, first_line


def read_embeddings(file: Path, dataset: Dataset) -> NDArray[Any]:
    """The file has a vector for each row of the label file. Those of the scored rows come back."""
    rows = len(dataset.file_rows)
    if (np.diff(dataset.rows) == 0).any():
        raise InputError(
            f"{file} has one vector for each row of {dataset.file}, but data.join gives some rows "
            "several images. Make the table of images data.labels, and join the labels to it."
        )
    try:
        vectors = np.load(file, mmap_mode="r", allow_pickle=False)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}.") from error
    except Exception as error:  # a damaged header fails in many ways
        raise InputError(
            f"{file} is not a .npy file of numbers ({first_line(error)}). Write it with numpy.save."
        ) from error
    if not isinstance(vectors, np.ndarray) or vectors.ndim != 2 or len(vectors) != rows:
        dropped = ", even those that are left out or merged" if len(dataset) < rows else ""
        raise InputError(
            f"{file} has shape {getattr(vectors, 'shape', 'of an archive')}, but needs one vector "
            f"for each of the label file's {rows:,} rows, in their order{dropped}."
        )
    if len(dataset) == rows:
        return vectors
    scored: NDArray[Any] = vectors[np.searchsorted(dataset.file_rows, dataset.rows)]
    return scored
