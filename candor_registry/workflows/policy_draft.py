"""Draft a model's next policy from a config, its data and the policy before it."""

import json
import shlex
from collections.abc import Iterable, Sequence

from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.errors import InputError, bulleted, format_list
from candor_registry.gate.builders import build_policy
from candor_registry.gate.policy_diff import changes, dropped_sets, no_longer_gated
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import BY_IDS, GatedBecause, Policy, PolicyData
from candor_registry.gate.schema.record import FindingRecord, SubgroupScore
from candor_registry.gate.schema.subgroups import PolicyAttribute
from candor_registry.recorded_caveats import caveat_texts, sites_left_out
from candor_registry.workflows.findings import (
    FROM_ALL,
    complete_findings,
    no_longer_labelled,
    stored_definitions,
)
from candor_registry.workflows.image_changes import reread_note

_RECORD_OVERHEAD = 2_000  # characters: the encoder, its settings, files, caveats and signature
_LEAST_OVERHEAD = 830  # the same without a margin, for which a short tag has no room


def complete_config(config: Config, previous: Policy | None) -> Config:
    """Spell out `all`, and take the findings and rule that are not given from the policy."""
    config = complete_findings(config, previous)
    if previous is None:
        return config
    given = config.gate.given()
    if isinstance(stored := previous.rule.subgroups, dict) and isinstance(
        given.get("subgroups"), dict
    ):
        given["subgroups"] = stored | given["subgroups"]  # only `report` ends an attribute's gate
    rule = previous.rule.model_copy(update=given)
    return config.model_copy(update={"gate": rule})


def draft_policy(config: Config, dataset: Dataset, previous: Policy | None) -> Policy:
    """Build the policy for this data, from a config that `complete_config` returned."""
    skips_columns = any(note.code == "columns_skipped" for note in dataset.notes)
    data = PolicyData(
        fingerprint=dataset.fingerprint,
        images=len(dataset),
        patients=int(dataset.patients.max()) + 1 if dataset.patient_ids else None,
        sites=int(dataset.sites.max()) + 1,
        settings=dataset.settings.described()
        | stored_definitions(config)
        | (FROM_ALL if skips_columns else {})
        | ({BY_IDS: dataset.id_column} if dataset.id_column else {})
        | reread_note(dataset, previous),
        subgroups={
            name: PolicyAttribute(digest=each.digest, sizes=tuple(each.sizes.items()))
            for name, each in dataset.subgroups.items()
        },
    )
    policy = build_policy(
        config.findings,
        dataset.labels,
        data,
        config.gate,
        model=config.model or "",
        label_digests=dataset.label_digests,
        previous=previous,
    )
    return _with_each_sets_gates(policy, dataset)


def _with_each_sets_gates(policy: Policy, dataset: Dataset) -> Policy:
    """Also gate what each test set would gate alone, so that pooling ungates nothing."""
    reasons: dict[str, GatedBecause] = {}
    for part in dataset.test_sets.values():
        undecided = [name for name in part.labels if policy.findings[name].gate is None]
        rare = [
            name
            for name in undecided
            if (part.labels[name] == 1).sum()
            < policy.rule.rare_below * (part.labels[name] >= 0).sum()
        ]
        reasons |= dict.fromkeys(rare, "rare")
        if not rare and not any(policy.findings[name].gate for name in part.labels):
            reasons |= {name: "none_rare" for name in undecided if name not in reasons}
    findings = {
        name: each.model_copy(update={"gated_because": reasons[name]})
        if name in reasons and each.gated_because != "rare"
        else each
        for name, each in policy.findings.items()
    }
    return policy.model_copy(update={"findings": findings})


def no_longer_judged(old: Policy, new: Policy) -> list[str]:
    """Name the test sets that ``new`` drops, and the gated findings that it drops from a set."""
    unlabelled = [f"{finding} in test set {name}" for name, finding in no_longer_labelled(old, new)]
    return [*(f"test set {name}" for name in dropped_sets(old, new)), *unlabelled]


def check_matches(
    stored: Policy, draft: Policy, named: Iterable[str], flags: Sequence[tuple[str, str]] | None
) -> None:
    """Refuse a run that differs from the stored policy, with advice that drops no gated finding.

    Args:
        stored: The model's policy.
        draft: The policy that this run's config and data would give.
        named: The findings that the run named, with `all` not yet spelt out.
        flags: The data flags that would repeat the run's config, or None if it came from Python.
    """
    if not (differences := changes(stored, draft)):
        return
    heading = f"This config and data differ from the policy of {stored.model}:"
    lines, dropped = [bulleted(heading, differences)], no_longer_gated(stored, draft)
    if ungated := [name for name in dropped if name in draft.findings]:
        lines.append(
            f"The policy gates {format_list(ungated)}, so remove `gate: false` there. To see what "
            "would pass without that gate, use `candor-registry register --dry-run`."
        )
        raise InputError("\n".join(lines))
    if unjudged := no_longer_judged(stored, draft):
        lines.append(
            f"This run no longer judges {format_list(unjudged)}. If that is meant, see which "
            "versions it would release, with `candor-registry register --dry-run`."
        )
    arguments = [("--model", stored.model), *(flags or ())]
    if dropped:
        typed = {value.strip().casefold() for flag, value in arguments if flag == "--finding"}
        kept = [name for name in (*named, *dropped) if name.casefold() not in typed]
        arguments += [("--finding", name) for name in kept]
        lines.append(
            f"The policy gates {format_list(dropped)}, which this run leaves out. Name the "
            "policy's findings too, with --finding or under `findings`, in this and later runs."
        )
    command = shlex.join(["candor-registry", "register", *(w for pair in arguments for w in pair)])
    how = "" if flags is not None else ", with this config saved as candor.yaml"
    lines.append(
        f"If {'the rest of ' if dropped else ''}the change is meant, first run this{how}. "
        f"It keeps every gated finding.\n  {command}"
    )
    raise InputError("\n".join(lines))


def check_record_fits(
    policy: Policy, previous: Policy | None, dataset: Dataset, tag_length: int
) -> None:
    """Refuse a policy with so many findings that a version's scores would not fit in their tag."""
    # Findings that are in force already may have fitted, so they are refused only if they cannot.
    is_new = previous is None or previous.findings.keys() != policy.findings.keys()
    rate = round(1 / 3, 12) if is_new else 0.5
    scores = {
        name: {
            **dict.fromkeys(
                FindingRecord.model_fields, max(each.positives, each.negatives) * is_new
            ),
            **dict.fromkeys(("score", "se", "positive_rate", "negative_rate"), rate),
            "labels": "0" * 32,
        }
        for name, each in policy.findings.items()
    }
    caveats = caveat_texts(dataset.notes) | sites_left_out(
        dataset.labels, dataset.patients, dataset.sites, dataset.site_names, dataset.row_names
    )
    length = len(json.dumps([scores, caveats], separators=(",", ":"), ensure_ascii=False))
    overhead, otherwise = _RECORD_OVERHEAD, "run without a model"
    if tag_length < tags.MAX_RECORD_LENGTH:
        overhead, otherwise = _LEAST_OVERHEAD, "use MLflow 3"
    if length > (room := tag_length - overhead * is_new):
        raise InputError(
            f"The scores of {len(scores):,} findings do not fit in one MLflow tag, so "
            f"{policy.model} cannot have them all. Name at most about "
            f"{len(scores) * room // length:,} under `findings`, or {otherwise}."
        )
    pairs = len(scores) * sum(len(each.names) for each in dataset.subgroups.values())
    free = min(tag_length, tags.MYSQL_TAG_BYTES) - overhead - length
    if pairs and (most := _subgroup_scores_that_fit(dataset, free)) < pairs:
        raise InputError(
            f"{len(scores):,} findings in {pairs // len(scores):,} subgroups make {pairs:,} "
            f"scores, and about {max(most, 0):,} fit in one MLflow tag. Use fewer findings or "
            f"subgroups, or {otherwise}."
        )


def _subgroup_scores_that_fit(dataset: Dataset, free: int) -> int:
    """Return how many scores of subgroups fit into so many characters of a record."""
    names = [[*dataset.labels, *each.names] for each in dataset.subgroups.values()]
    room = free - len(json.dumps(names)) - 100 * len(names)
    widest = [round(1 / 3, 12)] * 4 + [len(dataset)] * (len(SubgroupScore._fields) - 4)
    return room // (len(json.dumps(widest, separators=(",", ":"))) + 1)
