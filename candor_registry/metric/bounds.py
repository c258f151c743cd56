"""One-sided confidence bounds around a score."""

import math
from numbers import Real

from scipy.special import stdtrit

from candor_registry.errors import InputError

METRIC_VERSION = 1
"""Stored with every score. Raise it when a change makes earlier scores wrong."""


def check_confidence(confidence: object) -> None:
    if not isinstance(confidence, Real) or not 0.5 <= float(confidence) < 1:
        raise InputError(f"confidence must lie in [0.5, 1), such as 0.95, but is {confidence!r}.")


def bounds(
    score: float, se: float, positive_patients: int, negative_patients: int, confidence: float
) -> tuple[float, float]:
    """``(lower, upper)``, or NaN twice where the score is undefined."""
    patients = (positive_patients, negative_patients)
    if not (math.isfinite(score) and math.isfinite(se)) or min(patients) < 2:
        return math.nan, math.nan
    margin = float(stdtrit(min(patients) - 1, confidence)) * se
    # A perfect score on few patients is not certain.
    least_upper = sum(1 - (1 - confidence) ** (1 / count) for count in patients) / 2
    return max(score - margin, 0.0), min(max(score + margin, least_upper), 1.0)
