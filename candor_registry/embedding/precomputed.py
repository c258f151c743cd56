"""Embeddings in a .npy file, which has no ids and is matched to the rows by position."""

from pathlib import Path

import numpy as np

from candor_registry.data.dataset import Dataset
from candor_registry.embedding.aggregation import CaseEmbeddings, pool_rows
from candor_registry.embedding.features.keys import parts_of
from candor_registry.encoders.settings import Aggregate
from candor_registry.errors import InputError, first_line
from candor_registry.notices import Notice

BY_POSITION = Notice(
    "precomputed",
    "They were matched to the rows by position, so a table in another order gives another verdict.",
)


def read_embeddings(file: Path, dataset: Dataset, how: Aggregate = "mean") -> CaseEmbeddings:
    """Pool the scored rows' vectors by case. The file has one for each row of the label file."""
    if len(parts_of(dataset)) > 1:
        raise InputError(
            f"{file} has no ids, so it cannot be matched to several test sets. Save the vectors "
            "with their ids, as Parquet or as a .npz."
        )
    (dataset,) = parts_of(dataset).values()
    rows, scored = len(dataset.file_rows), dataset.table.rows
    if (np.diff(scored[~dataset.repeats_image]) == 0).any():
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
    return pool_rows(vectors, np.searchsorted(dataset.file_rows, scored), dataset, how)
