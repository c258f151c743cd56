"""Verify a history's stored entries, and turn them into events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.errors import format_list
from candor_registry.gate.history.events import Event, Problem, Proof
from candor_registry.gate.schema.documents import Document
from candor_registry.gate.schema.history import Entry, StoredEntry
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.trust import Trust

# How many changes of one thing can be under way at once.
_OVERLAPPING = 20

D = TypeVar("D", bound=Document)


def open_entry(stored: StoredEntry, history: str, trust: Trust) -> tuple[Entry, bool]:
    """Return the entry, and whether a trusted key signed it.

    One without a signature is no error, since the server has no key, nor is one from a retired key.

    Raises:
        BadDocumentError: It is damaged or too new, or its signature or a document does not match.
    """
    entry = Trust().open(Entry, stored.text)
    if key := trust.named_key(stored.text):
        trust.open(Entry, stored.text)
        if entry.needs_admin and key.role != "admin":
            raise BadDocumentError(f"It reports a {entry.action}, but no admin key signed it.")
    if entry.history != history:
        raise BadDocumentError("It belongs to the history of another model.")
    for digest in entry.documents:
        stored.document(digest)
    return entry, key is not None


def event_of(entry: Entry, document: Callable[[str], str]) -> Event:
    """Return the entry with those of its documents that can be read."""

    def read(kind: type[D], digest: str | None) -> D | None:
        with suppress(BadDocumentError):
            return Trust().open(kind, document(digest)) if digest else None
        return None

    return Event(
        entry,
        policy=read(Policy, entry.policy),
        record=read(Record, entry.record),
        waiver=read(Waiver, entry.waiver),
        waivers=tuple(filter(None, (read(Waiver, digest) for digest in entry.waivers))),
        account=entry.by if entry.via == "server" else None,
    )


def verify(
    stored: Sequence[StoredEntry], history: str, trust: Trust
) -> tuple[list[Event], list[Problem]]:
    """Return the events in the order in which they were stored, and each sign of tampering."""
    events: list[Event] = []
    problems = list(_gaps([each.number for each in stored]))
    named: dict[int, set[str]] = {}
    sealed: set[tuple[int, str]] = set()
    # From the newest back, since an entry vouches for those before it.
    for each in sorted(stored, key=lambda each: -each.number):
        entry, is_signed, problem = _checked(each, history, trust)
        if not problem and named.pop(each.number, set()) - {each.digest}:
            text = f"Entry {each.number} is not the one that the next entry was written after."
            problem = Problem("edited", text, each.number)
        problems += [problem] if problem else []
        if entry is None:
            continue
        is_sealed = (each.number, each.digest) in sealed
        proof: Proof = "signed" if is_signed else "sealed" if is_sealed and not problem else "none"
        for number, digest in entry.follows.items():
            if is_signed or not problem:
                named.setdefault(number, set()).add(digest)
            if proof != "none":
                sealed.add((number, digest))
        event = event_of(entry, each.document)
        events.append(replace(event, numbers=(each.number,), proof=proof, is_damaged=bool(problem)))
    events.reverse()
    if trust.keys:
        problems += _unsigned(events)
    return _merged(events), sorted(problems, key=lambda each: each.number or 0)


def _checked(
    stored: StoredEntry, history: str, trust: Trust
) -> tuple[Entry | None, bool, Problem | None]:
    """Return the entry if it can be read at all, whether it is signed, and what is wrong."""
    number = stored.number
    try:
        entry, is_signed = open_entry(stored, history, trust)
    except NewerFormatError as error:
        return None, False, Problem("newer_format", f"Entry {number}: {error}", number)
    except BadDocumentError as error:
        problem = Problem("edited", f"Entry {number} cannot be trusted. {error}", number)
        with suppress(BadDocumentError):
            return Entry.parse(stored.text), False, problem
        return None, False, problem
    if any(earlier >= number for earlier in entry.follows):
        text = f"Entry {number} was written at a later place, so entries before it were removed."
        return entry, is_signed, Problem("removed", text, number)
    return entry, is_signed, None


def _unsigned(events: list[Event]) -> list[Problem]:
    """Return a problem if entries lack the signature that their commands would have given them."""
    numbers = [
        event.numbers[0]
        for event in events
        if event.entry.needs_key and event.proof == "none" and not event.is_damaged
    ]
    text = (
        f"No trusted key vouches for entry {format_list(numbers)}: it was edited, or written "
        "before the keys, or its key was retired without `candor-registry resign`."
    )
    return [Problem("unsigned", text, numbers[0])] if numbers else []


def _gaps(numbers: list[int]) -> Iterator[Problem]:
    """Yield each run of missing numbers. MLflow never gives a deleted version's number again."""
    ordered = sorted(numbers)
    for before, after in zip([0, *ordered], ordered, strict=False):
        if after == before + 2:
            yield Problem("removed", f"Entry {before + 1} was removed.", before + 1)
        elif after > before + 2:
            text = f"Entries {before + 1} to {after - 1} were removed."
            yield Problem("removed", text, before + 1)


def _merged(events: list[Event]) -> list[Event]:
    """Make one event of the entries that report the same change.

    The server and a command each write one, two commands can find the same state, and a request
    whose reply was lost is sent again.
    """
    merged: list[Event] = []
    about: dict[str, list[int]] = {}
    written: set[str] = set()
    for event in events:
        content = event.entry.model_dump_json()
        if content in written and not event.is_damaged:
            continue
        written.add(content)
        places = about.get(next(iter(event.entry.changes), ""), [])
        place = None if event.is_damaged else _earlier_report(event.entry, merged, places)
        if place is not None:
            merged[place] = _as_one(merged[place], event)
            continue
        if not event.is_damaged:
            for subject in event.entry.changes:
                about.setdefault(subject, []).append(len(merged))
        merged.append(event)
    return merged


def _earlier_report(entry: Entry, events: list[Event], places: list[int]) -> int | None:
    """Return which of the events at these places reports the entry's change too, if any does."""
    for place in reversed(places[-_OVERLAPPING:]):
        earlier = events[place].entry
        is_confirmed = (earlier.via, entry.via) == ("server", "command")
        is_found_again = entry.via == "found" and place == places[-1]
        is_sent_again = place == places[-1] and earlier.via == entry.via == "command"
        if entry.repeats(earlier) and (is_confirmed or is_found_again or is_sent_again):
            return place
        # Others may act between the server's entry and the command's, but only through the server.
        if events[place].numbers[1:] == () and earlier.via != "server":
            break
    return None


def _as_one(first: Event, second: Event) -> Event:
    numbers = (*first.numbers, *second.numbers)
    if (first.entry.via, second.entry.via) != ("server", "command"):
        return replace(first, numbers=numbers)
    # The server saw what the change rested on inside its transaction. The command knows who ran it.
    known = {name: getattr(second.entry, name) for name in ("via", "by", "run_id", "folder")}
    entry = first.entry.model_copy(update=known)
    return replace(first, entry=entry, numbers=numbers, proof=second.proof)
