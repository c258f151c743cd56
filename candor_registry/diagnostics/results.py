"""What `diagnose` found, laid over the result of an evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from candor_registry.diagnostics.interpretation import NOTHING_TO_DROP, interpret, shortcuts_tested
from candor_registry.diagnostics.suite import Diagnosis, LinearHeadsByFinding
from candor_registry.diagnostics.trends import Trends
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.notices import Notice
from candor_registry.results import CandidateResult, Result, json_document


@dataclass(frozen=True)
class DiagnosedCandidate:
    """A candidate's result, with each finding's diagnosis. One that failed has the result alone."""

    result: CandidateResult
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)
    record: Record | None = None
    linear_heads: LinearHeadsByFinding = field(default_factory=dict)
    data_notes: Sequence[Notice] = ()
    """What its vectors show about the data, such as near copies."""

    def reading(self, name: str) -> list[str]:
        """Return one finding's diagnosis in plain words."""
        return interpret(self.diagnoses[name], self.result.findings[name])

    def gaps(self) -> Iterator[tuple[str, str, list[str]]]:
        """Yield each analysis that tested nothing, why, and for which findings (none means all)."""
        missing: dict[tuple[str, str], list[str]] = {}
        for finding, diagnosis in self.diagnoses.items():
            for name, analysis in vars(diagnosis).items():
                reason = analysis.reason
                if name == "shortcuts" and not any(shortcuts_tested(analysis)):
                    reason = reason or NOTHING_TO_DROP
                if reason and name != "across_candidates":
                    missing.setdefault((name, reason), []).append(finding)
        for (name, reason), findings in missing.items():
            yield name, reason, findings if len(findings) < len(self.diagnoses) else []


@dataclass(frozen=True)
class DiagnosisResult:
    """All that one `diagnose` found."""

    overall: Result
    """Gives the verdict and the notes. For the candidates, read the next field."""
    candidates: list[DiagnosedCandidate]
    across_candidates: Trends
    """Of each candidate's mean score over the diagnosed findings."""
    policy: Policy
    """The policy that the verdicts were judged under."""
    policy_is_stored: bool
    """False if the model has no policy yet, or none is named, so that the config gave the rule."""
    judged_at: datetime
    """When that policy was read, in UTC."""

    @property
    def summary(self) -> Result:
        """The result as `evaluate` would give it, without the analyses."""
        return replace(self.overall, candidates=[each.result for each in self.candidates])

    def only(self, candidate: DiagnosedCandidate) -> Self:
        """Return the part that belongs in one candidate's run."""
        foreign = {n for each in self.candidates for n in each.data_notes} - {*candidate.data_notes}
        notes = [note for note in self.overall.notes if note not in foreign]
        overall = Result(candidate.result.verdict, [], notes=notes)
        return replace(self, overall=overall, candidates=[candidate])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `evaluate`, with a ``diagnosis`` and a ``reading`` in each finding."""
        document = self.summary.to_dict()
        for fields, candidate in zip(document["candidates"], self.candidates, strict=True):
            for name, finding in fields["findings"].items():
                finding.update(diagnosis=None, reading=[])
                if diagnosis := candidate.diagnoses.get(name):
                    finding.update(diagnosis=asdict(diagnosis), reading=candidate.reading(name))
        return json_document({**document, "across_candidates": asdict(self.across_candidates)})
