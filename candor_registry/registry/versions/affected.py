"""Find the versions that new scores bear on, and give their models the facts that block them."""

from collections.abc import Iterator
from contextlib import suppress

from mlflow.entities.model_registry import ModelVersion

from candor_registry._utils.best_effort import best_effort
from candor_registry.gate.decision import decide
from candor_registry.gate.facts import StoredFact, open_readable
from candor_registry.gate.relatives import fact_keys
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.documents import BadDocumentError
from candor_registry.gate.schema.record import Record
from candor_registry.gate.stored import check_not_newer
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.facts import write_signed_fact


def affected_versions(registry: Registry, record: Record) -> list[tuple[ModelVersion, Record]]:
    """Return the versions of all models that were scored on this data with the same encoder.

    With a training overlap, the same weights are enough. Each comes with its unverified record.
    """
    has_overlap = bool(record.training and record.training.overlap)
    known_as = {record.revision, record.weights if has_overlap else None}
    if not registry.connection.exists:
        return []
    search, affected = registry.search(), {}
    for found in (each for text in filter(None, known_as) for each in search.mentioning(text)):
        with suppress(BadDocumentError):
            other = Record.parse(found.tags[tags.RECORD])
            same_weights = has_overlap and other.weights in known_as
            if other.data == record.data and (same_weights or other.is_about(record.identity)):
                affected[found.name, int(found.version)] = found, other
    return [affected[name] for name in sorted(affected)]


def unshared_blocks(
    registry: Registry, name: str, record: Record
) -> Iterator[tuple[Model, StoredFact]]:
    """Yield each other model with a fact of this one that blocks a version there, but is not there.

    Such a fact blocks from where it is, but only until someone deletes this model.
    """
    keys: dict[str, set[str]] = {}
    for found, other in affected_versions(registry, record):
        if found.name != name:
            keys.setdefault(found.name, set()).update(fact_keys(other))
    own_tags = registry.model(name).tags if keys else {}
    for target in map(registry.model, keys):
        for key in sorted(keys[target.name] & own_tags.keys()):
            fact = StoredFact(name, key, own_tags)
            if _is_missing_block(registry, target, fact):
                yield target, fact


def _is_missing_block(registry: Registry, target: Model, stored: StoredFact) -> bool:
    try:
        fact, policy = stored.open(registry.trust), target.policy(registry.trust)
    except BadDocumentError:
        return False  # that blocks already, and says why
    held = [StoredFact(target.name, stored.key, target.tags)] if stored.key in target.tags else []
    times = map(facts.time_of, open_readable(held, registry.trust))
    if policy is None or any(time >= facts.time_of(fact) for time in times):
        return False
    return bool(decide(policy, fact).blocking_results if isinstance(fact, Record) else fact.overlap)


def share_blocks(registry: Registry, name: str, record: Record) -> None:
    """Copy the blocking facts to the models with affected versions. A failure raises an alarm."""
    for target, fact in unshared_blocks(registry, name, record):
        with (
            best_effort(f"store the block on {target.name}"),
            registry.connection.translate_errors(),
        ):
            check_not_newer(fact.document, target.tags.get(fact.key))
            write_signed_fact(registry, target, fact.key, fact.text)
