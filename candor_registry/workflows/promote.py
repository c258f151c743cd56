"""`promote`: set an alias on a version, or on its copy in another model, if it passes."""

import shlex
from contextlib import ExitStack
from dataclasses import replace

from candor_registry.errors import BlockedError
from candor_registry.gate.relatives import with_relatives
from candor_registry.gate.schema.names import check_alias, check_model_name
from candor_registry.gate.stored import StoredModel, judge
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, Version, open_registry
from candor_registry.registry.errors import ServerRefusedError
from candor_registry.registry.pages.client import refresh_pages
from candor_registry.registry.versions.promotion import copy_version, set_alias, why_regression
from candor_registry.results import Promotion, Result
from candor_registry.workflows.gate import gate_result


def promote(uri: str, alias: str, target: str | None = None) -> Result:
    """Judge the version, and set the alias. With a ``target`` model, it goes on a copy there."""
    check_alias(alias)
    target = None if target is None else check_model_name(target)
    with open_registry() as registry, ExitStack() as afterwards:
        registry.abilities.check_alias(alias)
        version = registry.resolve(uri)
        target = None if target == version.model else target
        afterwards.callback(_refresh, registry, version.model, target)
        result = _judge_for(registry, version, target)
        if result.verdict == "pass":
            result = _without_regression(registry, version, target, alias, result)
        if result.verdict != "pass":
            return result
        try:
            with registry.connection.translate_errors():
                holder = copy_version(registry, version, target) if target else version
                set_alias(registry, holder, alias)
        except (ServerRefusedError, BlockedError) as refusal:
            # The server knows more: its keys, or a policy that changed just now.
            refused = replace(result.candidates[0], verdict="blocked", reasons=[str(refusal)])
            return replace(result, verdict="blocked", candidates=[refused])
    encoder = result.candidates[0].encoder
    return replace(
        result, promotion=Promotion(alias, holder.model, holder.number, encoder, "promoted")
    )


def _refresh(registry: Registry, origin: str, target: str | None) -> None:
    for name in filter(None, (origin, target)):
        refresh_pages(registry, name)


def _without_regression(
    registry: Registry, version: Version, target: str | None, alias: str, result: Result
) -> Result:
    """Block the result if the version is too much worse than the alias's holder."""
    model = registry.find_model(target or version.model)
    if model is None:
        return result
    there = with_relatives(version, target, registry.search()) if target else version
    why = why_regression(registry, model, judge(model, there, registry.trust), alias, version.uri)
    if why is None:
        return result
    reasons = [f"It passes, but cannot take @{alias}.", *why[0]]
    refused = replace(result.candidates[0], verdict="blocked", reasons=reasons, next_steps=why[1])
    return replace(result, verdict="blocked", candidates=[refused])


def _judge_for(registry: Registry, version: Version, target: str | None) -> Result:
    """Judge under each policy that applies: the version's own model's, and the target's."""
    origin = registry.model(version.model)
    result = gate_result(registry, version, judge(origin, version, registry.trust))
    if target is None or (result.verdict != "pass" and origin.is_governed(registry.trust)):
        return result
    destination = registry.find_model(target) or StoredModel(target, {})
    if not destination.is_governed(registry.trust):
        text = f"{target} has no policy, so nothing guards it. `register --from` gives it one."
        return replace(result, notes=[*result.notes, Notice("target_unguarded", text, target)])
    as_copy = with_relatives(version, target, registry.search())
    decision = judge(destination, as_copy, registry.trust)
    there = gate_result(registry, version, decision)
    if there.verdict == "pass":
        return there
    command = shlex.join(["candor-registry", "register", "--model", target, "--from", origin.name])
    # Where the target's own rule blocks the scores, replacing that rule is no advice.
    steps = [f"If that policy is out of date, run `{command}`, with --dry-run first."]
    blocked = replace(
        there.candidates[0],
        reasons=[f"Under the policy of {target}: {why}" for why in there.candidates[0].reasons],
        next_steps=there.candidates[0].next_steps if decision.results else steps,
    )
    return replace(there, candidates=[blocked])
