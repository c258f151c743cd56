"""Set an alias, and make sure of what came of it."""

from candor_registry.errors import BlockedError, CandorError
from candor_registry.gate.messages import reasons
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.connection import ServerRefusedError


def set_alias(registry: Registry, version: Version, alias: str) -> None:
    """For a version that passed a moment ago.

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
