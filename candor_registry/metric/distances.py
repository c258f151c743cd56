"""Squared distances between L2-normalised embeddings, each with a bound on its rounding error.

The bounds are what make ties exact: two distances tie when rounding cannot tell them apart.
"""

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


def _squared_norms(points: NDArray[Any]) -> NDArray[Any]:
    return np.einsum("ij,ij->i", points, points)  # type: ignore[no-any-return]


def _product_distances(
    queries: NDArray[Any], bank: NDArray[Any], bank_norms: NDArray[Any]
) -> NDArray[Any]:
    distances: NDArray[Any] = (-2 * queries) @ bank.T
    distances += bank_norms
    distances += _squared_norms(queries)[:, None]
    np.maximum(distances, 0, out=distances)
    return distances


def _refined_distances(queries: Floats, bank: Floats) -> Floats:
    """Float64 distances, worked out again around a nearer origin inside each tight cluster."""
    distances = _product_distances(queries, bank, _squared_norms(bank))
    resolution = _UNRESOLVED * _squared_norms(queries)
    unresolved = distances < resolution[:, None]
    pending = np.flatnonzero(unresolved.any(axis=1))
    while len(pending):
        origin = queries[pending[0]]
        nearby = _squared_norms(queries[pending] - origin) <= resolution[pending[0]]
        rows, pending = pending[nearby], pending[~nearby]
        columns = np.flatnonzero(unresolved[rows].any(axis=0))
        distances[np.ix_(rows, columns)] = _refined_distances(
            queries[rows] - origin, bank[columns] - origin
        )
    return distances


class Space:
    """One site's embeddings, normalised and centred in float64."""

    def __init__(self, embeddings: NDArray[Any]) -> None:
        points = embeddings.astype(np.float64)
        # Scaled first, so that squaring neither overflows nor underflows.
        points /= np.maximum(points.max(axis=1), -points.min(axis=1))[:, None]
        points /= np.sqrt(_squared_norms(points))[:, None]
        points -= points.mean(axis=0)
        self._points = points
        self._norms = _squared_norms(points)
        self._points32 = points.astype(np.float32)
        self._norms32 = self._norms.astype(np.float32)

    def distances(self, queries: Integers, *, precise: bool) -> NDArray[Any]:
        """Squared distances from ``queries`` to every image: float64 if precise, else float32."""
        if precise:
            return _refined_distances(self._points[queries], self._points)
        return _product_distances(self._points32[queries], self._points32, self._norms32)

    def tolerance(self, queries: Integers, distance: Floats, *, precise: bool) -> Floats:
        """How far rounding can move a squared distance of this size from each query."""
        norm = self._norms[queries]
        # An image at that distance lies at most this far from the centre.
        scale = norm + (np.sqrt(norm) + np.sqrt(distance)) ** 2
        if precise:
            product_error = _FLOAT64_ERROR * np.minimum(scale, 2 * distance / _UNRESOLVED)
        else:
            product_error = _FLOAT32_ERROR * scale
        tolerance: Floats = product_error + _NORMALISING_ERROR * (
            2 * np.sqrt(distance) + _NORMALISING_ERROR
        )
        return tolerance
