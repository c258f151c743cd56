"""Build a policy from labels and a record from scores, for the commands and MLflow's evaluator."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from candor_registry._utils.settings import Settings
from candor_registry.errors import InputError, did_you_mean
from candor_registry.gate.schema.policy import GatedBecause, Policy, PolicyData, PolicyFinding, Rule
from candor_registry.gate.schema.record import (
    AttributeRecord,
    FindingRecord,
    Record,
    SubgroupScore,
    TrainingCheck,
)
from candor_registry.gate.schema.subgroups import DATA_SET, SubgroupRule, rule_for
from candor_registry.identity import EncoderIdentity
from candor_registry.metric.bounds import METRIC_VERSION
from candor_registry.metric.inputs import Floats
from candor_registry.metric.score import Score


def build_policy(
    settings: Mapping[str, Settings],
    labels: Mapping[str, Floats],
    data: PolicyData,
    rule: Rule,
    *,
    model: str = "",
    label_digests: Mapping[str, str] | None = None,
    previous: Policy | None = None,
) -> Policy:
    """Build the policy that follows ``previous``, and choose which findings it gates.

    ``settings`` holds each finding's section of the config, and ``labels`` its 1, 0 or NaN per
    image. A policy that is never stored needs no ``model`` and no ``label_digests``. Of the
    attributes in ``data.subgroups``, it keeps the test sets and those that can block.
    """
    findings = {
        name: PolicyFinding(
            **own.model_dump(),
            gated_because=None,
            labels=label_digests[name] if label_digests else "",
            positives=int((labels[name] == 1).sum()),
            negatives=int((labels[name] == 0).sum()),
        )
        for name, own in settings.items()
    }
    gated = _choose_gated(findings, rule.rare_below, previous.gated if previous else ())
    for name, because in gated.items():
        findings[name] = findings[name].model_copy(update={"gated_because": because})
    rules = _subgroup_rules(rule, data.subgroups, previous.data.subgroups if previous else ())
    rule = rule.model_copy(update={"subgroups": rules})
    data = data.model_copy(update={"subgroups": {name: data.subgroups[name] for name in rules}})
    serial = previous.serial + 1 if previous else 1
    return Policy(model=model, serial=serial, data=data, findings=findings, rule=rule)


def _subgroup_rules(
    rule: Rule, attributes: Collection[str], fixed_before: Collection[str]
) -> dict[str, SubgroupRule]:
    """Return the rule for each attribute that the policy fixes, and refuse one for no attribute."""
    given, denies = rule.subgroups, "weak_subgroup" in rule.deny
    named = given if isinstance(given, dict) else dict.fromkeys(fixed_before, given)
    for name, word in named.items():
        # A model can go back to one test set, and `report` asks for nothing.
        if name not in (*attributes, DATA_SET) and word != "report":
            raise InputError(
                f"gate.subgroups is {word} for {name}, but the data has no such attribute."
                f"{did_you_mean(name, attributes)} Add it to `data.subgroups`, or with --subgroup. "
                f"To stop gating it, `register` with `subgroups: {{{name}: report}}` under `gate`."
            )
    if not attributes and (denies or (isinstance(given, str) and given != "report")):
        key = "gate.deny lists weak_subgroup" if denies else f"gate.subgroups is {given}"
        raise InputError(
            f"{key}, but the data has no subgroups, so that would check nothing. Add them to "
            "`data.subgroups` or with --subgroup."
        )
    rules = {name: rule_for(name, given) for name in attributes}
    return {
        name: each for name, each in rules.items() if each != "report" or denies or name == DATA_SET
    }


def _choose_gated(
    findings: Mapping[str, PolicyFinding], rare_below: float, gated_before: Collection[str]
) -> dict[str, GatedBecause]:
    """Return the findings to gate, each with the reason why."""
    gated: dict[str, GatedBecause] = {name: "set" for name, each in findings.items() if each.gate}
    undecided = [name for name, each in findings.items() if each.gate is None]
    for name in undecided:
        if math.isnan(findings[name].prevalence) or findings[name].prevalence < rare_below:
            gated[name] = "rare"
    if not gated and not undecided:
        raise InputError(
            "Every finding has `gate: false`, so the gate has nothing to check. Gate at least one."
        )
    if not gated:
        return dict.fromkeys(undecided, "none_rare")
    # Growing data never ungates a finding.
    for name in undecided:
        if name in gated_before:
            gated.setdefault(name, "kept")
    return gated


def build_record(
    encoder: str,
    identity: EncoderIdentity,
    scores: Mapping[str, Score],
    *,
    data: str | None = None,
    label_digests: Mapping[str, str] | None = None,
    training: TrainingCheck | None = None,
    name: str | None = None,
    licence: str | None = None,
    parameters: int | None = None,
    caveats: Mapping[str, str] | None = None,
    subgroups: Mapping[str, AttributeRecord] | None = None,
) -> Record:
    """Build the record of scores that were just computed, and belong to no version yet.

    ``data`` is the data's fingerprint. It and ``label_digests`` must equal the policy's.
    """
    return Record(
        encoder=encoder,
        revision=identity.weights,
        settings=dict(identity.settings),
        files=None,
        data=data,
        metric=METRIC_VERSION,
        scored_at=datetime.now(UTC),
        findings={
            finding: _finding_record(score, label_digests[finding] if label_digests else "")
            for finding, score in scores.items()
        },
        training=training,
        name=name,
        licence=licence,
        parameters=parameters,
        caveats=None if caveats is None else dict(caveats),
        subgroups=dict(subgroups) if subgroups else None,
    )


def build_attribute_record(
    digest: str,
    findings: Sequence[str],
    scores: Mapping[str, Sequence[Score]],
    labelled: Mapping[str, Sequence[int]],
) -> AttributeRecord:
    """Build the record of one attribute, from each subgroup's scores and counts of labels."""
    rows = {
        value: tuple(
            SubgroupScore(
                **_finding_record(score, "").model_dump(exclude={"labels"}), labelled=count
            )
            for score, count in zip(scores[value], labelled[value], strict=True)
        )
        for value in scores
    }
    return AttributeRecord(digest=digest, findings=tuple(findings), scores=tuple(rows.items()))


def _finding_record(score: Score, label_digest: str) -> FindingRecord:
    numbers = {
        field: None if math.isnan(value) else round(value, 12)
        for field, value in asdict(score).items()
        if field in FindingRecord.model_fields
    }
    return FindingRecord(labels=label_digest, **numbers)
