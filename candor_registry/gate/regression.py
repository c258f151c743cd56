"""``gate.max_regression``: a version that is much worse on one finding cannot take an alias."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from candor_registry.gate.decision import Decision
from candor_registry.gate.finding_rule import FindingResult

# Equal scores, as a copy has, are no regression even where the limit is 0.
_ROUNDING = 1e-9
_FINDINGS_SPELT_OUT = 3


@dataclass(frozen=True)
class Regression:
    """A gated finding on which a version scores too far above an alias's holder."""

    finding: str
    score: float
    holder_score: float


def waived_findings(decision: Decision) -> list[str | None]:
    """Return the findings that its waivers cover on all cases. None stands for every finding."""
    return [waiver.finding for waiver in decision.waivers if waiver.subgroup is None]


def find_regressions(
    findings: Mapping[str, FindingResult],
    waived: Collection[str | None],
    holder: Decision,
    alias: str,
) -> list[Regression]:
    """Return what keeps a passing version from taking the alias, the worst first.

    Args:
        findings: The version's results, under the policy that judged the ``holder``.
        waived: Its `waived_findings`.
        holder: The decision on the version that has the alias, or else had it last. A blocked one
            sets no bar.
        alias: The alias. Any version may take a free one.
    """
    rule = holder.policy.rule if holder.policy else None
    if rule is None or rule.max_regression is None or rule.is_free(alias) or not holder.passed:
        return []
    waived = () if "waived" in rule.deny else waived
    found = [
        Regression(name, findings[name].score, held.score)
        for name, held in holder.findings.items()
        if held.gated
        and not (None in waived or name in waived)
        and findings[name].score - held.score > rule.max_regression + _ROUNDING
    ]
    return sorted(found, key=lambda each: each.holder_score - each.score)


def regression_reasons(
    found: list[Regression], holder: Decision, number: str, *, is_former: bool = False
) -> list[str]:
    """Return a sentence for each of the worst regressions. ``number`` is the holder's version."""
    assert holder.policy is not None
    reasons = [
        f"{each.finding} scores {each.score:.3f}, which is {each.score - each.holder_score:.3f} "
        f"worse than version {number}, and max_regression is {holder.policy.rule.max_regression:g}."
        for each in found[:_FINDINGS_SPELT_OUT]
    ]
    others = ", ".join(each.finding for each in found[_FINDINGS_SPELT_OUT:])
    if others:
        reasons.append(f"It is too much worse on {others} too.")
    return [*reasons, f"Version {number} held the alias last."] if is_former else reasons


def rollback_advice(found: list[Regression], holder: Decision, uri: str | None) -> list[str]:
    """Return the waiver that would let the version at ``uri`` take the alias, if one would."""
    if uri is None or holder.policy is None or "waived" in holder.policy.rule.deny:
        return []
    flags = [word for each in found for word in ("--finding", each.finding)]
    command = shlex.join(["candor-registry", "waive", uri, *flags])
    return [f"If that is meant, as for a rollback, use `{command} --reason TEXT --until DATE`."]
