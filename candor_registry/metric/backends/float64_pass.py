"""Counting in float64. It is right for any geometry, and quick enough for small sites."""

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.distances import DistanceSpace
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.label_banks import LabelBanks

BLOCK_ENTRIES = 1 << 22
_FEWEST_ROWS = 32


def float64_discordance(space: DistanceSpace, banks: LabelBanks, queries: Integers) -> Floats:
    """Return the queries' discordance, shape (findings, queries), a block at a time."""
    size = max(_FEWEST_ROWS, BLOCK_ENTRIES // len(space))
    blocks = (queries[start : start + size] for start in range(0, len(queries), size))
    return np.hstack([banks.discordance(block, *_count(space, banks, block)) for block in blocks])


def _count(space: DistanceSpace, banks: LabelBanks, queries: Integers) -> tuple[Integers, Integers]:
    distances = space.distances(queries)
    distances[banks.patients[queries, None] == banks.patients] = np.inf
    nearer, tied = np.zeros((2, len(banks.labels), len(queries)), dtype=np.intp)
    for finding, labels in enumerate(banks.labels):
        for small in (0, 1):
            rows = np.flatnonzero(banks.small_label[finding, queries] == small)
            if not len(rows):
                continue
            block = distances if len(rows) == len(queries) else distances[rows]
            nearest = block.compress(labels == small, axis=1).min(axis=1)
            tolerance = space.tolerance(queries[rows], nearest)
            large = labels == 1 - small
            below = _count_among(block < (nearest - tolerance)[:, None], large)
            nearer[finding, rows] = below
            tied[finding, rows] = (
                _count_among(block <= (nearest + tolerance)[:, None], large) - below
            )
    return nearer, tied


def _count_among(chosen: NDArray[np.bool_], columns: NDArray[np.bool_]) -> Integers:
    """Count each row's chosen entries in these columns, as bits, which beat booleans by far."""
    bits = np.packbits(chosen, axis=1) & np.packbits(columns)
    counts: Integers = np.bitwise_count(bits).sum(axis=1, dtype=np.intp)
    return counts
