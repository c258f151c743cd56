"""Find images of different patients whose embeddings are so close that they may be copies."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils import faiss_search
from candor_registry._utils.range_search import pairs_within
from candor_registry.data.dataset import Dataset
from candor_registry.errors import format_list, pluralise
from candor_registry.metric.distances import unit_vectors
from candor_registry.metric.inputs import Integers
from candor_registry.notices import Notice

_NEAR = 0.2
"""Of the usual cosine distance to a neighbour. Encoders differ too much for a fixed distance."""
EXACT_UP_TO = 10_000
"""Beyond this, the search is by cells and on fewer dimensions, and can miss a pair."""
_NEIGHBOURS = 10  # with the image itself
_SAMPLE = 256
_DIMENSIONS = 128
_CHUNK = 512


def _points(vectors: NDArray[Any]) -> faiss_search.Points:
    """Return unit vectors to search, whose squared distances go with the cosine distances."""
    width, projection = vectors.shape[1], None
    if len(vectors) > EXACT_UP_TO and width > _DIMENSIONS:
        projection = np.random.default_rng(0).standard_normal((width, _DIMENSIONS), np.float32)
    points = np.empty((len(vectors), width if projection is None else _DIMENSIONS), np.float32)
    # Centred, or float32 would lose the small distances between alike vectors.
    centre = unit_vectors(vectors[:: len(vectors) // _SAMPLE + 1]).mean(axis=0)
    for start in range(0, len(vectors), _CHUNK):
        part = (unit_vectors(vectors[start : start + _CHUNK]) - centre).astype(np.float32)
        points[start : start + _CHUNK] = part if projection is None else part @ projection
    return points


def _usual_by_size(
    distances: NDArray[Any], sampled_sizes: Integers, sizes: Integers
) -> NDArray[Any]:
    """Return for each size the median of the sample's distances among cases at least as large."""
    order = np.argsort(-sampled_sizes)
    medians = pd.Series(distances[order]).expanding().median().to_numpy()
    floors = np.minimum(sizes, sampled_sizes[order[:_NEIGHBOURS][-1]])
    return np.asarray(medians[np.searchsorted(-sampled_sizes[order], -floors, side="right") - 1])


def near_copies(
    vectors: NDArray[Any], patients: Integers, bag_sizes: Integers | None = None
) -> Integers:
    """Return the near copies' index pairs, nearest first. No vector may be zero or not finite."""
    points, is_exact = _points(vectors), len(vectors) <= EXACT_UP_TO
    sample = np.arange(len(points))
    if not is_exact:
        sample = np.random.default_rng(0).permutation(sample)[:_SAMPLE]
    distances, found = faiss_search.nearest(points[sample], points, _NEIGHBOURS)
    usual = float(np.median(distances[:, -1]))
    if usual < 1e-12:  # a collapsed encoder, to which everything is a copy
        return np.empty((0, 2), dtype=np.intp)
    reach = np.full(len(points), _NEAR * usual)
    if bag_sizes is not None and np.ptp(bag_sizes):
        # Pooling evens out noise, so large bags lie closer to each other than small ones do.
        by_size = _usual_by_size(distances[:, -1], bag_sizes[sample], bag_sizes)
        reach = np.minimum(reach, _NEAR * by_size)
    if is_exact:
        firsts, seconds, apart = sample.repeat(found.shape[1]), found.ravel(), distances.ravel()
    else:
        firsts, seconds, apart = pairs_within(points, patients, _NEAR * usual, _NEIGHBOURS - 1)
    near = apart < np.maximum(reach[firsts], reach[seconds])
    near &= patients[firsts] != patients[seconds]
    pairs = np.sort(np.column_stack([firsts[near], seconds[near]]), axis=1)
    distinct, places = np.unique(pairs, axis=0, return_index=True)
    ordered: Integers = distinct[np.argsort(apart[near][places], kind="stable")]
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
