"""What a float32 pass finds, and how float64 settles the calls that were too close for it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.distances import DistanceSpace
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.label_banks import LabelBanks

MAX_CLOSE = 64
"""With more images than this in one close call, the query is left to float64 as a whole."""
CLOSE_PER_CELL = 4
"""The same holds if all its close calls exceed `MAX_CLOSE` plus this many for each finding."""
NEGLIGIBLE_EXPONENT = 30
"""Once nearer * small / large passes this, the small side wins with a chance under exp(-30)."""


@dataclass(frozen=True)
class NeighbourCounts:
    """What a float32 pass found for one block of queries."""

    queries: Integers
    nearer: Integers
    """Per finding and query, the images that are surely nearer than the small side's nearest."""
    close: Integers
    """Rows of (finding, place in ``queries``, image) that float32 cannot put in order."""
    unresolved: NDArray[np.bool_]
    """Per query, whether float64 must count it anew. Its other figures are then to be ignored."""


OnCounts = Callable[[NeighbourCounts], None]
Float32Pass = Callable[[DistanceSpace, LabelBanks, OnCounts], None]
"""Counts every query of a site in float32, and hands each block to a callback, from any thread."""


def resolve_close_calls(space: DistanceSpace, banks: LabelBanks, counts: NeighbourCounts) -> Floats:
    """Order the close calls in float64, and return the discordance, shape (findings, queries)."""
    findings, places, images = counts.close.T
    queries, shape = counts.queries[places], counts.nearer.shape
    distances = space.between(queries, images)
    is_small = banks.labels[findings, images] == banks.small_label[findings, queries]
    cells = np.ravel_multi_index((findings, places), shape)
    nearest = np.full(counts.nearer.size, np.inf)
    np.minimum.at(nearest, cells[is_small], distances[is_small])
    margin, tolerance = distances - nearest[cells], space.tolerance(queries, nearest[cells])
    nearer, tied = (
        np.bincount(cells[chosen & ~is_small], minlength=counts.nearer.size).reshape(shape)
        for chosen in (margin < -tolerance, np.abs(margin) <= tolerance)
    )
    return banks.discordance(counts.queries, counts.nearer + nearer, tied)
