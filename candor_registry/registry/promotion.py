"""Set aliases, each only after the gate."""

import math
from collections.abc import Sequence
from dataclasses import replace

from candor_registry.errors import CandorError
from candor_registry.gate.decision import Decision
from candor_registry.gate.reasons import policy_notes, reasons
from candor_registry.registry.catalogue import Registry, Version
from candor_registry.result import CandidateResult, Outcome, Promotion, Result


def gate_result(registry: Registry, version: Version, decision: Decision) -> Result:
    notes = policy_notes(decision.policy) if decision.policy else []
    if not registry.trust.keys:
        notes.append("No keys are trusted here: signatures unchecked.")
    candidate = CandidateResult.of(decision, version.model, version.number, version.run_id)
    return Result(decision.verdict, [candidate], notes=notes)


def promote(registry: Registry, version: Version, alias: str) -> Result:
    result = gate_result(registry, version, registry.judge(version))
    if result.verdict != "pass":
        return result
    registry.client.set_registered_model_alias(version.model, alias, version.number)
    encoder = result.candidates[0].encoder
    return replace(
        result, promotion=Promotion(alias, version.model, version.number, encoder, "promoted")
    )


def _rank(decision: Decision) -> float:
    return math.inf if math.isnan(decision.mean_score) else decision.mean_score


def promote_best(
    registry: Registry, model: str, alias: str, passing: Sequence[Outcome], *, dry_run: bool
) -> Promotion:
    """Promote the lowest mean score, unless the alias's holder passes too and is as good."""
    best = min(passing, key=lambda outcome: _rank(outcome.decision))
    stored = registry.find_model(model)
    if stored and (number := stored.aliases.get(alias)):
        held = registry.judge(registry.version(model, number))
        if held.passed and _rank(held) <= _rank(best.decision):
            encoder = held.record.encoder if held.record else None
            return Promotion(alias, model, number, encoder, "kept")
    number, encoder = best.result.version, best.result.encoder
    if dry_run or number is None:
        return Promotion(alias, model, number, encoder, "would_promote")
    # Judged again from what is stored: the policy may have changed while this run embedded.
    decision = registry.judge(registry.version(model, number))
    if not decision.passed:
        raise CandorError(
            f"Nothing was promoted: version {number} no longer passes. "
            f"{' '.join(reasons(decision))} Run it again."
        )
    registry.client.set_registered_model_alias(model, alias, number)
    return Promotion(alias, model, number, encoder, "promoted")
