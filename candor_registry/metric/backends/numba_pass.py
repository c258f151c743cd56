"""The CPU's float32 pass: one blocked product for all findings, with the counting behind it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from candor_registry._utils.machine import usable_cores
from candor_registry.metric.backends.counts import NeighbourCounts
from candor_registry.metric.backends.numba_kernel import GROUP, Site, count_block
from candor_registry.metric.distances import DistanceSpace
from candor_registry.metric.label_banks import UNKNOWN, LabelBanks

BLOCK_BYTES = 400 << 20
# Fewer rows slow the product down, and more gain nothing.
_FEWEST_ROWS, _MOST_ROWS = 64, 1024


def numba_pass(
    space: DistanceSpace, sides: LabelBanks, finish: Callable[[NeighbourCounts], None]
) -> None:
    points, site, size = space.points32, _site(space, sides), len(space)
    height = min(size, _MOST_ROWS, max(_FEWEST_ROWS, BLOCK_BYTES // (4 * size)))
    block = np.empty((height, size), np.float32)

    def multiply(queries: NDArray[np.float32], columns: slice) -> None:
        np.matmul(queries, points[columns].T, out=block[: len(queries), columns])

    def count(first: int, rows: slice) -> None:
        queries = np.arange(first + rows.start, first + rows.stop)
        finish(NeighbourCounts(queries, *count_block(block[rows], int(queries[0]), site)))

    # One pool does both steps. BLAS's own threads would spin on the cores during the counting.
    blas = ThreadpoolController().select(user_api="blas")
    threads = min([usable_cores(), *(each["num_threads"] for each in blas.info())])
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for first in range(0, size, height):
            queries = -2 * points[first : first + height]
            list(pool.map(partial(multiply, queries), _shares(size, threads)))
            list(pool.map(partial(count, first), _shares(len(queries), threads)))


def _shares(total: int, count: int) -> list[slice]:
    edges = sorted({total * share // count for share in range(count + 1)})
    return [slice(*pair) for pair in pairwise(edges)]


def _site(space: DistanceSpace, sides: LabelBanks) -> Site:
    by_side = [np.flatnonzero(labels == label) for labels in sides.labels for label in (0, 1)]
    known = np.zeros((-(-len(sides.labels) // GROUP), len(space)), np.uint32)
    for finding, labels in enumerate(sides.labels):
        known[finding // GROUP] |= (labels != UNKNOWN).astype(np.uint32) << (finding % GROUP)
    return Site(
        norms=space.norms.astype(np.float32),
        error=space.float32_error,
        patients=sides.patients,
        by_patient=np.argsort(sides.patients).astype(np.uint32),
        patient_starts=np.cumsum([0, *np.bincount(sides.patients)]),
        by_side=np.concatenate(by_side).astype(np.uint32),
        side_starts=np.cumsum([0, *map(len, by_side)]),
        known=known,
        small_label=sides.small_label,
        small_size=sides.small_size,
        large_size=sides.large_size,
    )
