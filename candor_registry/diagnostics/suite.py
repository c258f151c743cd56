"""All the analyses that need nothing but one candidate's vectors."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from candor_registry.diagnostics.base import (
    COLLAPSED,
    NO_SITE,
    Finding,
    Points,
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
    Calls,
    Sample,
    balanced_sample,
    call_heads,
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
    """One finding's ``diagnosis`` in the JSON. The caller fills in the last three."""

    unbalanced_rate: UnbalancedRate
    probe_auroc: ProbeAuroc
    margin_cap: MarginCap
    selection: Selection
    shortcuts: Shortcuts
    random_weights_score: RandomWeightsScore = field(default_factory=RandomWeightsScore)
    erasure_retention: ErasureRetention = field(default_factory=ErasureRetention)
    across_candidates: Trends = field(default_factory=lambda: trends([], []))


@dataclass(frozen=True)
class Analysed:
    diagnosis: Diagnosis
    linear_head: tuple[Sample, Calls] | None = None
    """For the comparison with other candidates' heads."""


def analyse(
    vectors: NDArray[Any], findings: Mapping[str, Finding], *, patients_known: bool
) -> dict[str, Analysed]:
    listed = list(findings.values())
    leakage = dict(
        zip(findings, shortcuts(vectors, listed, patients_known=patients_known), strict=True)
    )
    points = as_points(vectors)
    if is_collapsed(points):
        return {name: Analysed(_undefined(COLLAPSED, leakage[name])) for name in findings}
    analysed: dict[str, Analysed] = {}
    for name, neighbours in zip(findings, find_neighbours(points, listed), strict=True):
        logger.info("Training heads for %s (%d of %d).", name, len(analysed) + 1, len(findings))
        analysed[name] = _analyse(points, findings[name], neighbours, leakage[name])
    return analysed


def _undefined(reason: str, leakage: Shortcuts) -> Diagnosis:
    return Diagnosis(
        UnbalancedRate(reason=reason),
        ProbeAuroc(reason=reason),
        MarginCap(reason=reason),
        Selection(reason=reason),
        leakage,
    )


def _analyse(
    points: Points, finding: Finding, neighbours: Neighbours, leakage: Shortcuts
) -> Analysed:
    if not len(finding.rows):
        return Analysed(_undefined(NO_SITE, leakage))
    heads = train_heads(points, finding) if finding.fewest_patients >= FOLDS else None
    diagnosis = Diagnosis(
        unbalanced_rate(finding, neighbours),
        probe_auroc(points, finding, heads) if heads else ProbeAuroc(reason=TOO_FEW),
        margin_cap(points, finding, neighbours, heads),
        Selection(reason=TOO_FEW_PAIRS if heads else TOO_FEW),
        leakage,
    )
    if (sample := balanced_sample(finding)) is None:
        return Analysed(diagnosis)
    calls = call_heads(points, sample)
    selection = Selection(**vars(panel(sample, calls)))
    return Analysed(replace(diagnosis, selection=selection), (sample, calls[LINEAR]))
