"""`audit`: find promoted versions that would not pass today."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from candor_registry.gate.messages import policy_notices
from candor_registry.gate.stored import judge
from candor_registry.registry.client import open_registry
from candor_registry.registry.pages.client import refresh_pages
from candor_registry.registry.versions.integrity import judge_with_files
from candor_registry.registry.versions.promotion import trust_notes
from candor_registry.results import CandidateResult, Result


@dataclass(frozen=True)
class Audit:
    """The models that were checked, and a result whose candidates are their promoted versions."""

    models: list[str]
    result: Result
    holds: list[list[str]]
    """What each of the result's candidates is promoted to."""

    def to_dict(self) -> dict[str, Any]:
        document = {**self.result.to_dict(), "models": self.models}
        for candidate, holds in zip(document["candidates"], self.holds, strict=True):
            candidate["holds"] = holds
        return document


def audit(names: Sequence[str], *, refresh: bool = False) -> Audit:
    """Judge every promoted version of the named models, or of all governed ones, by its files.

    With ``refresh``, it also brings the models' pages in MLflow up to date.
    """
    candidates, holdings = [], []
    with open_registry() as registry:
        for model in (models := registry.governed_models(names)):
            if refresh:
                refresh_pages(registry, model.name)
            for version in (versions := registry.maybe_promoted(model)):
                by_tags = judge(model, version, registry.trust)
                newest = model.has_policy and version is versions[-1]
                if holds := version.promotions(by_tags, newest=newest):
                    decision = judge_with_files(registry, model, version)
                    found = CandidateResult.of(decision, model.name, version.number, version.run_id)
                    notes = [*found.notes, *policy_notices(decision.policy)]
                    candidates.append(replace(found.with_all_caveats(), notes=notes))
                    holdings.append(holds)
    passed = all(candidate.verdict == "pass" for candidate in candidates)
    result = Result("pass" if passed else "blocked", candidates, notes=trust_notes(registry))
    return Audit([model.name for model in models], result, holdings)
