"""One encoder against another on the same patients, finding by finding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from candor_registry.comparison.entrant import Entrant, patients
from candor_registry.metric.paired import Difference, holm, paired_difference

Call = Literal["better", "worse", "cannot tell"]

LEVEL = 0.05
# Row order, threads and device can move a score by this much.
_ROUNDING = 1e-4
# On 5 patients, equally good encoders were called different in a tenth of the trials.
FEWEST_PATIENTS = 10


@dataclass(frozen=True)
class Contrast:
    """A score minus the baseline's. The interval is for this finding alone."""

    difference: float
    lower: float
    upper: float
    p_value: float
    p_holm: float
    call: Call


def why_not_paired(entrant: Entrant, baseline: Entrant) -> str | None:
    if entrant.unpaired:
        return entrant.unpaired
    if baseline.unpaired:
        return f"The baseline cannot be paired. {baseline.unpaired}"
    if entrant.fingerprint != baseline.fingerprint:
        return (
            "Only one of the two was scored with the images, so they may not be on the same "
            "patients. Evaluate both in one run."
        )
    return None


def _difference(entrant: Entrant, baseline: Entrant, name: str) -> Difference:
    own, other = entrant.findings[name], baseline.findings[name]
    fewest = min(patients(own))
    if own.score is None or other.score is None:
        return Difference(*[math.nan] * 5)
    first, second = entrant.residuals[name], baseline.residuals[name]
    if fewest < FEWEST_PATIENTS or first.shape != second.shape:
        return Difference(own.score - other.score, *[math.nan] * 4)
    return paired_difference(own.score - other.score, first - second, fewest, 1 - LEVEL)


def contrasts(entrant: Entrant, baseline: Entrant, findings: Sequence[str]) -> dict[str, Contrast]:
    """Both must be on the same data, with nothing in `why_not_paired`."""
    differences = [_difference(entrant, baseline, name) for name in findings]
    adjusted = holm([each.p_value for each in differences])
    found = {}
    for name, each, p_holm in zip(findings, differences, adjusted, strict=True):
        call: Call = "cannot tell"
        if p_holm < LEVEL and abs(each.difference) > _ROUNDING:
            call = "better" if each.difference < 0 else "worse"
        found[name] = Contrast(each.difference, each.lower, each.upper, each.p_value, p_holm, call)
    return found
