"""The difference between two encoders' scores on the same patients."""

import math
from dataclasses import dataclass

from scipy.special import stdtr, stdtrit

from candor_registry.metric.inputs import Floats
from candor_registry.metric.score import standard_error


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
    """``residuals`` is the first encoder's `patient_residuals` minus the second's.

    ``fewest_patients`` is the smaller of the counts of positive and negative patients.
    """
    se = standard_error(residuals)
    if fewest_patients < 2 or not (math.isfinite(difference) and math.isfinite(se)):
        return Difference(difference, math.nan, math.nan, math.nan, math.nan)
    freedom = fewest_patients - 1
    margin = float(stdtrit(freedom, (1 + confidence) / 2)) * se
    p_value = 2 * float(stdtr(freedom, -abs(difference) / se)) if se > 0 else float(difference == 0)
    return Difference(difference, difference - margin, difference + margin, se, p_value)
