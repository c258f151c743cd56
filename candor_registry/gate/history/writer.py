"""Add entries to a history. The commands and the server both write through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.gate.history.changes import Change, alias_set, policy_set
from candor_registry.gate.history.entries import Basis, make_entry
from candor_registry.gate.history.reading import event_of, open_entry
from candor_registry.gate.history.wording import sentence, time_text, who
from candor_registry.gate.schema.history import LINK, Entry, StoredEntry, Via, entry_tags
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredModel, StoredVersion

DAMAGED = "damaged"
"""Stands for the digest of an entry that was damaged already, so that it is never vouched for."""
_MOST_FOLLOWED = 200


class HistoryLog(Protocol):
    """The stored entries of one history."""

    name: str

    def newest_first(self) -> Iterator[StoredEntry]:
        """Yield the entries, and read only as many as are asked for."""

    def last_about(self, subject: str) -> StoredEntry | None:
        """Return the newest entry that has this among its ``changes``."""

    def append(self, tags: Mapping[str, str]) -> None:
        """Store an entry in one write. The first also makes the history and links to it."""


@dataclass(frozen=True)
class HistoryWriter:
    """Writes entries about a ``model`` as it was read at one moment.

    An entry is written after its change, so that it never reports one that did not happen. Before
    anything is replaced, `keep` stores what no entry holds yet.
    """

    log: HistoryLog
    model: StoredModel
    trust: Trust
    via: Via
    by: str | None
    signer: Signer = field(default_factory=Signer)

    def add(self, change: Change, basis: Basis | StoredVersion | None = None) -> None:
        """Store a change that was just made, with the version that it left behind."""
        if change.action != "policy":
            self._start()
        self._write(change, basis, self.via, self.by)

    def keep(self, present: Iterable[Change], locate: Callable[[str], StoredVersion]) -> None:
        """Store each part of the present state that differs from what the entries say."""
        for change in present:
            if not self.is_recorded(change):
                if change.action != "policy":
                    self._start()
                version = locate(change.version) if change.version else None
                self._write(change, version, "found", None)

    def is_recorded(self, change: Change) -> bool:
        return all(self._last_value(subject) == new for subject, new in change.changes.items())

    def _last_value(self, subject: str) -> str | None:
        if stored := self.log.last_about(subject):
            with suppress(BadDocumentError):
                return open_entry(stored, self.log.name, self.trust)[0].changes.get(subject)
        return None

    def _start(self) -> None:
        """Begin the history of an older model with its policy."""
        policy = policy_set(self.model.tags)
        if self.model.tags.get(LINK) != self.log.name and not self.is_recorded(policy):
            self._write(policy, None, "found", None)

    def _write(
        self, change: Change, basis: Basis | StoredVersion | None, via: Via, by: str | None
    ) -> None:
        if not isinstance(basis, Basis):
            basis = Basis.of(self.model, basis, self.trust)
        entry, documents = make_entry(self.log.name, self.model.name, change, basis, via, by)
        text = self.signer.dump(entry.model_copy(update={"follows": self._follows()}))
        self.log.append(entry_tags(text, change.changes, documents))

    def _follows(self) -> dict[int, str]:
        """Name the newest entry, and those that writers at the same time kept it from seeing."""
        follows: dict[int, str] = {}
        covered = None
        for stored in islice(self.log.newest_first(), _MOST_FOLLOWED):
            if covered is not None and stored.number <= covered:
                break
            follows[stored.number] = stored.digest
            try:
                entry, _ = open_entry(stored, self.log.name, self.trust)
            except NewerFormatError:
                continue
            except BadDocumentError:
                follows[stored.number] = DAMAGED
                continue
            if covered is None:
                covered = max(entry.follows, default=0)
            if stored.number - 1 <= covered:
                break  # without reading another
        return follows


def last_holder(log: HistoryLog, alias: str, trust: Trust) -> str | None:
    """Return the version that the entries last saw with this alias, even if it was removed."""
    [subject] = alias_set(alias, None).changes
    if stored := log.last_about(subject):
        with suppress(BadDocumentError):
            return open_entry(stored, log.name, trust)[0].version
    return None


def summary(tags: Mapping[str, str]) -> str:
    """Return the line that MLflow's UI shows for an entry. Nothing reads it back."""
    stored = StoredEntry(0, tags)
    event = event_of(Trust().open(Entry, stored.text), stored.document)
    return f"{time_text(event.at)}, {who(event)}: {sentence(event)}"
