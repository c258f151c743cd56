"""All the analyses that need nothing but one candidate's vectors."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from candor_registry.diagnostics.base import (
    COLLAPSED,
    NO_SITE,
    Points,
    ScoredFinding,
    as_points,
    is_collapsed,
)
from candor_registry.diagnostics.controls import RandomWeightsScore, Shortcuts, shortcuts
from candor_registry.diagnostics.erasure import ErasureRetention
from candor_registry.diagnostics.folds import FOLDS, TOO_FEW
from candor_registry.diagnostics.head_selection import Selection, panel
from candor_registry.diagnostics.heads import (
    LINEAR,
    TOO_FEW_PAIRS,
    BalancedSample,
    HeadPredictions,
    balanced_sample,
    predict_with_heads,
)
from candor_registry.diagnostics.linear_probe import ProbeAuroc, probe_auroc, train_heads
from candor_registry.diagnostics.margins import MarginCap, margin_cap
from candor_registry.diagnostics.neighbours import (
    Neighbours,
    UnbalancedRate,
    find_neighbours,
    unbalanced_rate,
)
from candor_registry.diagnostics.trends import Trends, trends

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Diagnosis:
    """All analyses of one finding. The last three need the encoder, or the other candidates."""

    unbalanced_rate: UnbalancedRate
    probe_auroc: ProbeAuroc
    margin_cap: MarginCap
    selection: Selection
    shortcuts: Shortcuts
    random_weights_score: RandomWeightsScore = field(default_factory=RandomWeightsScore)
    erasure_retention: ErasureRetention = field(default_factory=ErasureRetention)
    across_candidates: Trends = field(default_factory=lambda: trends([], []))


LinearHeadsByFinding = dict[str, tuple[BalancedSample, HeadPredictions]]
"""Kept for the comparison with other candidates' linear heads."""


def analyse(
    vectors: NDArray[Any],
    findings: Mapping[str, ScoredFinding],
    *,
    patients_known: bool,
    device: str = "cpu",
) -> tuple[dict[str, Diagnosis], LinearHeadsByFinding]:
    """Run these analyses for each finding."""
    listed = list(findings.values())
    without_rules = shortcuts(vectors, listed, patients_known=patients_known, device=device)
    leakage = dict(zip(findings, without_rules, strict=True))
    points = as_points(vectors)
    if is_collapsed(points):
        return {name: _undefined(COLLAPSED, leakage[name]) for name in findings}, {}
    diagnoses: dict[str, Diagnosis] = {}
    linear_heads = {}
    for name, neighbours in zip(findings, find_neighbours(points, listed), strict=True):
        logger.info("Training heads for %s (%d of %d).", name, len(diagnoses) + 1, len(findings))
        diagnoses[name] = _analyse(points, findings[name], neighbours, leakage[name])
        if sample := balanced_sample(findings[name]):
            predictions = predict_with_heads(points, sample)
            selection = Selection(**vars(panel(sample, predictions)))
            diagnoses[name] = replace(diagnoses[name], selection=selection)
            linear_heads[name] = sample, predictions[LINEAR]
    return diagnoses, linear_heads


def _undefined(reason: str, leakage: Shortcuts) -> Diagnosis:
    return Diagnosis(
        UnbalancedRate(reason=reason),
        ProbeAuroc(reason=reason),
        MarginCap(reason=reason),
        Selection(reason=reason),
        leakage,
    )


def _analyse(
    points: Points, finding: ScoredFinding, neighbours: Neighbours, leakage: Shortcuts
) -> Diagnosis:
    if not len(finding.rows):
        return _undefined(NO_SITE, leakage)
    heads = train_heads(points, finding) if finding.fewest_patients >= FOLDS else None
    return Diagnosis(
        unbalanced_rate(finding, neighbours),
        probe_auroc(points, finding, heads) if heads else ProbeAuroc(reason=TOO_FEW),
        margin_cap(points, finding, neighbours, heads),
        Selection(reason=TOO_FEW_PAIRS if heads else TOO_FEW),
        leakage,
    )
