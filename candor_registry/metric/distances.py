"""Squared distances between L2-normalised embeddings, each with a bound on its rounding error.

The bounds are what make ties exact: two distances tie when rounding cannot tell them apart.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.inputs import Floats, Integers

# Rounding in a product, in units of eps times the squared norms involved.
_FLOAT32_ERROR = 16 * float(np.finfo(np.float32).eps)
_FLOAT64_ERROR = 64 * float(np.finfo(np.float64).eps)
# How far normalising can move a point, so that v and 3 * v are the same direction.
_NORMALISING_ERROR = 16 * float(np.finfo(np.float64).eps)
# Squared distances under this share of the query's squared norm have lost most of their digits.
_UNRESOLVED = 1e-6
_CHUNK_ENTRIES = 1 << 17


def rounding(norm: Any, distance: Any, error: float) -> Any:
    """Return how far a product with this relative ``error`` can move a squared distance.

    ``norm`` is the query's squared norm. It is plain arithmetic, for numpy, numba and torch alike.
    """
    root = abs(distance) ** 0.5
    # An image at that distance lies at most this far from the centre.
    scale = norm + (norm**0.5 + root) ** 2
    return error * scale + _NORMALISING_ERROR * (2 * root + _NORMALISING_ERROR)


def _squared_norms(points: NDArray[Any]) -> NDArray[Any]:
    return np.einsum("ij,ij->i", points, points)  # type: ignore[no-any-return]


def unit_vectors(vectors: NDArray[Any]) -> Floats:
    """L2-normalise the rows in float64. Their squared distance is twice the cosine distance."""
    points = np.array(vectors, np.float64, order="C")
    if vectors.itemsize > 4:  # so that squaring neither overflows nor underflows
        points /= np.maximum(points.max(axis=1), -points.min(axis=1))[:, None]
    points *= (1 / np.sqrt(_squared_norms(points)))[:, None]
    return points


def _refined_distances(queries: Floats, bank: Floats, bank_norms: Floats) -> Floats:
    """Return squared distances, worked out again around a nearer origin in each tight cluster."""
    distances: Floats = (-2 * queries) @ bank.T
    distances += bank_norms
    distances += _squared_norms(queries)[:, None]
    np.maximum(distances, 0, out=distances)
    resolution = _UNRESOLVED * _squared_norms(queries)
    unresolved = distances < resolution[:, None]
    pending = np.flatnonzero(unresolved.any(axis=1))
    while len(pending):
        origin = queries[pending[0]]
        nearby = _squared_norms(queries[pending] - origin) <= resolution[pending[0]]
        rows, pending = pending[nearby], pending[~nearby]
        columns = np.flatnonzero(unresolved[rows].any(axis=0))
        cluster = bank[columns]
        cluster -= origin
        distances[np.ix_(rows, columns)] = _refined_distances(
            queries[rows] - origin, cluster, _squared_norms(cluster)
        )
    return distances


class DistanceSpace:
    """One site's embeddings, normalised and centred in float64.

    Large sites are held in float32 alone, and the few float64 points needed are worked out again.
    """

    def __init__(self, embeddings: NDArray[Any], rows: Integers) -> None:
        self._embeddings = embeddings
        self._rows = rows
        width = embeddings.shape[1]
        self._chunk = max(1, _CHUNK_ENTRIES // width)
        # Longer sums round more.
        self.float32_error: float = _FLOAT32_ERROR * max(1, width / 384) ** 0.5
        parts = list(self._chunks(len(rows)))
        self._centre = sum(self._unit(part).sum(axis=0) for part in parts) / len(rows)
        self.points32 = np.empty((len(rows), width), np.float32)
        self.norms = np.empty(len(rows))
        for part in parts:
            self.points32[part] = points = self._unit(part) - self._centre
            self.norms[part] = _squared_norms(points)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def is_one_point(self) -> bool:
        return all((self.points32[p] == self.points32[0]).all() for p in self._chunks(len(self)))

    def _chunks(self, count: int) -> Iterator[slice]:
        return (slice(start, start + self._chunk) for start in range(0, count, self._chunk))

    def _unit(self, images: Integers | slice) -> Floats:
        return unit_vectors(self._embeddings[self._rows[images]])

    @cached_property
    def _points(self) -> Floats:
        points = np.empty(self.points32.shape)
        for part in self._chunks(len(self)):
            points[part] = self._unit(part) - self._centre
        return points

    def distances(self, queries: Integers) -> Floats:
        """Return the squared distances from ``queries`` to every image, in float64."""
        return _refined_distances(self._points[queries], self._points, self.norms)

    def between(self, queries: Integers, images: Integers) -> Floats:
        """Return the squared distance from each query to the image at the same position."""
        distances = np.empty(len(queries))
        for part in self._chunks(len(queries)):
            distances[part] = _squared_norms(self._unit(queries[part]) - self._unit(images[part]))
        return distances

    def tolerance(self, queries: Integers, distance: Floats) -> Floats:
        """Return how far float64 can move a squared distance of this size from each query."""
        norm = self.norms[queries]
        refined = _FLOAT64_ERROR * 2 * distance / _UNRESOLVED + rounding(norm, distance, 0)
        tolerance: Floats = np.minimum(rounding(norm, distance, _FLOAT64_ERROR), refined)
        return tolerance
