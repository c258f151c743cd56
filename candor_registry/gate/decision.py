"""The one decision. Every command and the MLflow plugin get their verdict here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Literal

from candor_registry.errors import format_list, pluralise
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.metric.bounds import METRIC_VERSION, bounds
from candor_registry.metric.sample_size import positive_patients_needed
from candor_registry.notices import Notice

Status = Literal["supported", "unproven", "failed", "too_few"]

# Comparisons with a limit allow this much for rounding, toward blocking.
_ROUNDING = 1e-9


def _exceeds(rate: float, limit: float | None) -> bool:
    return limit is not None and not rate < limit - _ROUNDING


@dataclass(frozen=True)
class FindingResult:
    """One finding's score under the rule. An undefined number is NaN."""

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
    """A rough estimate, in all, for an unproven finding."""

    @property
    def exceeds_positive_rate(self) -> bool:
        return _exceeds(self.positive_rate, self.max_positive_rate)

    @property
    def blocks(self) -> bool:
        return self.gated and self.status != "supported" and not self.waived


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
    ]
    reason: str


@dataclass(frozen=True)
class Decision:
    policy: Policy | None
    record: Record | None = None
    findings: Mapping[str, FindingResult] = field(default_factory=dict)
    block_reason: BlockReason | None = None
    waivers: tuple[Waiver, ...] = ()
    """Those in force."""
    notes: tuple[Notice, ...] = ()

    @property
    def blocking(self) -> list[str]:
        if self.policy is None or self.wholly_waived:
            return []
        if self.block_reason:
            return self.policy.gated
        return [name for name, finding in self.findings.items() if finding.blocks]

    @property
    def wholly_waived(self) -> bool:
        return any(waiver.finding is None for waiver in self.waivers)

    @property
    def passed(self) -> bool:
        return self.policy is not None and not self.blocking

    @property
    def verdict(self) -> Literal["pass", "blocked"]:
        return "pass" if self.passed else "blocked"

    @property
    def gated_scores(self) -> list[float]:
        return [finding.score for finding in self.findings.values() if finding.gated]

    @property
    def mean_score(self) -> float:
        """Over gated findings; NaN if any of them is undefined."""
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
) -> Decision:
    """Judge a record, or the lack of a usable one, under a policy.

    ``location`` is where the version's files are stored, and ``files_digest`` what they hold now,
    if the caller has read them.
    """
    today = today or datetime.now(UTC).date()
    usable = record if isinstance(record, Record) else None
    block_reason = record if isinstance(record, BlockReason) else None
    if usable and (problem := _other_files(usable, location, files_digest)):
        usable, block_reason = None, BlockReason("bad_record", problem)
    if usable:
        block_reason = _training_block(usable)
        # An overlap with the policy's patients holds whichever findings were scored.
        overlaps = (
            block_reason
            and block_reason.kind == "overlap"
            and usable.data == policy.data.fingerprint
        )
        if not overlaps and (problem := _staleness(policy, usable)):
            block_reason = BlockReason("stale", problem)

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

    findings = {}
    if usable and not block_reason:
        waived = {waiver.finding for waiver in in_force}
        findings = {
            name: _judge_finding(name, policy, usable, waived=bool(waived & {name, None}))
            for name in policy.findings
        }
    return Decision(policy, usable, findings, block_reason, tuple(in_force), tuple(notes))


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
    if record.data != policy.data.fingerprint:
        return "It was scored on other data than the policy's."
    if missing := [name for name in policy.findings if name not in record.findings]:
        return f"It has no score for {format_list(missing)}."
    relabelled = [
        name
        for name, finding in policy.findings.items()
        if record.findings[name].labels != finding.labels
    ]
    return f"It was scored on other labels for {format_list(relabelled)}." if relabelled else None


def _training_block(record: Record) -> BlockReason | None:
    """An encoder can pass by remembering patients, so then its scores say nothing."""
    if record.training is None:
        return None
    if record.training.data != record.data:
        return BlockReason(
            "unchecked", "Its training patients were compared with other data than the policy's."
        )
    if overlap := record.training.overlap:
        return BlockReason(
            "overlap",
            f"It was trained on {pluralise(overlap, 'patient')} of the evaluation data, "
            "so its scores may come from memory.",
        )
    return None


def _judge_finding(name: str, policy: Policy, record: Record, *, waived: bool) -> FindingResult:
    scored, limit = record.findings[name], policy.max_score(name)
    score, se, positive_rate, negative_rate = (
        math.nan if value is None else value
        for value in (scored.score, scored.se, scored.positive_rate, scored.negative_rate)
    )
    patients = scored.positive_patients, scored.negative_patients
    lower, upper = bounds(score, se, *patients, policy.rule.confidence)
    status: Status
    if min(patients) < policy.rule.min_patients:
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
        needed = positive_patients_needed(score, se, *patients, policy.rule.confidence, limit)
    return FindingResult(
        score=score,
        lower=lower,
        upper=upper,
        positive_rate=positive_rate,
        negative_rate=negative_rate,
        positives=scored.positives,
        negatives=scored.negatives,
        positive_patients=scored.positive_patients,
        negative_patients=scored.negative_patients,
        prevalence=policy.findings[name].prevalence,
        sites_left_out=scored.sites_left_out,
        positives_left_out=scored.positives_left_out,
        max_score=limit,
        gated=policy.findings[name].gated,
        status=status,
        waived=waived and status != "supported",
        max_positive_rate=policy.max_positive_rate(name),
        positive_patients_needed=needed,
    )
