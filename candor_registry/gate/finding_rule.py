"""The rule for one finding: from its stored score to its bounds and its status."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from candor_registry.gate.schema.documents import Scope
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import FindingRecord, SubgroupRecord
from candor_registry.gate.schema.subgroups import SubgroupRule, subgroup_name
from candor_registry.metric.bounds import bounds, positive_patients_needed

Status = Literal["supported", "unproven", "failed", "too_few"]

# Comparisons with a limit allow this much for rounding, toward blocking.
_ROUNDING = 1e-9


def _exceeds(rate: float, limit: float | None) -> bool:
    return limit is not None and not rate < limit - _ROUNDING


def _share_left_out(counted: int, left_out: int) -> float:
    return left_out / max(counted + left_out, 1)


def _number(stored: float | None) -> float:
    return math.nan if stored is None else stored


def _bounds(scored: FindingRecord, confidence: float) -> tuple[float, float]:
    patients = scored.positive_patients, scored.negative_patients
    return bounds(_number(scored.score), _number(scored.se), *patients, confidence)


@dataclass(frozen=True)
class JudgedScore:
    """A score, from 0 (perfect) over 1/2 (chance), and its status under the rule.

    ``lower`` and ``upper`` are one-sided bounds, and an undefined number is NaN. The counts cover
    the sites that count, and ``prevalence`` all labelled images. ``status`` is the first of these:

    - ``too_few``: either label has under ``min_patients`` patients, or over ``max_left_out`` of the
      positives lie in sites that do not count.
    - ``failed``: the score reaches ``max_score``, or the positive rate ``max_positive_rate``.
    - ``unproven``: the upper bound reaches ``max_score``.
    - ``supported``: the only status with which a ``gated`` finding passes unless ``waived``.
    """

    score: float
    lower: float
    upper: float
    positive_rate: float
    negative_rate: float
    positives: int
    negatives: int
    positive_patients: int
    negative_patients: int
    prevalence: float
    sites_left_out: int
    positives_left_out: int
    max_score: float
    gated: bool
    status: Status
    waived: bool
    max_positive_rate: float | None = None
    positive_patients_needed: int | None = None
    """For an unproven finding, a rough estimate of the total that would prove it."""

    @property
    def exceeds_positive_rate(self) -> bool:
        return _exceeds(self.positive_rate, self.max_positive_rate)

    @property
    def share_left_out(self) -> float:
        """The share of the positive images that lie in sites that do not count."""
        return _share_left_out(self.positives, self.positives_left_out)

    @property
    def blocks(self) -> bool:
        return self.gated and self.status != "supported" and not self.waived


@dataclass(frozen=True)
class SubgroupResult(JudgedScore):
    """A finding's score on one subgroup's cases alone, and the ``rule`` for that subgroup."""

    rule: SubgroupRule = "report"

    @property
    def blocks(self) -> bool:
        return super().blocks and (self.rule == "all_supported" or self.status == "failed")


@dataclass(frozen=True)
class FindingResult(JudgedScore):
    """One finding's score on all cases, with the fields of `JudgedScore`.

    ``subgroups`` holds its results by attribute, such as "sex", and then by value. `blocks` is
    about the score on all cases alone, and a subgroup can block where that does not.
    """

    subgroups: dict[str, dict[str, SubgroupResult]] = field(default_factory=dict)

    @property
    def by_subgroup(self) -> dict[str, SubgroupResult]:
        """Its ``subgroups`` under names such as ``sex=F``."""
        return {
            subgroup_name(attribute, value): result
            for attribute, results in self.subgroups.items()
            for value, result in results.items()
        }


def apply_rule(policy: Policy, scope: Scope, scored: FindingRecord, waived: bool) -> JudgedScore:
    """Work out a stored score's bounds and status under the policy."""
    fields, finding = _judged(policy, scope.finding, scored), policy.findings[scope.finding]
    if scope.subgroup is None:
        waived = waived and fields["status"] != "supported"
        return FindingResult(
            **fields, prevalence=finding.prevalence, gated=finding.gated, waived=waived
        )
    assert isinstance(scored, SubgroupRecord)
    rule, positives = (
        policy.subgroup_rule(scope.subgroup),
        scored.positives + scored.positives_left_out,
    )
    result = SubgroupResult(
        **fields,
        prevalence=positives / scored.labelled if scored.labelled else math.nan,
        gated=finding.gated and rule != "report",
        waived=False,
        rule=rule,
    )
    return replace(result, waived=waived and result.blocks)


def _judged(policy: Policy, name: str, scored: FindingRecord) -> dict[str, Any]:
    """Return the fields of a `JudgedScore` that follow from the score and the finding's limits."""
    limit = policy.max_score(name)
    score, se, positive_rate, negative_rate = map(
        _number, (scored.score, scored.se, scored.positive_rate, scored.negative_rate)
    )
    rule, left_out = policy.rule, _share_left_out(scored.positives, scored.positives_left_out)
    patients = scored.positive_patients, scored.negative_patients
    lower, upper = _bounds(scored, rule.bound_confidence)
    status: Status
    if min(patients) < rule.min_patients or rule.leaves_out_too_many(left_out):
        status = "too_few"
    elif _exceeds(positive_rate, policy.max_positive_rate(name)):
        status = "failed"
    elif upper < limit - _ROUNDING:
        status = "supported"
    elif score < limit - _ROUNDING:
        status = "unproven"
    else:
        status = "failed"
    needed = None
    if status == "unproven":
        needed = positive_patients_needed(score, se, *patients, rule.bound_confidence, limit)
    return {
        **scored.model_dump(exclude={"labels", "se", "labelled"}),
        "score": score,
        "lower": lower,
        "upper": upper,
        "positive_rate": positive_rate,
        "negative_rate": negative_rate,
        "max_score": limit,
        "status": status,
        "max_positive_rate": policy.max_positive_rate(name),
        "positive_patients_needed": needed,
    }


def is_under_limit(scored: FindingRecord, confidence: float, limit: float) -> bool:
    """Return whether the score's upper bound at this confidence is under the limit."""
    return not _exceeds(_bounds(scored, confidence)[1], limit)
