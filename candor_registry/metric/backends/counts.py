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
"""So is a query whose close calls hold more than `MAX_CLOSE`, plus this many for each finding."""
NEGLIGIBLE_EXPONENT = 30
"""Once nearer * small / large passes this, the small side wins with a chance under exp(-30)."""


@dataclass(frozen=True)
class NeighbourCounts:
    queries: Integers
    nearer: Integers
    """Per finding and query, the images that are surely nearer than the small side's nearest."""
    close: Integers
    """Rows of (finding, place in ``queries``, image) that float32 cannot put in order."""
    unresolved: NDArray[np.bool_]
    """Per query. Its other figures are to be ignored."""


Float32Pass = Callable[[DistanceSpace, LabelBanks, Callable[[NeighbourCounts], None]], None]
"""Hands over a tally for every image of the site, from any thread."""


def settle(space: DistanceSpace, sides: LabelBanks, tally: NeighbourCounts) -> Floats:
    """The queries' discordance, shape (findings, queries)."""
    findings, places, images = tally.close.T
    queries, shape = tally.queries[places], tally.nearer.shape
    distances = space.between(queries, images)
    is_small = sides.labels[findings, images] == sides.small_label[findings, queries]
    cells = np.ravel_multi_index((findings, places), shape)
    nearest = np.full(tally.nearer.size, np.inf)
    np.minimum.at(nearest, cells[is_small], distances[is_small])
    margin, tolerance = distances - nearest[cells], space.tolerance(queries, nearest[cells])
    nearer, tied = (
        np.bincount(cells[chosen & ~is_small], minlength=tally.nearer.size).reshape(shape)
        for chosen in (margin < -tolerance, np.abs(margin) <= tolerance)
    )
    return sides.discordance(tally.queries, tally.nearer + nearer, tied)
