"""Find promoted versions that would not pass today."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlflow.exceptions import MlflowException

from candor_registry.gate.decision import Decision, Obstacle
from candor_registry.gate.stored import judge
from candor_registry.registry.catalogue import Model, Registry, Version
from candor_registry.registry.connection import files_are_gone
from candor_registry.registry.model_files import current_digest
from candor_registry.registry.promotion import trust_notes
from candor_registry.result import CandidateResult, Result


@dataclass(frozen=True)
class Audit:
    models: list[str]
    result: Result
    holds: list[list[str]]
    """What each of the result's candidates is promoted to."""

    def to_dict(self) -> dict[str, Any]:
        document = {**self.result.to_dict(), "models": self.models}
        for candidate, holds in zip(document["candidates"], self.holds, strict=True):
            candidate["holds"] = holds
        return document


def audit(registry: Registry, names: Sequence[str]) -> Audit:
    models = registry.governed_models(names)
    candidates, holdings = [], []
    for model in models:
        versions = registry.versions(model)
        for version in versions:
            decision = judge(model, version, registry.trust)
            holds = version.promotions(decision)
            admits_any = decision.policy is not None and decision.policy.rule.admit == "any"
            if version is versions[-1] and model.has_policy and not admits_any:
                holds.append("latest")
            if holds:
                decision = _with_its_files(registry, model, version, decision)
                candidates.append(
                    CandidateResult.of(decision, model.name, version.number, version.run_id)
                )
                holdings.append(holds)
    passed = all(candidate.verdict == "pass" for candidate in candidates)
    result = Result("pass" if passed else "blocked", candidates, notes=trust_notes(registry))
    return Audit([model.name for model in models], result, holdings)


def _with_its_files(
    registry: Registry, model: Model, version: Version, decision: Decision
) -> Decision:
    if not decision.passed:
        return decision
    try:
        digest = current_digest(version)
    except (MlflowException, OSError) as error:
        if not files_are_gone(error):
            raise
        gone = Obstacle("bad_record", "The version's files are gone.")
        return Decision(decision.policy, decision.record, obstacle=gone)
    return judge(model, version, registry.trust, files_digest=digest)
