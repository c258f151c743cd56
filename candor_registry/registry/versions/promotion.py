"""Set aliases and make copies, each only after the gate."""

from collections.abc import Mapping
from contextlib import suppress

from candor_registry.errors import BlockedError, CandorError, InputError
from candor_registry.gate.decision import Decision
from candor_registry.gate.guard import Guard
from candor_registry.gate.history import changes
from candor_registry.gate.history.writer import last_holder
from candor_registry.gate.messages import reasons
from candor_registry.gate.regression import (
    find_regressions,
    regression_reasons,
    rollback_advice,
    waived_findings,
)
from candor_registry.gate.stored import judge
from candor_registry.notices import Notice
from candor_registry.registry.client import Model, Registry, Version
from candor_registry.registry.errors import ServerRefusedError
from candor_registry.registry.history.log import history_log
from candor_registry.registry.history.recording import keep, record
from candor_registry.registry.pages.display_tags import is_display_tag
from candor_registry.results import CandidateResult, Promotion


def trust_notes(registry: Registry) -> list[Notice]:
    """Return a notice if this client verifies no signatures."""
    text = "No keys are trusted here: signatures unchecked."
    return [] if registry.trust.keys else [Notice("signatures_unchecked", text)]


def _stored(version_tags: Mapping[str, str]) -> dict[str, str]:
    """Return the tags without those that show a verdict, which each model gives its own."""
    return {key: value for key, value in version_tags.items() if not is_display_tag(key)}


def copy_version(registry: Registry, version: Version, target: str) -> Version:
    """Copy a version to another model, unless it is the newest one there already.

    An older copy is not reused, so that /latest follows a rollback.
    """
    copies = registry.search_versions(target) if registry.find_model(target) else []
    if (
        copies
        and copies[-1].source == version.uri
        and _stored(copies[-1].tags) == _stored(version.tags)
    ):
        return registry.version(target, str(copies[-1].version))
    made = registry.client.copy_model_version(version.uri, target)
    copy = registry.version(target, str(made.version))
    record(registry, target, changes.copy_made(copy.number, copy.tags, version.uri), copy)
    record(registry, version.model, changes.copy_sent(version.number, copy.uri), version)
    return copy


def promote_best(
    registry: Registry, model: str, alias: str, best: CandidateResult, *, dry_run: bool
) -> Promotion:
    """Set the alias on the version of the candidate that `choose_successor` chose."""
    number, encoder = best.version, best.encoder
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
    if why := why_regression(registry, registry.model(model), decision, alias, version.uri):
        raise BlockedError(f"Nothing was promoted. {' '.join(why[0] + why[1])}")
    try:
        set_alias(registry, version, alias)
    except ServerRefusedError as refusal:
        raise BlockedError(f"Nothing was promoted. {refusal}") from refusal
    return Promotion(alias, model, number, encoder, "promoted")


def why_regression(
    registry: Registry, model: Model, decision: Decision, alias: str, uri: str
) -> tuple[list[str], list[str]] | None:
    """Return the reasons and the next steps, if a passing version may not take the alias."""
    has_limit = decision.policy is not None and decision.policy.rule.max_regression is not None
    if not has_limit or (version := version_to_match(registry, model, alias)) is None:
        return None
    holder = judge(model, version, registry.trust)
    found = find_regressions(decision.findings, waived_findings(decision), holder, alias)
    if not found:
        return None
    why = regression_reasons(found, holder, version.number, is_former=alias not in model.aliases)
    return why, rollback_advice(found, holder, uri)


def version_to_match(registry: Registry, model: Model, alias: str) -> Version | None:
    """Return the alias's holder, or under a limit on regressions the one that it was taken from."""
    if number := model.aliases.get(alias):
        return registry.version(model.name, number)
    limits = Guard(registry.trust).limits_regression(model)
    if limits and (number := last_holder(history_log(registry, model), alias, registry.trust)):
        with suppress(InputError):  # it is deleted
            return registry.version(model.name, number)
    return None


def set_alias(registry: Registry, version: Version, alias: str) -> None:
    """Set the alias on a version that passed a moment ago.

    A stock registry cannot check and write in one step. So the version is judged again afterwards,
    and the alias is put back if a new policy or record came in between.

    Raises:
        RefusedError: The server's gate refused.
        BlockedError: It no longer passes.
    """
    model = registry.model(version.model)
    before = model.aliases.get(alias)
    keep(registry, model, [changes.alias_set(alias, before)])
    failure = None
    try:
        with registry.connection.translate_errors():
            registry.client.set_registered_model_alias(version.model, alias, version.number)
    except ServerRefusedError:
        raise
    except CandorError as error:
        failure = error  # perhaps only the reply was lost
    try:
        with registry.connection.translate_errors():
            model = registry.model(version.model)
            version = registry.version(version.model, version.number)
            decision = registry.judge(version)
    except CandorError as error:
        raise CandorError(
            f"{failure or error} @{alias} may be on version {version.number} now, or not: "
            "run it again to make sure."
        ) from error
    is_set = model.aliases.get(alias) == version.number
    if failure and not is_set:
        raise failure
    if model.is_governed(registry.trust) and not decision.passed:
        why = f"version {version.number} no longer passes. {' '.join(reasons(decision))}"
        if is_set and before != version.number:
            _put_back(registry, version, alias, before, why)
        raise BlockedError(f"Nothing was promoted: {why} Run it again.")
    if before != version.number:
        record(registry, model, changes.alias_set(alias, version.number, before), version)


def _put_back(
    registry: Registry, version: Version, alias: str, before: str | None, why: str
) -> None:
    try:
        with registry.connection.translate_errors():
            if before is None:
                registry.client.delete_registered_model_alias(version.model, alias)
            else:
                registry.client.set_registered_model_alias(version.model, alias, before)
    except CandorError as error:
        raise CandorError(
            f"@{alias} was set, but {why} The alias could not be put back, so promote a passing "
            f"version in its place. {error}"
        ) from error
