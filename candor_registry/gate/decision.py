"""The one decision. Every command and the MLflow plugin get their verdict here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Literal

from candor_registry.errors import format_list, pluralise
from candor_registry.gate.caveats import Caveat, find_caveats, unknown_caveats
from candor_registry.gate.finding_rule import (
    FindingResult,
    JudgedScore,
    SubgroupResult,
    apply_rule,
    is_under_limit,
)
from candor_registry.gate.schema.documents import Scope
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.subgroups import split_subgroup
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.metric.bounds import METRIC_VERSION
from candor_registry.notices import Notice


@dataclass(frozen=True)
class BlockReason:
    """Why a version cannot be judged by its scores at all."""

    kind: Literal[
        "no_policy",
        "bad_policy",
        "unscored",
        "bad_record",
        "newer_format",
        "stale",
        "overlap",
        "unchecked",
        "superseded",
        "precomputed",
    ]
    reason: str


@dataclass(frozen=True)
class Decision:
    """A version's verdict, with all that it rests on.

    It passes when there is a ``policy``, no finding is `blocking`, no caveat is `denied`, and it
    is not `over_budget`. ``results`` has an entry for each of the policy's findings, on all cases
    and in each subgroup, unless a ``block_reason`` says why the ``record`` cannot be judged.
    ``waivers`` are those in force, and ``notes`` name the others. ``tries`` counts the encoders
    tried on this data so far.
    """

    policy: Policy | None
    record: Record | None = None
    results: Mapping[Scope, JudgedScore] = field(default_factory=dict)
    block_reason: BlockReason | None = None
    waivers: tuple[Waiver, ...] = ()
    notes: tuple[Notice, ...] = ()
    tries: int = 1

    @cached_property
    def findings(self) -> Mapping[str, FindingResult]:
        """Each finding's result on all cases, with those in its subgroups."""
        findings = {}
        for (name, subgroup), result in self.results.items():
            if isinstance(result, FindingResult):
                findings[name] = replace(result, subgroups={})
            else:
                assert subgroup is not None
                assert isinstance(result, SubgroupResult)
                attribute, value = split_subgroup(subgroup)
                findings[name].subgroups.setdefault(attribute, {})[value] = result
        return findings

    @property
    def blocking_results(self) -> dict[Scope, JudgedScore]:
        return {scope: result for scope, result in self.results.items() if result.blocks}

    @property
    def blocking(self) -> list[str]:
        """The findings that block in any scope. With a ``block_reason``, all gated ones do."""
        if self.policy is None or self.wholly_waived:
            return []
        if self.block_reason:
            return self.policy.gated
        return list(dict.fromkeys(scope.finding for scope in self.blocking_results))

    @property
    def has_overlap(self) -> bool:
        """Whether the encoder was trained on patients of the policy's data."""
        return self.block_reason is not None and self.block_reason.kind == "overlap"

    @property
    def wholly_waived(self) -> bool:
        return any(waiver.is_for_whole_version for waiver in self.waivers)

    @cached_property
    def without_waivers(self) -> "Decision":
        """The decision that would stand if the version had no waiver."""
        results = {scope: replace(each, waived=False) for scope, each in self.results.items()}
        return replace(self, results=results, waivers=())

    @cached_property
    def caveats(self) -> tuple[Caveat, ...]:
        return find_caveats(self)

    @property
    def denied(self) -> list[Caveat]:
        """The caveats that block. A waiver of the whole version lifts all of them but `waived`."""
        deny = self.policy.rule.deny if self.policy else ()
        if self.wholly_waived:
            deny = ("waived",) if "waived" in deny else ()
        return [caveat for caveat in self.caveats if caveat.code in deny] if deny else []

    @property
    def over_budget(self) -> bool:
        """Whether its encoder was tried after the policy's ``max_tries`` were used up."""
        budget = self.policy.rule.max_tries if self.policy else None
        tries = self.record.tries if self.record and self.results else None
        return bool(budget and tries and tries.number > budget and not self.wholly_waived)

    def unproven_at(self, confidence: float) -> list[Scope]:
        """Return the results that must be supported and are, but not at this confidence."""
        assert self.record is not None
        scores = self.record.by_scope()
        return [
            scope
            for scope, result in self.results.items()
            if result.status == "supported"
            and replace(result, status="unproven").blocks
            and not is_under_limit(scores[scope], confidence, result.max_score)
        ]

    @property
    def passed(self) -> bool:
        return self.policy is not None and not (self.blocking or self.over_budget or self.denied)

    @property
    def verdict(self) -> Literal["pass", "blocked"]:
        return "pass" if self.passed else "blocked"

    @property
    def gated_scores(self) -> list[float]:
        return [finding.score for finding in self.findings.values() if finding.gated]

    @property
    def mean_score(self) -> float:
        """The mean score of the gated findings, or NaN if any of them is undefined."""
        scores = self.gated_scores
        return sum(scores) / len(scores) if scores else math.nan


def decide(
    policy: Policy,
    record: Record | BlockReason,
    waivers: Sequence[Waiver] = (),
    *,
    location: str | None = None,
    files_digest: str | None = None,
    today: date | None = None,
    tries: int | None = None,
) -> Decision:
    """Judge a record, or the lack of a usable one, under a policy.

    Args:
        policy: The findings, their data and the rule.
        record: The scores, or why there are none. Scores of other files or other data block.
        waivers: The version's waivers. One that expired, or is for other files, gives a notice.
        location: Where the version's files are stored. None for scores without a version.
        files_digest: What those files hold now, if the caller has read them.
        today: The day in UTC by which waivers expire.
        tries: How many encoders have been tried on the policy's data by now, if that is known.
    """
    today = today or datetime.now(UTC).date()
    usable = record if isinstance(record, Record) else None
    block_reason = record if isinstance(record, BlockReason) else None
    if usable and (problem := _other_files(usable, location, files_digest)):
        usable, block_reason = None, BlockReason("bad_record", problem)
    if usable:
        block_reason = _record_block(policy, usable)

    digest = files_digest or (usable.files.digest if usable and usable.files else None)
    in_force, notes = [], []
    for waiver in waivers:
        if waiver.files.location != location or digest not in (None, waiver.files.digest):
            text = f"The waiver for {waiver.subject} is void: it is for other files."
            notes.append(Notice("waiver_void", text, waiver.finding))
        elif waiver.until < today:
            text = f"The waiver for {waiver.subject} expired after {waiver.until}."
            notes.append(Notice("waiver_expired", text, waiver.finding, until=waiver.until))
        else:
            in_force.append(waiver)

    results = {}
    if usable and not block_reason:
        scores = usable.by_scope()
        reported = [scope for scope in scores if scope.finding in policy.findings]
        for scope in dict.fromkeys([*map(Scope, policy.findings), *reported]):
            waived = any(waiver.covers(scope) for waiver in in_force)
            results[scope] = apply_rule(policy, scope, scores[scope], waived)
    stored = usable.tries if usable else None
    tried = max(tries or 1, *((stored.number, stored.total) if stored else (1,)))
    return Decision(policy, usable, results, block_reason, tuple(in_force), tuple(notes), tried)


def _other_files(record: Record, location: str | None, files_digest: str | None) -> str | None:
    if (record.files.location if record.files else None) != location:
        return "The record is for other files than this version's."
    if record.files and files_digest not in (None, record.files.digest):
        return "The version's files changed after it was scored."
    return None


def _staleness(policy: Policy, record: Record) -> str | None:
    if record.metric != METRIC_VERSION:
        return (
            f"It was scored with version {record.metric} of the metric, "
            f"and this release uses version {METRIC_VERSION}."
        )
    if why := policy.data.why_reread(record.data):
        return f"It was scored before {why}."
    if record.data != policy.data.fingerprint:
        return "It was scored on other data than the policy's."
    for name, fixed in policy.data.subgroups.items():
        if (scored := (record.subgroups or {}).get(name)) is None:
            return f"It has no scores in the subgroups by {name}."
        if scored.digest != fixed.digest:
            return f"It was scored on other subgroups by {name} than the policy's."
    scores = record.by_scope()
    if missing := [str(scope) for scope in policy.scopes if scope not in scores]:
        return f"It has no score for {format_list(missing)}."
    relabelled = [
        name
        for name, finding in policy.findings.items()
        if record.findings[name].labels != finding.labels
    ]
    if relabelled:
        return f"It was scored on other labels for {format_list(relabelled)}."
    if unknown := unknown_caveats(policy, record):
        return (
            f"The policy denies {format_list(unknown)}, and it was scored before caveats were "
            "recorded."
        )
    if policy.rule.max_tries and record.tries is None:
        return "The policy sets max_tries, and it was scored before tries were counted."
    return None


def _record_block(policy: Policy, record: Record) -> BlockReason | None:
    """Return why the scores say nothing here: they are stale, or may come from memory."""
    training = record.training
    # An overlap with the policy's patients holds whichever findings were scored.
    if training and training.overlap and training.data == record.data == policy.data.fingerprint:
        return BlockReason(
            "overlap",
            f"It was trained on {pluralise(training.overlap, 'patient')} of the evaluation data, "
            "so its scores may come from memory.",
        )
    if record.of and not policy.rule.accept_embeddings:
        return BlockReason(
            "precomputed",
            "Its scores come from a file of vectors, and the policy lacks `accept_embeddings`.",
        )
    if problem := _staleness(policy, record):
        return BlockReason("stale", problem)
    if training and training.data != record.data:
        return BlockReason(
            "unchecked", "Its training patients were compared with other data than the policy's."
        )
    return None
