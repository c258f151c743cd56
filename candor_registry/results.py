"""What the commands return. The attributes of these classes are the fields of their JSON."""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from candor_registry.encoders.settings import display_name
from candor_registry.errors import EXIT_BLOCKED, EXIT_PASSED, as_candor_error
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.decision import Decision
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.messages import decision_notices, next_steps, reasons
from candor_registry.gate.schema.policy import Policy
from candor_registry.notices import Notice

logger = logging.getLogger(__name__)

Verdict = Literal["pass", "blocked", "error"]

SCHEMA = 1


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, Notice):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_document(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields as plain JSON values, with the format's version and null for NaN."""
    return {"schema": SCHEMA, **_as_json(fields)}


def json_text(document: Mapping[str, Any]) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


@dataclass(frozen=True)
class Failure:
    """An error as a result holds it: the message for the user, and the command's exit code."""

    message: str
    exit_code: int

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Describe any exception. Its traceback goes to the debug log."""
        logger.debug("The cause:", exc_info=error)
        explained = as_candor_error(error)
        return cls(str(explained), explained.exit_code)


@dataclass(frozen=True)
class CandidateResult:
    """One candidate's verdict and scores.

    ``blocking`` names the findings that block it, ``reasons`` says why, and ``next_steps`` what
    would help. ``findings`` is empty if its scores do not count, as when they are out of date.
    A denied caveat or the budget of tries blocks it with no finding in ``blocking``.
    """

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
    notes: list[Notice] = field(default_factory=list)
    error: Failure | None = None
    name: str | None = None
    licence: str | None = None
    parameters: int | None = None
    training_overlap: int | None = None
    """None unless its training patients were compared with this data."""
    fingerprint: str | None = None
    """Identifies the data that it was scored on. None if no image was read."""
    pairing: dict[str, Any] | None = field(default=None, repr=False)
    """What `compare` needs for a paired test. Only an evaluation has it."""
    caveats: list[Caveat] = field(default_factory=list)
    """What its verdict did not check, or what weakens it, apart from what is about the data."""
    denied: list[str] = field(default_factory=list)
    """The codes of the caveats that block it, its own or the data's."""
    over_budget: bool = False
    """Whether it is blocked for being tried after ``max_tries`` were used up."""
    data_caveats: list[Caveat] = field(default_factory=list, repr=False)
    """Its share of `Result.caveats`, which is where the JSON has them."""

    @classmethod
    def of(
        cls,
        decision: Decision,
        model: str | None = None,
        version: str | None = None,
        run_id: str | None = None,
    ) -> Self:
        """Describe a decision, and say where in MLflow it is stored."""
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
                waiver.model_dump(
                    mode="json", include={"finding", "subgroup", "reason", "until", "by"}
                )
                for waiver in decision.waivers
            ],
            reasons=reasons(decision),
            next_steps=next_steps(decision, model, version),
            notes=decision_notices(decision),
            name=record.name if record else None,
            licence=record.licence if record else None,
            parameters=record.parameters if record else None,
            training_overlap=training.overlap if training and is_current else None,
            fingerprint=record.data if record else None,
            caveats=[each for each in decision.caveats if not each.is_about_data],
            denied=list(dict.fromkeys(each.code for each in decision.denied)),
            over_budget=decision.over_budget,
            data_caveats=[each for each in decision.caveats if each.is_about_data],
        )

    def with_all_caveats(self) -> Self:
        """Return it with the data's caveats among its own, for a result that spans data sets."""
        return replace(self, caveats=[*self.data_caveats, *self.caveats], data_caveats=[])

    @property
    def label(self) -> str:
        """What reports call this candidate."""
        if self.encoder is None:
            return f"{self.model} version {self.version}"
        return display_name(self.encoder, self.settings, self.name)


def ranking_score(findings: Mapping[str, FindingResult]) -> float:
    """Return the mean score of the gated findings, or infinity if that is undefined."""
    scores = [finding.score for finding in findings.values() if finding.gated]
    return sum(scores) / len(scores) if scores and all(map(math.isfinite, scores)) else math.inf


@dataclass(frozen=True)
class Promotion:
    """Which version holds the alias now, or would hold it after a real run."""

    alias: str
    model: str
    version: str | None
    """None for a candidate in a dry run that is not a version yet."""
    encoder: str | None
    outcome: Literal["promoted", "kept", "would_promote"]


@dataclass(frozen=True)
class FindingChange:
    """A candidate's score beside the holder's. A positive ``difference`` is worse.

    ``lower`` and ``upper`` bound the difference, and are NaN where there is no paired test.
    """

    score: float
    holder_score: float
    difference: float
    lower: float
    upper: float
    call: Literal["better", "worse", "cannot tell"]
    gated: bool


@dataclass(frozen=True)
class HolderComparison:
    """The best ``candidate`` against the version that held the alias when the run began."""

    alias: str
    holder: str
    holder_encoder: str | None
    candidate: str
    findings: dict[str, FindingChange]
    """Empty if the holder's scores do not count, as when they are out of date."""
    untested: str | None
    """Why there is no paired test, if there is none."""

    @property
    def worse(self) -> list[str]:
        """The findings on which the candidate scores visibly higher, the worst first."""
        gaps = {name: each.difference for name, each in self.findings.items()}
        return sorted((name for name in gaps if gaps[name] >= 0.0005), key=lambda n: -gaps[n])


@dataclass(frozen=True)
class Result:
    """The outcome of `evaluate`.

    Attributes:
        verdict: "pass", "blocked", or "error" if anything failed. Always test for "pass".
        candidates: Each candidate's verdict and scores, in the config's order.
        promotion: What became of the alias, if one was asked for and the run passed.
        notes: Sentences to read the verdict with, such as which rows were left out.
        error: A failure of the run as a whole. A candidate's own failure is on that candidate.
        comparison: The best candidate against the alias's holder, if the alias had one.
    """

    verdict: Verdict
    candidates: list[CandidateResult]
    promotion: Promotion | None = None
    notes: list[Notice] = field(default_factory=list)
    error: Failure | None = None
    comparison: HolderComparison | None = None

    @property
    def exit_code(self) -> int:
        """The command's exit code: 0 passed, 1 blocked, 2 wrong input, 3 any other failure."""
        failures = [self.error, *(candidate.error for candidate in self.candidates)]
        codes = [failure.exit_code for failure in failures if failure]
        return max(codes, default=EXIT_PASSED if self.verdict == "pass" else EXIT_BLOCKED)

    @property
    def alarms(self) -> list[Notice]:
        """The notes that need action whatever the verdict, such as a blocked champion."""
        notes = (note for candidate in self.candidates for note in candidate.notes)
        return list(dict.fromkeys(note for note in notes if note.is_alarm))

    @property
    def caveats(self) -> list[Caveat]:
        """What the data leaves unchecked, for every candidate. Each also has its own."""
        return list(dict.fromkeys(c for each in self.candidates for c in each.data_caveats))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON that ``--json`` writes."""
        fields, caveats = asdict(self), [asdict(each) for each in self.caveats]
        for candidate in fields["candidates"]:
            del candidate["data_caveats"]
        if self.comparison:
            fields["comparison"]["worse"] = self.comparison.worse
        return json_document({**fields, "alarms": self.alarms, "caveats": caveats})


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
    reasons_before: list[str]
    blocking_before: list[str]
    """The findings whose scores blocked it under the earlier policy."""

    @classmethod
    def of(cls, version: str, holds: list[str], before: Decision, after: Decision) -> Self:
        encoder = after.record.encoder if after.record else None
        waivers = decision_notices(after) if after.waivers else []
        why = reasons(after) or [*waivers]
        blocking = before.blocking if before.results else []
        return cls(
            version, encoder, holds, before.verdict, after.verdict, why, reasons(before), blocking
        )


@dataclass(frozen=True)
class Registration:
    """What `register` did: the policy, how it differs from the last, and who is affected."""

    policy: Policy
    outcome: Literal["registered", "unchanged", "would_register"]
    changes: list[str]
    versions: list[VersionChange]
    dropped: list[str] = field(default_factory=list)
    """The findings that the earlier policy gated, and this one does not."""
    unjudged: list[str] = field(default_factory=list)
    """The test sets that it drops, and the gated findings that it drops from a set, in words."""
    blocked_by_unjudged: list[str] = field(default_factory=list)
    """The versions that no test set which is still judged has blocked."""

    @property
    def released(self) -> list[VersionChange]:
        """The versions that were blocked, and pass under this policy."""
        return [each for each in self.versions if each.before != "pass" and each.after == "pass"]

    @property
    def may_be_released(self) -> list[VersionChange]:
        """The versions that only what is dropped blocked, and that do not pass just yet."""
        return [
            each
            for each in self.versions
            if each.after != "pass"
            and each.blocking_before
            and (
                {*each.blocking_before} <= {*self.dropped}
                or each.version in self.blocked_by_unjudged
            )
        ]


@dataclass(frozen=True)
class Coverage:
    """A finding's patients, counted in the sites that have enough patients of both labels."""

    positive_patients: int
    negative_patients: int
    sites: int
    share_left_out: float
    """The share of its positive images that lie in the other sites."""
