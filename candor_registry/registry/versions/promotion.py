"""Set aliases and make copies, each only after the gate."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

from candor_registry.errors import BlockedError
from candor_registry.gate.decision import Decision
from candor_registry.gate.messages import policy_notices, reasons
from candor_registry.gate.stored import StoredModel, judge
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.connection import ServerRefusedError
from candor_registry.registry.versions.aliases import set_alias
from candor_registry.registry.versions.integrity import judge_with_files
from candor_registry.results import CandidateResult, Outcome, Promotion, Result


def trust_notes(registry: Registry) -> list[str]:
    return [] if registry.trust.keys else ["No keys are trusted here: signatures unchecked."]


def gate_result(registry: Registry, version: Version, decision: Decision) -> Result:
    notes = policy_notices(decision.policy)
    candidate = CandidateResult.of(decision, version.model, version.number, version.run_id)
    return Result(decision.verdict, [candidate], notes=[*notes, *trust_notes(registry)])


def promote(registry: Registry, version: Version, alias: str, target: str | None = None) -> Result:
    """With a target model, the alias goes on a copy there."""
    target = None if target == version.model else target
    result = _judge_for(registry, version, target)
    if result.verdict != "pass":
        return result
    try:
        with registry.connection.translate_errors():
            holder = _copy(registry, version, target) if target else version
            set_alias(registry, holder, alias)
    except (ServerRefusedError, BlockedError) as refusal:
        # The server knows more: its keys, or a policy that changed just now.
        refused = replace(result.candidates[0], verdict="blocked", reasons=[str(refusal)])
        return replace(result, verdict="blocked", candidates=[refused])
    encoder = result.candidates[0].encoder
    return replace(
        result, promotion=Promotion(alias, holder.model, holder.number, encoder, "promoted")
    )


def _judge_for(registry: Registry, version: Version, target: str | None) -> Result:
    """A copy must pass under both models' policies, where they have one. One of them must."""
    origin = registry.model(version.model)
    result = gate_result(registry, version, judge(origin, version, registry.trust))
    if target is None or (result.verdict != "pass" and origin.is_governed(registry.trust)):
        return result
    destination = registry.find_model(target) or StoredModel(target, {})
    if not destination.is_governed(registry.trust):
        note = f"{target} has no policy, so nothing guards it. `register --from` gives it one."
        return replace(result, notes=[*result.notes, note])
    there = gate_result(registry, version, judge(destination, version, registry.trust))
    if there.verdict == "pass":
        return there
    command = shlex.join(["candor-registry", "register", "--model", target, "--from", origin.name])
    blocked = replace(
        there.candidates[0],
        reasons=[f"Under the policy of {target}: {why}" for why in there.candidates[0].reasons],
        next_steps=[f"If that policy is out of date, run `{command}`."],
    )
    return replace(there, candidates=[blocked])


def _copy(registry: Registry, version: Version, target: str) -> Version:
    """Running it again reuses the copy. A rollback makes a new one, so that /latest follows."""
    copies = registry.search_versions(target) if registry.find_model(target) else []
    if copies and (copies[-1].source, copies[-1].tags) == (version.uri, version.tags):
        return registry.version(target, str(copies[-1].version))
    copy = registry.client.copy_model_version(version.uri, target)
    return registry.version(target, str(copy.version))


def _rank(decision: Decision) -> float:
    return math.inf if math.isnan(decision.mean_score) else decision.mean_score


def promote_best(
    registry: Registry, model: str, alias: str, passing: Sequence[Outcome], *, dry_run: bool
) -> Promotion:
    """Promote the lowest mean score, unless the alias's holder passes too and is as good."""
    best = min(passing, key=lambda outcome: _rank(outcome.decision))
    stored = registry.find_model(model)
    if stored and (number := stored.aliases.get(alias)):
        held = judge_with_files(registry, stored, registry.version(model, number))
        if held.passed and _rank(held) <= _rank(best.decision):
            encoder = held.record.encoder if held.record else None
            return Promotion(alias, model, number, encoder, "kept")
    number, encoder = best.result.version, best.result.encoder
    if dry_run or number is None:
        return Promotion(alias, model, number, encoder, "would_promote")
    # Judged again from what is stored: the policy may have changed while this run embedded.
    version = registry.version(model, number)
    decision = registry.judge(version)
    if not decision.passed:
        raise BlockedError(
            f"Nothing was promoted: version {number} no longer passes. "
            f"{' '.join(reasons(decision))} Run it again."
        )
    try:
        set_alias(registry, version, alias)
    except ServerRefusedError as refusal:
        raise BlockedError(f"Nothing was promoted. {refusal}") from refusal
    return Promotion(alias, model, number, encoder, "promoted")
