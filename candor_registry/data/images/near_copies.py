"""Find images of different patients whose embeddings are so close that they may be copies."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils import faiss_search
from candor_registry.data.dataset import Dataset
from candor_registry.errors import format_list, pluralise
from candor_registry.metric.distances import unit_vectors
from candor_registry.metric.inputs import Integers
from candor_registry.notices import Notice

_NEAR = 0.2
"""Of the usual cosine distance to a neighbour. Encoders differ too much for a fixed distance."""
_DIMENSIONS = 128
_CHUNK = 8192


def _points(vectors: NDArray[Any]) -> faiss_search.Points:
    """Return unit vectors to search, whose squared distance is twice the cosine distance."""
    projection = None
    if len(vectors) > faiss_search.EXACT_UP_TO and vectors.shape[1] > _DIMENSIONS:
        projection = np.random.default_rng(0).standard_normal((vectors.shape[1], _DIMENSIONS))
    parts, centre = [], None
    for start in range(0, len(vectors), _CHUNK):
        part = unit_vectors(vectors[start : start + _CHUNK])
        # Centred, or float32 would lose the small distances between alike vectors.
        centre = part.mean(axis=0) if centre is None else centre
        part -= centre
        parts.append((part if projection is None else part @ projection).astype(np.float32))
    return np.ascontiguousarray(np.concatenate(parts))


def _usual_by_size(distances: NDArray[Any], sizes: Integers) -> NDArray[Any]:
    """Return for each case the median of ``distances`` among the cases at least as large."""
    order = np.argsort(-sizes)
    medians = pd.Series(distances[order]).expanding().median().to_numpy()
    floors = np.minimum(sizes, sizes[order[: faiss_search.COUNT][-1]])
    return np.asarray(medians[np.searchsorted(-sizes[order], -floors, side="right") - 1])


def near_copies(
    vectors: NDArray[Any], patients: Integers, bag_sizes: Integers | None = None
) -> Integers:
    """Return the near copies' index pairs, nearest first. No vector may be zero or not finite."""
    distances, found = faiss_search.nearest(_points(vectors))
    usual = np.median(distances[:, -1])
    if usual < 1e-12:  # a collapsed encoder, to which everything is a copy
        return np.empty((0, 2), dtype=np.intp)
    if bag_sizes is not None and np.ptp(bag_sizes):
        # Pooling evens out noise, so large bags lie closer to each other than small ones do.
        own = np.minimum(usual, _usual_by_size(distances[:, -1], bag_sizes))
        usual = np.maximum(own[:, None], own[found])
    near = (found >= 0) & (distances < _NEAR * usual) & (patients[found] != patients[:, None])
    pairs = np.sort(np.column_stack([near.nonzero()[0], found[near]]), axis=1)
    distinct, firsts = np.unique(pairs, axis=0, return_index=True)
    ordered: Integers = distinct[np.argsort(distances[near][firsts], kind="stable")]
    return ordered


def near_copy_notes(
    encoder: str, vectors: NDArray[Any], dataset: Dataset, bag_sizes: Integers | None = None
) -> list[Notice]:
    """Report an encoder's near copies by row number only, since a path can hold a patient's id."""
    pairs = near_copies(vectors, dataset.patients, bag_sizes)
    if not len(pairs):
        return []
    rows = [f"{first} and {second}" for first, second in dataset.row_names[pairs].tolist()]
    differ = [name for name, labels in dataset.labels.items() if (labels[pairs].sum(1) == 1).any()]
    conflict = f" Some have conflicting labels for {format_list(differ)}." if differ else ""
    text = (
        f"To {encoder}, {pluralise(len(pairs), 'pair')} of {dataset.unit}s from different patients "
        f"may be near copies (rows {format_list(rows, 20)}).{conflict} Copies flatter a score: "
        "remove them, or give them one patient."
    )
    return [Notice("near_copies", text, encoder, pairs=len(pairs), findings=differ)]
