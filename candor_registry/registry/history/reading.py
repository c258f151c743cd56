"""Read a model's history, and add what the model holds now that no entry records."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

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
from candor_registry.registry.history.log import history_log
from candor_registry.registry.search import like_pattern


def read_history(registry: Registry, name: str) -> History:
    """Return a model's verified history. ``name`` may also be that of a deleted model's history."""
    is_orphan = is_history(name) and name.isascii() and like_pattern(name) == name
    model = Model(name, {}, {}) if is_orphan and registry.connection.exists else None
    model = model or registry.model(name)
    versions = [] if is_orphan else registry.search_versions(model.name)
    stored = history_log(registry, model).entries()
    events, problems = verify(stored, model.history, registry.trust)
    if not stored and model.tags.get(LINK) == model.history:
        problems.append(Problem("removed", f"All entries were removed from {model.history}."))
    elif not stored and not model.has_policy:
        raise InputError(f"{model.name} has no history, and no policy that would start one.")
    first = events[0] if events else None
    is_whole = first is not None and _is_first_policy(first)
    if not is_orphan:
        events += list(_unrecorded(registry, model, versions, events))
    started_at = first.entry.at if first else None
    return History(
        model.name,
        model.history,
        events if is_whole or first is None else _older_first(events, first.entry.at),
        problems,
        started_at,
        from_creation=is_whole,
        digests={each.number: each.digest for each in stored},
        keys_checked=bool(registry.trust.keys),
    )


def _is_first_policy(event: Event) -> bool:
    is_recorded = event.entry.action == "policy" and event.entry.via != "found"
    return is_recorded and event.policy is not None and event.policy.serial == 1


def _older_first(events: list[Event], start: datetime) -> list[Event]:
    """Move to the front what was found later, but is by its own date from before the start."""

    def place(event: Event) -> datetime:
        return min(event.at or start, start) if event.entry.via == "found" else start

    return sorted(events, key=place)


def _unrecorded(
    registry: Registry, model: Model, versions: list[ModelVersion], events: list[Event]
) -> Iterator[Event]:
    """Yield an event for each difference between the model and the state that its entries give."""
    last = {subject: event for event in events for subject in event.entry.changes}
    state = {subject: event.entry.changes[subject] for subject, event in last.items()}
    live, search = {str(each.version): each for each in versions}, registry.search()
    for change in _present_state(model, live, last, (each.entry.version for each in events)):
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
    model: Model,
    live: Mapping[str, ModelVersion],
    last: Mapping[str, Event],
    known: Iterable[str | None],
) -> Iterator[Change]:
    """Yield the changes that would lead to the model as it is, whether or not they are recorded.

    ``last`` has the last event about each thing, and ``known`` the versions that any is about.
    """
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
        elif changes.is_document(key) and number in live and key not in live[number].tags:
            yield changes.document_set(number, key, None)
    for number in sorted(set(filter(None, known)) - live.keys()):
        yield changes.version_deleted(number)
