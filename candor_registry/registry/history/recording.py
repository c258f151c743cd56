"""What the commands add to a model's history."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from mlflow.exceptions import MlflowException

from candor_registry._utils.actor import current_actor
from candor_registry._utils.best_effort import best_effort
from candor_registry.errors import InputError
from candor_registry.gate.history import changes
from candor_registry.gate.history.changes import Change
from candor_registry.gate.history.entries import Basis
from candor_registry.gate.history.writer import HistoryWriter
from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.schema.history import Entry
from candor_registry.gate.schema.names import PROMOTED_STAGES
from candor_registry.gate.signing.trust import Signer
from candor_registry.registry.client import Model, Registry, Version
from candor_registry.registry.errors import mlflow_failure
from candor_registry.registry.facts import tried_twice
from candor_registry.registry.history.log import history_log

logger = logging.getLogger(__name__)

# Running the command again would not help with these, so they must not stop it.
_LASTING = (
    "PERMISSION_DENIED",
    "INVALID_PARAMETER_VALUE",
    "BAD_REQUEST",
    "ENDPOINT_NOT_FOUND",
    "FEATURE_DISABLED",
    "NOT_IMPLEMENTED",
)


def history_writer(registry: Registry, model: Model) -> HistoryWriter:
    """Return a writer that signs if there is a key to trust, since `promote` needs none."""
    signer = Signer()
    with suppress(InputError):
        Signer.from_environment().check(Entry.kind, registry.trust)
        signer = Signer.from_environment()
    log = history_log(registry, model)
    return HistoryWriter(log, model, registry.trust, "command", current_actor(), signer)


def record(
    registry: Registry, model: Model | str, change: Change, basis: Basis | Version | None = None
) -> None:
    """Add a change that was made. A failure is a warning, and `history` shows the change as found.

    A ``model`` that is given by name is read now. One without a policy has no history.
    """

    def write() -> None:
        stored = registry.find_model(model) if isinstance(model, str) else model
        if stored and stored.has_policy:
            history_writer(registry, stored).add(change, basis)

    name = model if isinstance(model, str) else model.name
    with best_effort(f"add this to the history of {name}"), registry.connection.translate_errors():
        tried_twice(registry, write)


def keep(
    registry: Registry, model: Model, present: Iterable[Change], version: Version | None = None
) -> None:
    """Store what is about to be replaced, unless an entry holds it. A passing fault is an error."""

    def locate(number: str) -> Version:
        is_given = version is not None and version.number == number
        return version if version and is_given else registry.version(model.name, number)

    if not model.has_policy:
        return
    try:
        history_writer(registry, model).keep(present, locate)
    except MlflowException as error:
        if error.error_code not in _LASTING:
            raise
        if REFUSAL_MARK not in error.message:  # a guarded server keeps it by itself
            why = mlflow_failure(error, registry.connection.address)
            logger.warning("Could not keep the earlier state in %s. %s", model.history, why)


def keep_version(registry: Registry, model: Model, version: Version, keys: Iterable[str]) -> None:
    """Keep a version's documents and promotions, before the tags with these keys are written."""
    state = changes.state_of(version.number, version.tags, model.aliases, version.stage, keys)
    keep(registry, model, state, version)


def keep_promoted(registry: Registry, model: Model) -> None:
    """Keep the policy, and what each promoted version rests on, before the policy is replaced."""
    state = [changes.policy_set(model.tags)]
    for found in registry.search_versions(model.name):
        number, stage = str(found.version), found.current_stage
        if model.aliases_of(found) or stage in PROMOTED_STAGES:
            state += changes.state_of(number, found.tags, model.aliases, stage)
    keep(registry, model, state)
