"""Read a model's history, and add what the model holds now that no entry records."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mlflow.entities.model_registry import ModelVersion

from candor_registry.errors import InputError
from candor_registry.gate.history import changes
from candor_registry.gate.history.changes import Change
from candor_registry.gate.history.entries import Basis, make_entry
from candor_registry.gate.history.events import Event, History, Problem
from candor_registry.gate.history.reading import event_of, verify
from candor_registry.gate.schema.history import LINK, document_digest, is_history
from candor_registry.gate.schema.names import is_copy
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.history.log import ClientLog


def read_history(registry: Registry, name: str) -> History:
    """Return a model's verified history. ``name`` may also be that of a deleted model's history."""
    model = registry.model(name)
    versions = [] if is_history(model.name) else registry.search_versions(model.name)
    stored = ClientLog(registry, model).entries()
    events, problems = verify(stored, model.history, registry.trust)
    if not stored and model.tags.get(LINK) == model.history:
        problems.append(Problem("removed", f"All entries were removed from {model.history}."))
    elif not stored and not model.has_policy:
        raise InputError(f"{model.name} has no policy, so no history of it is kept.")
    first = events[0] if events else None
    if not is_history(model.name):
        events = _in_order(events, list(_unrecorded(registry, model, versions, events)))
    started_at = first.entry.at if first else None
    return History(
        model.name,
        model.history,
        events,
        problems,
        started_at,
        from_creation=bool(first and first is events[0] and _is_first_policy(first)),
        seal=f"{stored[-1].number}:{stored[-1].digest}" if stored else None,
        keys_checked=bool(registry.trust.keys),
    )


def _is_first_policy(event: Event) -> bool:
    is_recorded = event.entry.action == "policy" and event.entry.via != "found"
    return is_recorded and event.policy is not None and event.policy.serial == 1


def _in_order(stored: list[Event], found: list[Event]) -> list[Event]:
    """Put what was found before the stored events if its own date says so, and else after them."""
    if not stored:
        return found
    start = stored[0].entry.at
    # An evaluation that sets the first policy has its scores from just before that.
    is_young = _is_first_policy(stored[0])
    earlier = [each for each in found if each.at and each.at < start and not is_young]
    return [*earlier, *stored, *(each for each in found if each not in earlier)]


def _unrecorded(
    registry: Registry, model: Model, versions: list[ModelVersion], events: list[Event]
) -> Iterator[Event]:
    """Yield an event for each difference between the model and the state that its entries give."""
    last = {subject: event for event in events for subject in event.entry.changes}
    state = {subject: event.entry.changes[subject] for subject, event in last.items()}
    live, search = {str(each.version): each for each in versions}, registry.search()
    for change in _present_state(model, live, last):
        if all(state.get(subject) == value for subject, value in change.changes.items()):
            continue
        state |= change.changes
        found = live.get(change.version or "")
        version = registry.located(found, (), search) if found else None
        basis = Basis.of(model, version, registry.trust)
        entry, documents = make_entry(model.history, model.name, change, basis, "found", None)
        event = event_of(entry, {document_digest(text): text for text in documents}.__getitem__)
        if change.action == "waiver_withdrawn":
            event = replace(event, waiver=last[next(iter(change.changes))].waiver)
        yield event


def _present_state(
    model: Model, live: Mapping[str, ModelVersion], last: Mapping[str, Event]
) -> Iterator[Change]:
    """Yield the changes that would lead to the model as it is, whether or not they are recorded."""
    yield changes.policy_set(model.tags)
    for number, version in live.items():
        source = str(version.source)
        if is_copy(source) and f"{number}/original" not in last:
            yield changes.copy_made(number, version.tags, source)
        yield from changes.documents_of(number, version.tags)
        yield changes.stage_set(number, version.current_stage)
    for alias, number in model.aliases.items():
        yield changes.alias_set(alias, number)
    for subject, event in last.items():
        number, _, key = subject.partition("/")
        if subject.startswith("@"):
            if subject[1:] not in model.aliases:
                yield changes.alias_set(subject[1:], None, event.entry.version)
        elif key and number not in live:
            yield changes.version_deleted(number)
        elif changes.is_document(key) and key not in live[number].tags:
            yield changes.document_set(number, key, None)
