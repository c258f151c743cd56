"""A decision in plain words, for the terminal and for the server's refusals."""

import shlex

from candor_registry.errors import format_list, pluralise
from candor_registry.gate.decision import Decision, FindingResult
from candor_registry.gate.schema.policy import Policy
from candor_registry.notices import Notice

REFUSAL_MARK = "CANDOR gate: "
"""Starts every refusal by the server, so that a client can tell it from other errors."""


def _limit(finding: FindingResult) -> str:
    return "chance (0.5)" if finding.max_score == 0.5 else f"the limit ({finding.max_score:g})"


def _finding_reason(name: str, finding: FindingResult, min_patients: int) -> str:
    if finding.status == "too_few":
        return (
            f"{name} has {finding.positive_patients} positive and {finding.negative_patients} "
            f"negative patients in the counted sites, and needs {min_patients} of each."
        )
    if finding.exceeds_positive_rate:
        return (
            f"{name} has a positive rate of {finding.positive_rate:.3f}, and max_positive_rate "
            f"asks for less than {finding.max_positive_rate:g}."
        )
    if finding.status == "failed":
        return f"{name} scores {finding.score:.3f}, no better than {_limit(finding)}."
    patients = min(finding.positive_patients, finding.negative_patients)
    return (
        f"{name} scores {finding.score:.3f}, but on {pluralise(patients, 'patient')} its upper "
        f"bound is {finding.upper:.3f}, so it cannot be told from {_limit(finding)}."
    )


def reasons(decision: Decision) -> list[str]:
    """Return why a version is blocked, a sentence for each cause. A pass has none."""
    if decision.passed:
        return []
    if decision.block_reason or decision.policy is None:
        return [decision.block_reason.reason] if decision.block_reason else []
    return [
        _finding_reason(scope.finding, result, decision.policy.rule.min_patients)
        for scope, result in decision.blocking_results.items()
    ]


def next_steps(decision: Decision, model: str | None, version: str | None) -> list[str]:
    """Return what would get a blocked version through, a sentence for each step."""
    if decision.passed:
        return []
    if decision.block_reason:
        if decision.block_reason.kind == "newer_format":
            return []  # the reason says to upgrade, and nothing else would help
        if decision.policy is None:
            model_flag = shlex.quote(model or "NAME")
            return [f"Set a policy with `candor-registry register --model {model_flag}`."]
        if decision.has_overlap:
            return ["Train it without them, or take them out of the data and `register` again."]
        if decision.record and decision.record.training:
            return ["Evaluate it again, with its `training_patients` in candor.yaml."]
        uri = shlex.quote(f"models:/{model}/{version}") if version else "ENCODER"
        return [f"Score it on the policy's data with `candor-registry evaluate {uri}`."]

    blocking = decision.blocking_results.items()

    def having(*statuses: str) -> list[str]:
        return [scope.finding for scope, result in blocking if result.status in statuses]

    steps = []
    if thin := having("too_few", "unproven"):
        steps.append(f"Label more patients for {format_list(thin, 4)}.")
    estimates = [
        f"{needed:,} for {scope.finding} (now {result.positive_patients:,})"
        for scope, result in blocking
        if (needed := result.positive_patients_needed)
    ]
    if estimates:
        steps.append(f"Positive patients needed, as a rough estimate: {format_list(estimates, 4)}.")
    if having("failed", "unproven"):
        steps.append("Try another encoder, pooling or resize.")
    return steps


def decision_notices(decision: Decision) -> list[Notice]:
    """Return what belongs beside the verdict without changing it."""
    notices = []
    for waiver in decision.waivers:
        text = f"Waived until {waiver.until}: {waiver.subject} ({waiver.reason})."
        notices.append(Notice("waived", text, waiver.finding, until=waiver.until))
    weak = {
        name: finding.status
        for name, finding in decision.findings.items()
        if not finding.gated and finding.status in ("failed", "unproven")
    }
    if weak:
        listed = ", ".join(f"{name} ({status})" for name, status in weak.items())
        text = (
            f"Not gated, but not shown to beat the limit: {listed}. "
            "To gate a finding, give it `gate: true` in candor.yaml."
        )
        notices.append(Notice("ungated_weak", text, findings=weak))
    if decision.record and decision.record.training and not decision.block_reason:
        text = "None of its training patients is in the evaluation data."
        notices.append(Notice("training_clear", text))
    return [*notices, *decision.notes]


def policy_notices(policy: Policy | None) -> list[Notice]:
    """Return what any verdict under this policy should be read with."""
    notices = []
    if policy and policy.none_is_rare:
        text = "No finding is rare or has `gate: true`, so all that are not `false` are gated."
        notices.append(Notice("none_rare", text))
    if policy and policy.data.patients is None:
        text = "Patient leakage unchecked: no patient column is named."
        notices.append(Notice("no_patients", text))
    return notices
