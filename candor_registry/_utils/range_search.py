"""Find the pairs of points within a small distance of each other, without comparing all pairs.

It is an inverted-file search. k-means divides the points into cells, and each point is compared
with the members of its nearest few. A whole cell is compared in one product, which is several
times as fast as faiss's own index, since that scans for one query at a time.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from candor_registry._utils import faiss_search
from candor_registry._utils.faiss_search import Points
from candor_registry._utils.machine import usable_cores

Places = NDArray[np.intp]

PROBES = 8
"""The cells that each point looks in. A pair is found if either looks in the other's."""
_CELLS_PER_ROOT = 2
_TRAINING_PER_CELL, _ITERATIONS = 24, 3
_BLOCK_ENTRIES = 1 << 18


class Pairs(NamedTuple):
    """Pairs of points, each with its squared distance. A pair may come in both orders."""

    firsts: Places
    seconds: Places
    distances: NDArray[np.float32]


def _centres(points: Points) -> Points:
    """Return k-means centres of a sample of the points."""
    count, rng = int(_CELLS_PER_ROOT * math.sqrt(len(points))), np.random.default_rng(0)
    sample = points[rng.permutation(len(points))[: count * _TRAINING_PER_CELL]]
    centres = sample[:count]
    for _ in range(_ITERATIONS):
        cells = _members(faiss_search.nearest(sample, centres, 1)[1], len(centres))
        centres = np.stack([sample[cell].mean(axis=0) for cell in cells if len(cell)])
    return centres


def _members(cells: NDArray[Any], count: int) -> list[Places]:
    """Return for each cell the rows of ``cells`` that name it."""
    flat = cells.ravel().astype(np.min_scalar_type(count))  # short integers sort in linear time
    rows = np.argsort(flat, kind="stable") // cells.shape[1]
    return np.split(rows, np.cumsum(np.bincount(flat, minlength=count))[:-1])


def pairs_within(points: Points, groups: Places, reach: float, most: int) -> Pairs:
    """Return pairs from different ``groups`` whose squared distance is under ``reach``.

    A point gets at most ``most`` from each cell, so a tight cluster cannot fill the memory.
    """
    centres = _centres(points)
    cells = faiss_search.nearest(points, centres, PROBES)[1]
    norms = np.einsum("ij,ij->i", points, points)

    def in_cell(visitors: Places, members: Places) -> Iterator[Pairs]:
        bank, size = -2 * points[members].T, _BLOCK_ENTRIES // (len(members) + 1) + 1
        for queries in np.split(visitors, range(size, len(visitors), size)):
            distances = points[queries] @ bank  # less the queries' own norms, until the end
            distances += norms[members]
            is_near = distances < (reach - norms[queries])[:, None]
            rows, columns = np.divmod(np.flatnonzero(is_near), len(members) or 1)
            kept = np.flatnonzero(groups[queries[rows]] != groups[members[columns]])
            kept = kept[np.arange(len(kept)) - np.searchsorted(rows[kept], rows[kept]) < most]
            rows, columns = rows[kept], columns[kept]
            firsts = queries[rows]
            yield Pairs(firsts, members[columns], distances[rows, columns] + norms[firsts])

    visitors, members = (_members(each, len(centres)) for each in (cells, cells[:, :1]))
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(usable_cores()) as pool:
        by_cell = pool.map(list[Pairs], map(in_cell, visitors, members))
        found = chain.from_iterable(by_cell)
        return Pairs(*map(np.concatenate, zip(*found, strict=True)))
