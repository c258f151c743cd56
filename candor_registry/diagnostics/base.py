"""What every analysis takes and gives."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.distances import unit_vectors
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.score import Score, aggregate_score, patient_residuals

SEED = 0
CONFIDENCE = 0.95
SIGNIFICANCE = 0.05

Points = NDArray[np.float32]
Flags = NDArray[np.bool_]

NO_SITE = "No site has 3 positive and 3 negative patients."
COLLAPSED = "The encoder gives every image the same direction."

# Unit vectors that differ by less than this differ by float32's rounding alone.
_ROUNDING = 4 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The result of one analysis: its headline ``value``, or the ``reason`` why there is none."""

    value: float = math.nan
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class ScoredFinding:
    """One finding as one encoder sees it. Each array has an item for each image."""

    labels: Floats
    discordance: Floats
    patients: Integers
    sites: Integers

    @cached_property
    def score(self) -> Score:
        return aggregate_score(self.discordance, self.labels, self.patients, self.sites, CONFIDENCE)

    @cached_property
    def rows(self) -> Integers:
        """The images that take part in the score, and so in its analyses."""
        return np.flatnonzero(~np.isnan(self.discordance))

    @cached_property
    def positives(self) -> Integers:
        return np.flatnonzero((self.labels == 1) & ~np.isnan(self.discordance))

    @property
    def fewest_patients(self) -> int:
        return min(self.score.positive_patients, self.score.negative_patients)

    @property
    def residuals(self) -> Floats:
        return patient_residuals(self.discordance, self.labels, self.patients, self.sites)

    def rate(self, values: Floats) -> float:
        """Average one value for each of `positives`, weighted as the score weights them."""
        per_image = self.discordance.copy()
        per_image[self.positives] = values
        weighted = aggregate_score(per_image, self.labels, self.patients, self.sites, CONFIDENCE)
        return weighted.positive_rate


def as_points(vectors: NDArray[Any]) -> Points:
    """Normalise and centre the vectors, as the score does. After that, float32 is exact enough."""
    points = unit_vectors(vectors)
    points -= points.mean(axis=0)
    return points.astype(np.float32)


def is_collapsed(points: Points) -> bool:
    return bool(max(points.max(), -points.min()) < _ROUNDING)


def one_per_patient(rows: Integers, patients: Integers, rng: np.random.Generator) -> Integers:
    """Pick one of each patient's rows, in random order."""
    shuffled = rng.permutation(rows)
    return shuffled[np.sort(np.unique(patients[shuffled], return_index=True)[1])]
