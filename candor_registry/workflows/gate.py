"""`gate`: judge a stored version under today's policy."""

from candor_registry.gate.decision import Decision
from candor_registry.gate.messages import policy_notices
from candor_registry.registry.client import Registry, Version, open_registry
from candor_registry.registry.versions.promotion import trust_notes
from candor_registry.results import CandidateResult, Result


def gate(uri: str) -> Result:
    """Judge the version from its tags alone, without reading any data or file."""
    with open_registry() as registry:
        version = registry.resolve(uri)
        return gate_result(registry, version, registry.judge(version))


def gate_result(registry: Registry, version: Version, decision: Decision) -> Result:
    """Describe a decision on one version as a command's result."""
    notes = [*policy_notices(decision.policy), *trust_notes(registry)]
    candidate = CandidateResult.of(decision, version.model, version.number, version.run_id)
    return Result(decision.verdict, [candidate], notes=notes)
