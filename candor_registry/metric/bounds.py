"""One-sided confidence bounds around a score, and the patients needed to narrow them."""

import math
from bisect import bisect_left
from numbers import Real

from scipy.special import stdtrit

from candor_registry.errors import InputError

METRIC_VERSION = 1
"""Stored with every score. Raise it when a change makes earlier scores wrong."""
# The normal quantile of 0.8. A count at which the bound just clears would fail every other time.
_FOUR_IN_FIVE = 0.8416
_MOST_PATIENTS = 1_000_000


def check_confidence(confidence: object) -> None:
    if not isinstance(confidence, Real) or not 0.5 <= float(confidence) < 1:
        raise InputError(f"confidence must lie in [0.5, 1), such as 0.95, but is {confidence!r}.")


def bounds(
    score: float, se: float, positive_patients: int, negative_patients: int, confidence: float
) -> tuple[float, float]:
    """Return a score's ``(lower, upper)`` bounds, both NaN where the score is undefined."""
    patients = (positive_patients, negative_patients)
    if not (math.isfinite(score) and math.isfinite(se)) or min(patients) < 2:
        return math.nan, math.nan
    margin = float(stdtrit(min(patients) - 1, confidence)) * se
    # A perfect score on few patients is not certain.
    least_upper = sum(1 - (1 - confidence) ** (1 / count) for count in patients) / 2
    return max(score - margin, 0.0), min(max(score + margin, least_upper), 1.0)


def positive_patients_needed(
    score: float, se: float, positives: int, negatives: int, confidence: float, limit: float
) -> int | None:
    """Estimate the positive patients, in all, that would bring the upper bound under ``limit``.

    It takes today's score to be the true one, and the negative patients to grow in proportion. The
    count is rounded up to two digits, and is None where a million would not do.
    """

    def is_enough(count: int) -> bool:
        later_se = se * math.sqrt(positives / count)
        unlucky = score + _FOUR_IN_FIVE * later_se
        patients = count, count * negatives // positives
        return bounds(unlucky, later_se, *patients, confidence)[1] < limit

    counts = range(positives + 1, _MOST_PATIENTS + 1)
    found = bisect_left(counts, True, key=is_enough)
    if found == len(counts):
        return None
    step: int = 10 ** max(len(str(counts[found])) - 2, 0)
    return math.ceil(counts[found] / step) * step
