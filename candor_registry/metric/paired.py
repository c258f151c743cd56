"""The difference between two encoders' scores on the same patients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.score import standard_error

SLOTS = 1024
"""The most numbers in a `count_sketch`. It is part of the stored format of pairing data."""
_DISTINCT_SHARE = 0.9


@dataclass(frozen=True)
class Difference:
    """The first score minus the second, with a two-sided interval and test."""

    difference: float
    lower: float
    upper: float
    se: float
    p_value: float


def paired_difference(
    difference: float, residuals: Floats, fewest_patients: int, confidence: float = 0.95
) -> Difference:
    """Test a difference between two encoders' scores with a two-sided t test.

    ``residuals`` is the first encoder's `patient_residuals` minus the second's, and
    ``fewest_patients`` is the smaller of the counts of positive and negative patients.
    """
    se = standard_error(residuals)
    if fewest_patients < 2 or not (math.isfinite(difference) and math.isfinite(se)):
        return Difference(difference, math.nan, math.nan, math.nan, math.nan)
    freedom = fewest_patients - 1
    margin = float(stdtrit(freedom, (1 + confidence) / 2)) * se
    p_value = 2 * float(stdtr(freedom, -abs(difference) / se)) if se > 0 else float(difference == 0)
    return Difference(difference, difference - margin, difference + margin, se, p_value)


def has_few_distinct_vectors(vectors: NDArray[Any], patients: Integers) -> bool:
    """Return whether so many patients share an embedding that a paired test would mislead.

    Then one image in the wrong cluster moves the whole score, and no residual shows that. An
    encoder with a single output is safe, since it always scores 1/2.
    """
    if len(np.unique(vectors[:, 0])) >= _DISTINCT_SHARE * len(vectors):
        return False  # the first column alone tells them apart, as it does for most encoders
    outputs = [hash(vector.tobytes()) for vector in np.asarray(vectors)]  # a memmap's rows are slow
    distinct = len(set(outputs))
    if not 1 < distinct < _DISTINCT_SHARE * len(outputs):
        return False
    return distinct < _DISTINCT_SHARE * len(set(zip(outputs, patients.tolist(), strict=True)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down adjustment. A NaN stays NaN, and does not count as a test."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if not math.isnan(p))
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for rank, (p, index) in enumerate(tested):
        highest = max(highest, min(p * (len(tested) - rank), 1.0))
        adjusted[index] = highest
    return adjusted


def count_sketch(
    residuals: Floats, keys: NDArray[np.uint64], positive: NDArray[np.bool_]
) -> Floats:
    """Compress patients' residuals to at most `SLOTS` sums, in an order that ``keys`` fixes.

    This is a count sketch. It is linear, so two encoders' sketches can be subtracted, and the signs
    make what shares a slot cancel on average. Positive patients weigh the most where a finding is
    rare, so they are dealt first, to slots of their own.
    """
    order = np.lexsort((keys, ~positive))
    signs = np.where(keys[order] & 1, -1.0, 1.0)
    sums = np.bincount(np.arange(len(order)) % SLOTS, signs * residuals[order])
    return sums.astype(np.float64)
