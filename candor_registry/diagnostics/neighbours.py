"""Each positive's nearest neighbour and nearest negative, among other patients of its site."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.diagnostics.base import Analysis, Points, ScoredFinding
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.label_banks import of_other_patients

_BLOCK_ENTRIES = 1 << 25
# A product's rounding, in units of its type's eps times the largest squared norm.
_ROUNDING = 64


@dataclass(frozen=True, eq=False)
class Neighbours:
    """One finding's nearest neighbours, by image. Only the positives' items are filled in."""

    twin: Integers
    """The nearest negative."""
    opposite: Floats
    """1 if the nearest image is a negative. Of several as near, the share that are."""
    chance: Floats
    """The negatives' share of the images that it could have been."""


@dataclass(frozen=True, kw_only=True)
class UnbalancedRate(Analysis):
    """The share of positives whose nearest image is a negative, without equal banks."""

    chance: float = math.nan


def unbalanced_rate(finding: ScoredFinding, neighbours: Neighbours) -> UnbalancedRate:
    return UnbalancedRate(
        value=finding.rate(neighbours.opposite[finding.positives]),
        chance=finding.rate(neighbours.chance[finding.positives]),
    )


def find_neighbours(points: Points, findings: Sequence[ScoredFinding]) -> list[Neighbours]:
    """Find every finding's neighbours in one pass, since they share their patients and sites."""
    count, patients, sites = len(points), findings[0].patients, findings[0].sites
    found = [Neighbours(np.full(count, -1), *np.full((2, count), np.nan)) for _ in findings]
    labels = np.array([np.where(np.isnan(f.discordance), np.nan, f.labels) for f in findings])
    for site in np.unique(sites[(labels == 1).any(axis=0)]):
        rows = np.flatnonzero(sites == site)
        _Site(points, rows, labels[:, rows], patients[rows]).fill(found)
    return found


class _Bank:
    def __init__(self, points: NDArray[Any], patients: Integers) -> None:
        self.points, self._patients = points, patients
        self._norms = np.einsum("ij,ij->i", points, points)
        self.tolerance = _ROUNDING * np.finfo(points.dtype).eps * self._norms.max()

    def distances(self, queries: Integers) -> NDArray[Any]:
        """Return squared distances, less each query's own norm, which changes no order."""
        distances: NDArray[Any] = (-2 * self.points[queries]) @ self.points.T
        distances += self._norms
        np.putmask(distances, self._patients[queries, None] == self._patients, np.inf)
        return distances


class _Site:
    def __init__(self, points: Points, rows: Integers, labels: Floats, patients: Integers) -> None:
        self._rows, self._labels = rows, labels
        self._patients = np.unique(patients, return_inverse=True)[1]
        self._bank = _Bank(points[rows], self._patients)

    def fill(self, found: Sequence[Neighbours]) -> None:
        close_calls = self._search(self._bank, (self._labels == 1).any(axis=0).nonzero()[0], found)
        if len(close_calls):
            precise = _Bank(self._bank.points.astype(np.float64), self._patients)
            self._search(precise, close_calls, found)
        for labels, neighbours in zip(self._labels, found, strict=True):
            asked = labels == 1
            negatives, positives = (
                of_other_patients(self._patients, labels == label)[asked] for label in (0, 1)
            )
            neighbours.chance[self._rows[asked]] = negatives / (negatives + positives)

    def _search(self, bank: _Bank, queries: Integers, found: Sequence[Neighbours]) -> Integers:
        """Fill in the queries' neighbours, and return those queries that rounding leaves tied."""
        tied = np.zeros(len(self._rows), dtype=np.bool_)
        only_negatives = np.where(self._labels == 0, 0, np.inf).astype(np.float32)
        positives = [np.flatnonzero(labels == 1) for labels in self._labels]
        size = max(1, _BLOCK_ENTRIES // len(self._rows))
        for block in np.split(queries, range(size, len(queries), size)):
            distances = bank.distances(block)
            for index, neighbours in enumerate(found):
                asked = np.flatnonzero(self._labels[index, block] == 1)
                if not len(asked):
                    continue
                to_negatives = distances[asked]
                to_positives = to_negatives.take(positives[index], axis=1)
                to_negatives += only_negatives[index]
                twin = to_negatives.argmin(axis=1)
                negative, positive = to_negatives[range(len(asked)), twin], to_positives.min(axis=1)
                opposite = (negative < positive).astype(np.float64)
                close = np.abs(negative - positive) <= bank.tolerance
                limit = np.minimum(negative, positive)[close, None] + bank.tolerance
                theirs, ours = ((d[close] <= limit).sum(1) for d in (to_negatives, to_positives))
                opposite[close] = theirs / (theirs + ours)
                images = self._rows[block[asked]]
                neighbours.twin[images], neighbours.opposite[images] = self._rows[twin], opposite
                tied[block[asked[close]]] = True
        return np.flatnonzero(tied)
