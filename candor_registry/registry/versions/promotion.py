"""Set aliases and make copies, each only after the gate."""

from collections.abc import Sequence

from candor_registry.errors import BlockedError, CandorError
from candor_registry.gate.messages import reasons
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.errors import ServerRefusedError
from candor_registry.registry.versions.integrity import judge_with_files
from candor_registry.results import CandidateResult, Promotion, ranking_score


def trust_notes(registry: Registry) -> list[Notice]:
    """Return a notice if this client verifies no signatures."""
    text = "No keys are trusted here: signatures unchecked."
    return [] if registry.trust.keys else [Notice("signatures_unchecked", text)]


def copy_version(registry: Registry, version: Version, target: str) -> Version:
    """Copy a version to another model, unless it is the newest one there already.

    An older copy is not reused, so that /latest follows a rollback.
    """
    copies = registry.search_versions(target) if registry.find_model(target) else []
    if copies and (copies[-1].source, copies[-1].tags) == (version.uri, version.tags):
        return registry.version(target, str(copies[-1].version))
    copy = registry.client.copy_model_version(version.uri, target)
    return registry.version(target, str(copy.version))


def promote_best(
    registry: Registry, model: str, alias: str, passing: Sequence[CandidateResult], *, dry_run: bool
) -> Promotion:
    """Promote the lowest mean score, unless the alias's holder passes too and is as good."""
    best = min(passing, key=lambda each: ranking_score(each.findings))
    stored = registry.find_model(model)
    if stored and (number := stored.aliases.get(alias)):
        held = judge_with_files(registry, stored, registry.version(model, number))
        if held.passed and ranking_score(held.findings) <= ranking_score(best.findings):
            encoder = held.record.encoder if held.record else None
            return Promotion(alias, model, number, encoder, "kept")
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
    try:
        set_alias(registry, version, alias)
    except ServerRefusedError as refusal:
        raise BlockedError(f"Nothing was promoted. {refusal}") from refusal
    return Promotion(alias, model, number, encoder, "promoted")


def set_alias(registry: Registry, version: Version, alias: str) -> None:
    """Set the alias on a version that passed a moment ago.

    A stock registry cannot check and write in one step. So the version is judged again afterwards,
    and the alias is put back if a new policy or record came in between.

    Raises:
        RefusedError: The server's gate refused.
        BlockedError: It no longer passes.
    """
    before = registry.model(version.model).aliases.get(alias)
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
            decision = registry.judge(registry.version(version.model, version.number))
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
