"""`history`: what happened to a model, with who and when."""

from dataclasses import asdict
from typing import Any

from candor_registry.gate.history.events import Event, History
from candor_registry.gate.history.wording import sentence
from candor_registry.registry.client import open_registry
from candor_registry.registry.history.reading import read_history

SCHEMA = 1
_ENTRY_FIELDS = {"action", "via", "model", "version", "name", "previous", "other", "verdict"}
_ENTRY_FIELDS |= {"reasons", "caveats", "tries", "run_id", "folder"}


def history(model: str) -> History:
    with open_registry() as registry:
        return read_history(registry, model)


def history_json(found: History) -> dict[str, Any]:
    """Return the document of ``history --json``."""
    return {
        "schema": SCHEMA,
        "model": found.model,
        "stored_in": found.stored_in,
        "started_at": found.started_at and found.started_at.isoformat(),
        "from_creation": found.from_creation,
        "keys_checked": found.keys_checked,
        "problems": [asdict(problem) for problem in found.problems],
        "events": [_event_json(event, found) for event in found.events],
    }


def _event_json(event: Event, found: History) -> dict[str, Any]:
    documents = {"policy": event.policy, "record": event.record, "waiver": event.waiver}
    return {
        "at": event.at and event.at.isoformat(),
        "by": event.by,
        "account": event.account,
        "text": sentence(event),
        **event.entry.model_dump(mode="json", include=_ENTRY_FIELDS),
        "promotion": event.is_promotion,
        "entries": [f"{number}:{found.digests[number]}" for number in event.numbers],
        "proof": event.proof,
        "damaged": event.is_damaged,
        **{name: each.fields() if each else None for name, each in documents.items()},
        "waivers": [each.fields() for each in event.waivers],
    }
