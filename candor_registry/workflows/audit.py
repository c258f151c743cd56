"""Find promoted versions that would not pass today."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from candor_registry.gate.messages import policy_notices
from candor_registry.gate.stored import judge
from candor_registry.registry.client import Registry
from candor_registry.registry.versions.integrity import judge_with_files
from candor_registry.registry.versions.promotion import trust_notes
from candor_registry.results import CandidateResult, Result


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
            newest = model.has_policy and version is versions[-1]
            if holds := version.promotions(judge(model, version, registry.trust), newest=newest):
                decision = judge_with_files(registry, model, version)
                candidate = CandidateResult.of(decision, model.name, version.number, version.run_id)
                candidate.notes.extend(policy_notices(decision.policy))
                candidates.append(candidate)
                holdings.append(holds)
    passed = all(candidate.verdict == "pass" for candidate in candidates)
    result = Result("pass" if passed else "blocked", candidates, notes=trust_notes(registry))
    return Audit([model.name for model in models], result, holdings)
