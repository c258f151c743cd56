"""Test one encoder against another on the same patients, finding by finding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.metric.paired import Difference, holm, paired_difference

Call = Literal["better", "worse", "cannot tell"]

LEVEL = 0.05
# Row order, threads and device can move a score by this much.
_ROUNDING = 1e-4
# On 5 patients, equally good encoders were called different in a tenth of the trials.
FEWEST_PATIENTS = 10
LEGEND = (
    "Scores: 0 is perfect and 0.5 is chance. Each call is a paired, two-sided test against the "
    f"baseline at {LEVEL:.0%}, with Holm's correction over the findings."
)


@dataclass(frozen=True)
class Contrast:
    """A score minus the baseline's. Only ``p_holm`` and ``call`` allow for the other findings."""

    difference: float
    lower: float
    upper: float
    p_value: float
    p_holm: float
    call: Call


def why_not_paired(entry: ComparisonEntry, baseline: ComparisonEntry) -> str | None:
    """Return the reason why the two cannot be given a paired test, or None if they can."""
    if entry.unpaired:
        return entry.unpaired
    if baseline.unpaired:
        return f"The baseline cannot be paired. {baseline.unpaired}"
    if entry.fingerprint != baseline.fingerprint:
        return (
            "Only one of the two was scored with the images, so they may not be on the same "
            "patients. Evaluate both in one run."
        )
    return None


def _difference(entry: ComparisonEntry, baseline: ComparisonEntry, name: str) -> Difference:
    own, other = entry.findings[name], baseline.findings[name]
    fewest = min(own.patients)
    if own.score is None or other.score is None:
        return Difference(*[math.nan] * 5)
    first, second = entry.residuals[name], baseline.residuals[name]
    if fewest < FEWEST_PATIENTS or first.shape != second.shape:
        return Difference(own.score - other.score, *[math.nan] * 4)
    return paired_difference(own.score - other.score, first - second, fewest, 1 - LEVEL)


def contrasts(
    entry: ComparisonEntry, baseline: ComparisonEntry, findings: Sequence[str]
) -> dict[str, Contrast]:
    """Test each finding of two entries that share their data and that can be paired."""
    differences = [_difference(entry, baseline, name) for name in findings]
    adjusted = holm([each.p_value for each in differences])
    found = {}
    for name, each, p_holm in zip(findings, differences, adjusted, strict=True):
        call: Call = "cannot tell"
        if p_holm < LEVEL and abs(each.difference) > _ROUNDING:
            call = "better" if each.difference < 0 else "worse"
        found[name] = Contrast(each.difference, each.lower, each.upper, each.p_value, p_holm, call)
    return found
