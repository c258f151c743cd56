"""Which writes to a history the guarded server refuses."""

from collections.abc import Callable

from pydantic import TypeAdapter, ValidationError

from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.guard import ForbiddenWriteError
from candor_registry.gate.history.reading import open_entry
from candor_registry.gate.history.writer import DAMAGED, HistoryLog
from candor_registry.gate.schema.history import (
    APPEND,
    LINK,
    Entry,
    StoredEntry,
    history_name,
    is_history,
)
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel

_TAGS = TypeAdapter(dict[str, str])


def check_not_history(name: str) -> None:
    if is_history(name):
        raise ForbiddenWriteError(
            f"{name} is the name of a model's history, which cannot be edited, renamed or deleted."
        )


def check_link(before: StoredModel, after: StoredModel, created: int) -> None:
    """Refuse to part a model from its history. ``created`` is the model's time stamp."""
    old, new = (history_name(each.name, created, each.tags) for each in (before, after))
    if new != old or old == before.tags.get(LINK) != after.tags.get(LINK):
        raise ForbiddenWriteError(f"{LINK} names the history of {before.name}, so it stays.")


def owner_of(given: StoredEntry) -> str:
    """Return the model that a new entry is about, or "" if it cannot be read."""
    try:
        return Entry.parse(given.text).model
    except BadDocumentError:
        return ""


def entry_in_tag(text: str) -> StoredEntry:
    """Return the entry whose tags a client has sent as one JSON object."""
    try:
        return StoredEntry(0, _TAGS.validate_json(text))
    except ValidationError:
        raise ForbiddenWriteError(f"{APPEND} takes an entry of the history.") from None


def check_new_entry(
    given: StoredEntry, log: HistoryLog, trust: Trust, find: Callable[[int], StoredEntry | None]
) -> None:
    """Refuse an entry that would read as tampering, or that reports what nobody vouches for."""
    try:
        entry, is_signed = open_entry(given, log.name, trust)
    except BadDocumentError as error:
        raise ForbiddenWriteError(f"The history does not take this entry. {error}") from error
    if entry.via == "server":
        raise ForbiddenWriteError("Only the server writes entries in its own name.")
    for number, digest in entry.follows.items():
        earlier = find(number)
        if earlier is None or digest != earlier.digest:
            if earlier and digest == DAMAGED and _entry_in(earlier, log, trust) is None:
                continue
            raise ForbiddenWriteError(f"The entry follows another entry {number} than is stored.")
    if trust.keys and not is_signed and not _needs_no_key(entry, log, trust):
        raise ForbiddenWriteError("This entry needs a trusted key in CANDOR_SIGNING_KEY.")


def _entry_in(stored: StoredEntry, log: HistoryLog, trust: Trust) -> Entry | None:
    try:
        return open_entry(stored, log.name, trust)[0]
    except BadDocumentError:
        return None


def _needs_no_key(entry: Entry, log: HistoryLog, trust: Trust) -> bool:
    """Return whether it is about scores without a version, or says who made a recorded change."""
    if entry.via != "command" or entry.needs_key:
        return False
    if not entry.changes:
        return entry.action == "evaluation"
    stored = log.last_about(next(iter(entry.changes)))
    last = _entry_in(stored, log, trust) if stored else None
    return last is not None and last.via == "server" and entry.repeats(last)
