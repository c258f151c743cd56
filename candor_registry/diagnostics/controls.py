"""The score under other conditions: with random weights, and without the rules against leakage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.diagnostics.base import NO_SITE, Analysis, ScoredFinding
from candor_registry.metric.backends.choice import gpu_pass
from candor_registry.metric.discordance import discordances
from candor_registry.metric.inputs import Integers
from candor_registry.metric.paired import Difference, paired_difference

_UNKNOWN = Difference(math.nan, math.nan, math.nan, math.nan, math.nan)


@dataclass(frozen=True, kw_only=True)
class RandomWeightsScore(Analysis):
    """The score of the same architecture before any training."""

    lower: float = math.nan
    upper: float = math.nan
    paired: Difference = _UNKNOWN
    """The encoder's score minus this one."""
    no_better_than_random: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Shortcuts(Analysis):
    """The score without the site and patient rules. ``value`` is that with neither."""

    with_rules: float = math.nan
    without_site_rule: float = math.nan
    without_patient_rule: float = math.nan
    paired: Difference = _UNKNOWN
    """The score with the rules minus the score with neither."""
    leaks: bool | None = None


def scored_again(
    vectors: NDArray[Any],
    findings: Sequence[ScoredFinding],
    device: str,
    patients: Integers,
    sites: Integers,
) -> list[ScoredFinding]:
    """Score the same labels with other vectors, patients or sites."""
    labels, on_gpu = np.array([f.labels for f in findings]), gpu_pass(device, sites, len(findings))
    per_image = discordances(vectors, labels, patients, sites, on_gpu)
    return [
        ScoredFinding(f.labels, d, patients, sites)
        for f, d in zip(findings, per_image, strict=True)
    ]


def _difference(finding: ScoredFinding, other: ScoredFinding) -> Difference:
    """Return the paired difference, by real patients even if ``other`` counts single images."""
    first_images = np.unique(other.patients, return_index=True)[1]
    theirs = np.bincount(finding.patients[first_images], other.residuals)
    difference = finding.score.score - other.score.score
    return paired_difference(difference, finding.residuals - theirs, finding.fewest_patients)


def random_weights_score(finding: ScoredFinding, random: ScoredFinding) -> RandomWeightsScore:
    if not len(finding.rows):
        return RandomWeightsScore(reason=NO_SITE)
    paired = _difference(finding, random)
    return RandomWeightsScore(
        value=random.score.score,
        lower=random.score.lower,
        upper=random.score.upper,
        paired=paired,
        no_better_than_random=not paired.upper < 0,
    )


def shortcuts(
    vectors: NDArray[Any],
    findings: Sequence[ScoredFinding],
    *,
    patients_known: bool,
    device: str = "cpu",
) -> list[Shortcuts]:
    patients, sites = findings[0].patients, findings[0].sites
    alone, together = np.arange(len(patients)), np.zeros_like(sites)
    has_sites, has_visits = bool(sites.any()), int(patients.max()) + 1 < len(patients)
    if not (has_sites or has_visits or patients_known):
        reason = "The data names no patients and has one site, so leakage is unchecked."
        return [Shortcuts(reason=reason) for _ in findings]
    # Each pass costs as much as scoring, so a rule that changes nothing gets none.
    again = partial(scored_again, vectors, findings, device)
    no_site = again(patients, together) if has_sites else findings
    no_patient = again(alone, sites) if has_visits else findings
    if has_sites and has_visits:
        neither: Sequence[ScoredFinding] = again(alone, together)
    else:
        neither = no_site if has_sites else no_patient
    found = [_shortcuts(*each) for each in zip(findings, no_site, no_patient, neither, strict=True)]
    if not has_sites:
        found = [replace(each, without_site_rule=math.nan) for each in found]
    if not (patients_known or has_visits):
        found = [replace(each, without_patient_rule=math.nan) for each in found]
    return found


def _shortcuts(
    ruled: ScoredFinding, no_site: ScoredFinding, no_patient: ScoredFinding, neither: ScoredFinding
) -> Shortcuts:
    if not len(neither.rows):
        return Shortcuts(reason=NO_SITE)
    paired = _difference(ruled, neither)
    return Shortcuts(
        value=neither.score.score,
        with_rules=ruled.score.score,
        without_site_rule=no_site.score.score,
        without_patient_rule=no_patient.score.score,
        paired=paired,
        leaks=paired.lower > 0 if len(ruled.rows) else None,
    )
