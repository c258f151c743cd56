"""The CPU's float32 pass: one blocked product for all findings, with the counting behind it."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from candor_registry._utils.machine import usable_cores
from candor_registry.metric.backends.counts import NeighbourCounts, OnCounts
from candor_registry.metric.backends.numba_kernel import GROUP, Site, count_block
from candor_registry.metric.distances import DistanceSpace
from candor_registry.metric.label_banks import UNKNOWN, LabelBanks

BLOCK_BYTES = 400 << 20
# Fewer rows slow the product down, and more gain nothing.
_FEWEST_ROWS, _MOST_ROWS = 64, 1024


def numba_pass(space: DistanceSpace, banks: LabelBanks, finish: OnCounts) -> None:
    """Count every query of a site on the CPU's cores. It is a `Float32Pass`."""
    points, site, size = space.points32, _site(space, banks), len(space)
    height = min(size, _MOST_ROWS, max(_FEWEST_ROWS, BLOCK_BYTES // (4 * size)))
    block = np.empty((height, size), np.float32)

    def multiply(queries: NDArray[np.float32], columns: slice) -> None:
        np.matmul(queries, points[columns].T, out=block[: len(queries), columns])

    def count(first: int, rows: slice) -> None:
        queries = np.arange(first + rows.start, first + rows.stop)
        finish(NeighbourCounts(queries, *count_block(block[rows], int(queries[0]), site)))

    # One pool does both steps. BLAS's own threads would spin on the cores during the counting.
    blas = _blas()
    threads = min([usable_cores(), *(each["num_threads"] for each in blas.info())])
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for first in range(0, size, height):
            queries = -2 * points[first : first + height]
            list(pool.map(partial(multiply, queries), _even_slices(size, threads)))
            list(pool.map(partial(count, first), _even_slices(len(queries), threads)))


@cache
def _blas() -> ThreadpoolController:
    """Find numpy's BLAS once: the search takes as long as scoring a site of 500 images."""
    return ThreadpoolController().select(user_api="blas")


def _even_slices(total: int, count: int) -> list[slice]:
    edges = sorted({total * share // count for share in range(count + 1)})
    return [slice(*pair) for pair in pairwise(edges)]


def _site(space: DistanceSpace, banks: LabelBanks) -> Site:
    by_label = [np.flatnonzero(labels == label) for labels in banks.labels for label in (0, 1)]
    known = np.zeros((-(-len(banks.labels) // GROUP), len(space)), np.uint32)
    for finding, labels in enumerate(banks.labels):
        known[finding // GROUP] |= (labels != UNKNOWN).astype(np.uint32) << (finding % GROUP)
    return Site(
        norms=space.norms.astype(np.float32),
        error=space.float32_error,
        patients=banks.patients,
        by_patient=np.argsort(banks.patients).astype(np.uint32),
        patient_starts=np.cumsum([0, *np.bincount(banks.patients)]),
        by_label=np.concatenate(by_label).astype(np.uint32),
        label_starts=np.cumsum([0, *map(len, by_label)]),
        known=known,
        small_label=banks.small_label,
        small_size=banks.small_size,
        large_size=banks.large_size,
    )
