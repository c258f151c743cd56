"""Each image's discordance, for all findings in one blocked pass over each site."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.banks import small_side_wins
from candor_registry.metric.distances import Space
from candor_registry.metric.inputs import Floats, Integers

MIN_SITE_PATIENTS = 3
BLOCK_ENTRIES = 1 << 22


def counted_sites(labels: Floats, patients: Integers, sites: Integers) -> NDArray[np.bool_]:
    """Per site, whether it has enough patients of both labels."""
    patient_count, site_count = int(patients.max()) + 1, int(sites.max()) + 1
    enough = np.ones(site_count, dtype=np.bool_)
    for label in (0, 1):
        has_label = labels == label
        visits = np.unique(sites[has_label] * patient_count + patients[has_label])
        enough &= np.bincount(visits // patient_count, minlength=site_count) >= MIN_SITE_PATIENTS
    return enough


def discordances(
    embeddings: NDArray[Any], labels: Floats, patients: Integers, sites: Integers
) -> Floats:
    """``labels`` and the result have shape (findings, images); NaN takes no part."""
    result = np.full(labels.shape, np.nan)
    counted = np.array([counted_sites(finding, patients, sites) for finding in labels])
    for site, rows in enumerate(_rows_by_site(sites)):
        findings = np.flatnonzero(counted[:, site])
        if len(findings):
            rows = rows[~np.isnan(labels[np.ix_(findings, rows)]).all(axis=0)]
            cells = np.ix_(findings, rows)
            result[cells] = _Site(embeddings[rows], labels[cells], patients[rows]).discordances()
    return result


def _rows_by_site(sites: Integers) -> list[Integers]:
    return np.split(np.argsort(sites, kind="stable"), np.cumsum(np.bincount(sites))[:-1])


class _Sides:
    """One finding's negative (0) and positive (1) images in one site."""

    def __init__(self, labels: Floats, patients: Integers) -> None:
        self.labels = labels
        self.images = [np.flatnonzero(labels == label) for label in (0, 1)]
        # Per query, the images of each label that remain without its own patient's.
        self.sizes = [
            len(side) - np.bincount(patients[side], minlength=len(patients))[patients]
            for side in self.images
        ]
        self.small_label = np.where(np.isnan(labels), -1, self.sizes[1] <= self.sizes[0])
        self._bits = [np.packbits(labels == label) for label in (0, 1)]

    def count(self, chosen: NDArray[np.bool_], label: int) -> Integers:
        """Per row, the chosen images with this label. Bits count much faster than booleans."""
        bits = np.packbits(chosen, axis=1) & self._bits[label]
        counts: Integers = np.bitwise_count(bits).sum(axis=1, dtype=np.intp)
        return counts


class _Site:
    def __init__(self, embeddings: NDArray[Any], labels: Floats, patients: Integers) -> None:
        self._space = Space(embeddings)
        self._patients = np.unique(patients, return_inverse=True)[1]
        self._findings = [_Sides(finding, self._patients) for finding in labels]

    def discordances(self) -> Floats:
        count = len(self._patients)
        result = np.full((len(self._findings), count), np.nan)
        close_call = np.zeros(count, dtype=np.bool_)
        for queries in self._blocks(np.arange(count)):
            result[:, queries], close_call[queries] = self._score_block(queries, precise=False)
        # What float32 sees as a tie may not be one, so float64 decides those queries.
        for queries in self._blocks(np.flatnonzero(close_call)):
            result[:, queries], _ = self._score_block(queries, precise=True)
        return result

    def _blocks(self, queries: Integers) -> Iterator[Integers]:
        size = max(1, BLOCK_ENTRIES // len(self._patients))
        return (queries[start : start + size] for start in range(0, len(queries), size))

    def _score_block(self, queries: Integers, *, precise: bool) -> tuple[Floats, NDArray[np.bool_]]:
        """The queries' discordance per finding, and which queries met a tie."""
        distances = self._space.distances(queries, precise=precise)
        distances[self._patients[queries, None] == self._patients] = np.inf
        result = np.full((len(self._findings), len(queries)), np.nan)
        met_tie = np.zeros(len(queries), dtype=np.bool_)
        for finding, sides in enumerate(self._findings):
            for small, large in ((1, 0), (0, 1)):
                rows = np.flatnonzero(sides.small_label[queries] == small)
                if not len(rows):
                    continue
                asked = queries[rows]
                block = distances if len(rows) == len(queries) else distances[rows]
                nearest = block.take(sides.images[small], axis=1).min(axis=1).astype(np.float64)
                tolerance = self._space.tolerance(asked, nearest, precise=precise)
                low, high = (
                    (nearest + sign * tolerance).astype(block.dtype)[:, None] for sign in (-1, 1)
                )
                nearer = sides.count(block < low, large)
                tied = sides.count(block <= high, large) - nearer
                wins = small_side_wins(
                    nearer, tied, sides.sizes[large][asked], sides.sizes[small][asked]
                )
                result[finding, rows] = np.where(sides.labels[asked] == small, 1 - wins, wins)
                met_tie[rows] |= tied > 0
        return result, met_tie
