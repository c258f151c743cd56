"""What ``diagnose`` found, laid over the result of an evaluation."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from candor_registry.diagnostics.interpretation import reading
from candor_registry.diagnostics.suite import Diagnosis
from candor_registry.diagnostics.trends import Trends
from candor_registry.encoders.settings import labelled
from candor_registry.gate.decision import FindingResult
from candor_registry.results import CandidateResult, Result, json_document


@dataclass(frozen=True)
class Explained:
    name: str
    finding: FindingResult
    diagnosis: Diagnosis

    @property
    def reading(self) -> list[str]:
        return reading(self.diagnosis, self.finding.status, self.finding.score)


@dataclass(frozen=True)
class DiagnosedCandidate:
    result: CandidateResult
    diagnoses: Mapping[str, Diagnosis]
    """Empty if the candidate failed."""

    @property
    def label(self) -> str:
        return self.result.name or labelled(str(self.result.encoder), self.result.settings)

    @property
    def explained(self) -> list[Explained]:
        findings = self.result.findings
        return [Explained(name, findings[name], each) for name, each in self.diagnoses.items()]

    def gaps(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each analysis that has no number, why, and for which findings; none stands for all."""
        missing: dict[tuple[str, str], list[str]] = {}
        for finding, diagnosis in self.diagnoses.items():
            for name, analysis in vars(diagnosis).items():
                if analysis.reason and name != "across_candidates":
                    missing.setdefault((name, analysis.reason), []).append(finding)
        for (name, reason), findings in missing.items():
            yield name, reason, findings if len(findings) < len(self.diagnoses) else []


@dataclass(frozen=True)
class Diagnosed:
    overall: Result
    """Its verdict, notes and error; its candidates are those below."""
    candidates: list[DiagnosedCandidate]
    across_candidates: Trends
    """Of each candidate's mean score over the explained findings."""

    @property
    def result(self) -> Result:
        return replace(self.overall, candidates=[each.result for each in self.candidates])

    def only(self, candidate: DiagnosedCandidate) -> "Diagnosed":
        overall = Result(candidate.result.verdict, [], notes=self.overall.notes)
        return replace(self, overall=overall, candidates=[candidate])

    def to_dict(self) -> dict[str, Any]:
        document = self.result.to_dict()
        for fields, candidate in zip(document["candidates"], self.candidates, strict=True):
            for finding in fields["findings"].values():
                finding.update(diagnosis=None, reading=[])
            for each in candidate.explained:
                fields["findings"][each.name].update(
                    diagnosis=asdict(each.diagnosis), reading=each.reading
                )
        return json_document({**document, "across_candidates": asdict(self.across_candidates)})
