"""A decision in plain words, for the terminal and for the server's refusals."""

import shlex
from collections.abc import Callable, Iterable

from candor_registry.errors import format_list, pluralise
from candor_registry.gate.caveats import NO_PATIENTS, sites_sentence, ungated_weak, waiver_notices
from candor_registry.gate.decision import BlockReason, Decision
from candor_registry.gate.finding_rule import JudgedScore
from candor_registry.gate.schema.documents import Scope
from candor_registry.gate.schema.policy import Policy, Rule
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.subgroups import DATA_SET, split_subgroup
from candor_registry.notices import CaveatCode, Notice

REFUSAL_MARK = "CANDOR gate: "
"""Starts every refusal by the server, so that a client can tell it from other errors."""

# More labels are advised only up to this many more positive patients, and this many times as many.
_MOST_PATIENTS_TO_ADD = 1000
_MOST_GROWTH = 20

TRY_ANOTHER = "Try another encoder."

_BRIEF_REASONS = {
    "unscored": "not scored",
    "stale": "scores out of date",
    "overlap": "trained on these patients",
    "superseded": "newer scores fail",
    "no_policy": "no policy",
    "bad_policy": "no usable policy",
}

# What removes each caveat. A denied `waived` has the steps of the block that was waived.
_REMEDIES: dict[CaveatCode, str] = {
    "no_patients": "Name the patient column with `data.patient`.",
    "site_unused": "Evaluate it again once that column is used, or is gone from the table.",
    "columns_skipped": "Name each finding in `findings`, in place of `all`.",
    "sites_left_out": "Label more patients in those sites, or join alike sites into one.",
    "ungated_weak": "Try another encoder, or take those findings out of `findings`.",
    "near_copies": "Check those rows, and evaluate it again on the corrected data.",
    "training_unchecked": (
        "Evaluate it again with `training_patients` in its entry of `candidates`: a file of "
        "their ids, or `none`."
    ),
    "many_tries": "Confirm it on new data, or on more patients.",
    "weak_subgroup": "Try another encoder, or label more patients in those subgroups.",
    "bag_size": (
        "Give all cases equally many images, or part them into sites by what sets their size, "
        "such as the kind of specimen."
    ),
    "precomputed": "Evaluate the encoder itself, in place of its vectors.",
}


def _limit(finding: JudgedScore) -> str:
    return "chance (0.5)" if finding.max_score == 0.5 else f"the limit ({finding.max_score:g})"


def _lost_too_many(finding: JudgedScore, rule: Rule) -> bool:
    """Return whether small sites are why it is `too_few`, and not a lack of positives overall."""
    enough = finding.positives + finding.positives_left_out >= rule.min_patients
    has_other_sites = finding.positives > 0 or finding.sites_left_out > 1
    return enough and has_other_sites and rule.leaves_out_too_many(finding.share_left_out)


def _finding_reason(name: str, finding: JudgedScore, rule: Rule, record: Record) -> str:
    if _lost_too_many(finding, rule):
        return (
            f"{sites_sentence(name, finding, record)} That is {finding.share_left_out:.0%}, and "
            f"max_left_out is {rule.max_left_out:g}."
        )
    if finding.status == "too_few":
        return (
            f"{name} has {finding.positive_patients} positive and {finding.negative_patients} "
            f"negative patients in the counted sites, and needs {rule.min_patients} of each."
        )
    if finding.exceeds_positive_rate:
        return (
            f"{name} has a positive rate of {finding.positive_rate:.3f}, and max_positive_rate "
            f"asks for less than {finding.max_positive_rate:g}."
        )
    if finding.status == "failed":
        return f"{name} scores {finding.score:.3f}, no better than {_limit(finding)}."
    patients = min(finding.positive_patients, finding.negative_patients)
    budget = f" and for {rule.max_tries:,} tries" if (rule.max_tries or 1) > 1 else ""
    return (
        f"{name} scores {finding.score:.3f}, but on {pluralise(patients, 'patient')}{budget} its "
        f"upper bound is {finding.upper:.3f}, so it cannot be told from {_limit(finding)}."
    )


def reasons(decision: Decision) -> list[str]:
    """Return why a version is blocked, a sentence for each cause. A pass has none.

    Those of the blocking findings come first, in their order.
    """
    if decision.passed:
        return []
    denials = [f"{each.text} The policy denies `{each.code}`." for each in decision.denied]
    if _waivers_are_denied(decision):
        return list(dict.fromkeys([*denials, *reasons(decision.without_waivers)]))
    policy, record = decision.policy, decision.record
    if decision.block_reason or policy is None or record is None:
        return [decision.block_reason.reason, *denials] if decision.block_reason else []
    found = [
        _finding_reason(str(scope), result, policy.rule, record)
        for scope, result in _causes(decision).items()
    ]
    if decision.over_budget and record.tries:
        found.append(
            f"It is encoder number {record.tries.number:,} to be tried on this data, and "
            f"max_tries allows {policy.rule.max_tries:,}."
        )
    return [*found, *denials]


def brief_cause(decision: Decision) -> str:
    """Return why a version is blocked in a few words, for a table's cell or a toast."""
    if decision.block_reason:
        return _BRIEF_REASONS.get(decision.block_reason.kind, "no scores that count")
    if decision.blocking:
        return format_list(decision.blocking, 2)
    return "a denied caveat" if decision.denied else "too many tries"


def _causes(decision: Decision) -> dict[Scope, JudgedScore]:
    """Return the blocking results, without the subgroups of a finding that blocks as a whole."""
    blocking = decision.blocking_results
    return {
        scope: result
        for scope, result in blocking.items()
        if scope.subgroup is None or Scope(scope.finding) not in blocking
    }


def _waivers_are_denied(decision: Decision) -> bool:
    return any(caveat.code == "waived" for caveat in decision.denied)


def is_beyond_more_patients(finding: JudgedScore) -> bool:
    """Return whether an unproven finding is so near its limit that labelling more is bad advice.

    The estimate takes today's score as the true one. Where it is huge, the gap that it would
    prove is mostly noise, or else too small to be of use.
    """
    needed, now = finding.positive_patients_needed, finding.positive_patients
    most = min(now + _MOST_PATIENTS_TO_ADD, now * _MOST_GROWTH)
    return finding.status == "unproven" and (needed is None or needed > most)


def next_steps(decision: Decision, model: str | None, version: str | None) -> list[str]:
    """Return what would get a blocked version through, a sentence for each step."""
    if decision.passed:
        return []
    if _waivers_are_denied(decision):
        steps = next_steps(decision.without_waivers, model, version)
        return ["No waiver counts while `gate.deny` lists `waived`.", *steps]
    steps = [_REMEDIES[code] for code in dict.fromkeys(each.code for each in decision.denied)]
    if decision.block_reason:
        return [*_steps_to_be_judged(decision, decision.block_reason, model, version), *steps]
    if decision.over_budget:
        steps.append(
            f"Raise `gate.max_tries` to {decision.tries:,} or more"
            + (" and `register`" if model else "")
            + ", which tests every encoder more strictly, or use new data."
        )
    return [*_steps_for_findings(decision), *steps]


def _steps_to_be_judged(
    decision: Decision, reason: BlockReason, model: str | None, version: str | None
) -> list[str]:
    if reason.kind == "newer_format":
        return []  # the reason says to upgrade, and nothing else would help
    if decision.policy is None:
        model_flag = shlex.quote(model or "NAME")
        return [f"Set a policy with `candor-registry register --model {model_flag}`."]
    if decision.has_overlap:
        return ["Train it without them, or take them out of the data and `register` again."]
    if reason.kind == "precomputed":
        return ["Evaluate the version itself, or `register` with `gate.accept_embeddings: true`."]
    if decision.record and decision.record.of and reason.kind != "superseded":
        needs = " and `training_patients`" if decision.record.training else ""
        return [f"Evaluate its feature files again, with `of`{needs} in candor.yaml."]
    if decision.record and "decoding" in (
        decision.policy.data.why_reread(decision.record.data) or ""
    ):
        return ["A version keeps its decoding. Evaluate its encoder again, for a new version."]
    if decision.record and decision.record.training:
        return ["Evaluate it again, with its `training_patients` in candor.yaml."]
    # With --model, since candor.yaml may name another: the one that a copy came from.
    named = [f"models:/{model}/{version}" if version else "ENCODER"]
    arguments = shlex.join([*named, "--model", model] if model else named)
    return [f"Score it on the policy's data with `candor-registry evaluate {arguments}`."]


def _steps_for_findings(decision: Decision) -> list[str]:
    assert decision.policy is not None
    rule, blocking = decision.policy.rule, _causes(decision).items()

    def those(test: Callable[[JudgedScore], object]) -> str:
        return format_list([str(scope) for scope, result in blocking if test(result)], 4)

    def is_thin(result: JudgedScore) -> bool:
        is_open = result.status in ("too_few", "unproven")
        return is_open and not (is_beyond_more_patients(result) or _lost_too_many(result, rule))

    steps = []
    if scattered := those(lambda result: _lost_too_many(result, rule)):
        steps.append(
            f"For {scattered}, label more patients in those sites, or join alike sites into one."
        )
    if thin := those(is_thin):
        steps.append(f"Label more patients for {thin}.")
    estimates = [
        f"{needed:,} for {scope} (now {result.positive_patients:,})"
        for scope, result in blocking
        if (needed := result.positive_patients_needed) and is_thin(result)
    ]
    if estimates:
        steps.append(f"Positive patients needed, as a rough estimate: {format_list(estimates, 4)}.")
    if names := those(lambda each: is_beyond_more_patients(each) and each.max_score == 0.5):
        steps.append(f"It is most likely at chance on {names}, so more labels would not help.")
    if names := those(lambda each: is_beyond_more_patients(each) and each.max_score != 0.5):
        steps.append(f"It is too near the limit on {names} for more labels to help.")
    if those(lambda result: result.status in ("failed", "unproven")):
        steps.append(TRY_ANOTHER)
    return steps


def waiver_advice(decision: Decision) -> list[str]:
    """Return how an admin can make an exception for a blocked version, if a waiver would do."""
    if not (decision.policy and decision.results) or "waived" in decision.policy.rule.deny:
        return []
    # The narrowest that will do: a finding's waiver would hold in its other subgroups too.
    flag = " --subgroup" if all(scope.subgroup for scope in decision.blocking_results) else ""
    flag = " --all" if decision.denied or decision.over_budget else flag
    return [f"For an exception, use `candor-registry waive{flag}`."]


def decision_notices(decision: Decision) -> list[Notice]:
    """Return what belongs beside the verdict without changing it."""
    notices, record = waiver_notices(decision), decision.record
    if weak := ungated_weak(decision):
        notices.append(weak)
    notices += _unjudged_subgroups(decision)
    if record and record.training and not decision.block_reason:
        text = "None of its training patients is in the evaluation data."
        notices.append(Notice("training_clear", text))
    if record and decision.results and (logits := (record.caveats or {}).get("probably_logits")):
        notices.append(Notice("probably_logits", logits))
    return [*notices, *decision.notes]


def _unjudged_subgroups(decision: Decision) -> list[Notice]:
    """Return a notice of where `none_failed` had too few patients to fail anything."""
    unjudged = [
        str(scope)
        for scope, result in decision.results.items()
        if scope.subgroup
        and split_subgroup(scope.subgroup)[0] != DATA_SET  # these have a caveat
        and result.gated
        and result.status == "too_few"
        and not (result.blocks or result.waived)
    ]
    text = f"Too few patients to judge, which `none_failed` allows: {format_list(unjudged, 4)}."
    return [Notice("subgroups_unjudged", text, scopes=unjudged)] if unjudged else []


def is_quoted(sentence: str, lines: Iterable[str]) -> bool:
    """Return whether one of the lines holds the sentence, as a reason holds a denied caveat."""
    return any(sentence in line for line in lines)


def policy_notices(policy: Policy | None) -> list[Notice]:
    """Return what any verdict under this policy should be read with."""
    notices = []
    if policy and policy.none_is_rare:
        text = "No finding is rare or has `gate: true`, so all that are not `false` are gated."
        if any(each.gate or each.gated_because == "rare" for each in policy.findings.values()):
            text = (
                "In a test set, no finding is rare or has `gate: true`, so all of its findings "
                "that are not `false` are gated."
            )
        notices.append(Notice("none_rare", text))
    if policy and policy.data.patients is None:
        notices.append(NO_PATIENTS)
    return notices
