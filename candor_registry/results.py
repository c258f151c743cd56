"""What the commands found. The attributes are the JSON's fields."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from candor_registry.errors import EXIT_BLOCKED, EXIT_PASSED, CandorError
from candor_registry.gate.decision import Decision, FindingResult
from candor_registry.gate.messages import decision_notices, next_steps, reasons
from candor_registry.gate.schema.documents import Document
from candor_registry.gate.schema.policy import Policy

Verdict = Literal["pass", "blocked", "error"]

SCHEMA = 1
ALARM = "WARNING: "
"""Starts a candidate's note that someone must act on, whatever the verdict."""


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_document(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Any command's JSON: it names its format, and an undefined number is null."""
    return {"schema": SCHEMA, **_without_nan(fields)}


def json_text(document: Mapping[str, Any]) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


@dataclass(frozen=True)
class Failure:
    message: str
    exit_code: int

    @classmethod
    def of(cls, error: CandorError) -> Self:
        return cls(str(error), error.exit_code)


@dataclass(frozen=True)
class CandidateResult:
    encoder: str | None
    revision: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    model: str | None = None
    version: str | None = None
    run_id: str | None = None
    verdict: Verdict = "error"
    blocking: list[str] = field(default_factory=list)
    findings: dict[str, FindingResult] = field(default_factory=dict)
    waivers: list[dict[str, Any]] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: Failure | None = None
    name: str | None = None
    licence: str | None = None
    parameters: int | None = None
    training_overlap: int | None = None
    """None unless its training patients were compared with this data."""
    fingerprint: str | None = None
    """Of the data that it was scored on. None if no image was read."""
    pairing: dict[str, Any] | None = field(default=None, repr=False)
    """What `compare` needs for a paired test. Only an evaluation has it."""

    @classmethod
    def of(
        cls,
        decision: Decision,
        model: str | None = None,
        version: str | None = None,
        run_id: str | None = None,
    ) -> Self:
        record = decision.record
        training = record.training if record else None
        is_current = record and training and training.data == record.data
        return cls(
            encoder=record.encoder if record else None,
            revision=record.revision if record else None,
            settings=dict(record.settings) if record else {},
            model=model,
            version=version,
            run_id=run_id,
            verdict=decision.verdict,
            blocking=decision.blocking,
            findings=dict(decision.findings),
            waivers=[
                waiver.model_dump(mode="json", include={"finding", "reason", "until"})
                for waiver in decision.waivers
            ],
            reasons=reasons(decision),
            next_steps=next_steps(decision, model, version),
            notes=[*decision_notices(decision)],
            name=record.name if record else None,
            licence=record.licence if record else None,
            parameters=record.parameters if record else None,
            training_overlap=training.overlap if training and is_current else None,
            fingerprint=record.data if record else None,
        )


@dataclass(frozen=True)
class Outcome:
    """A candidate's result, with the decision behind it if it got that far."""

    result: CandidateResult
    decision: Decision = field(default_factory=lambda: Decision(None))

    def with_pairing(self, pairing: Document) -> Self:
        return replace(self, result=replace(self.result, pairing=pairing.fields()))


@dataclass(frozen=True)
class Promotion:
    alias: str
    model: str
    version: str | None
    """None for a candidate in a dry run that is not a version yet."""
    encoder: str | None
    outcome: Literal["promoted", "kept", "would_promote"]


@dataclass(frozen=True)
class Result:
    """``verdict`` is "pass", "blocked", or "error" if anything failed. Test for "pass"."""

    verdict: Verdict
    candidates: list[CandidateResult]
    promotion: Promotion | None = None
    notes: list[str] = field(default_factory=list)
    error: Failure | None = None

    @property
    def exit_code(self) -> int:
        failures = [self.error, *(candidate.error for candidate in self.candidates)]
        codes = [failure.exit_code for failure in failures if failure]
        return max(codes, default=EXIT_PASSED if self.verdict == "pass" else EXIT_BLOCKED)

    @property
    def alarms(self) -> list[str]:
        notes = (note for candidate in self.candidates for note in candidate.notes)
        return list(dict.fromkeys(note for note in notes if note.startswith(ALARM)))

    def to_dict(self) -> dict[str, Any]:
        """The JSON that ``--json`` writes."""
        return json_document({**asdict(self), "alarms": self.alarms})


def result_text(result: Result) -> str:
    return json_text(result.to_dict())


@dataclass(frozen=True)
class VersionChange:
    """What a new policy does to one version."""

    version: str
    encoder: str | None
    holds: list[str]
    before: Verdict
    after: Verdict
    reasons: list[str]

    @classmethod
    def of(cls, version: str, holds: list[str], before: Decision, after: Decision) -> Self:
        encoder = after.record.encoder if after.record else None
        why = reasons(after) or [*(decision_notices(after) if after.waivers else [])]
        return cls(version, encoder, holds, before.verdict, after.verdict, why)


@dataclass(frozen=True)
class Registration:
    policy: Policy
    outcome: Literal["registered", "unchanged", "would_register"]
    changes: list[str]
    versions: list[VersionChange]


@dataclass(frozen=True)
class Coverage:
    """A finding's patients, counted in the sites that have enough patients of both labels."""

    positive_patients: int
    negative_patients: int
    sites: int
