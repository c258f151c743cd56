"""A history as it is read: events with their parsed documents, and what is wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from candor_registry.gate.decision import Decision, decide
from candor_registry.gate.schema.history import Entry
from candor_registry.gate.schema.names import PROMOTED_STAGES
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver

Proof = Literal["signed", "sealed", "none"]
"""A trusted key signed the entry itself, or a later entry that names it, or neither."""


@dataclass(frozen=True)
class Event:
    """One thing that happened to a model, with the documents that it rested on then.

    ``numbers`` are those of its stored entries: two if both the server and a command wrote one, and
    none for a present state that no entry records. ``account`` is whom the server authenticated.
    """

    entry: Entry
    numbers: tuple[int, ...] = ()
    policy: Policy | None = None
    record: Record | None = None
    waiver: Waiver | None = None
    waivers: tuple[Waiver, ...] = ()
    account: str | None = None
    proof: Proof = "none"
    is_damaged: bool = False

    @property
    def at(self) -> datetime | None:
        """When it happened. For a state that was only found, the time in its document, if any."""
        if self.entry.via != "found":
            return self.entry.at
        if self.entry.action == "evaluation" and self.record:
            return self.record.scored_at
        return self.waiver.issued_at if self.entry.action == "waiver" and self.waiver else None

    @property
    def by(self) -> str | None:
        """Who did it: the command's actor, or else the account on the server."""
        return None if self.entry.via == "found" else self.entry.by or self.account

    @property
    def is_promotion(self) -> bool:
        """Whether a version got an alias, a stage or a place in a model that the gate guards."""
        action, name = self.entry.action, self.entry.name or ""
        if action == "alias":
            return not (self.policy and self.policy.rule.is_free(name))
        return action in ("copy", "copy_sent") or (action == "stage" and name in PROMOTED_STAGES)

    @property
    def decision(self) -> Decision | None:
        """Its documents judged as of that day, for the bounds and statuses.

        The verdict is ``entry.verdict``, which also counted the signatures and the model's facts.
        """
        if not (self.policy and self.record):
            return None
        return decide(
            self.policy,
            self.record,
            self.waivers,
            location=self.record.files.location if self.record.files else None,
            today=self.entry.at.date(),
            tries=self.entry.tries,
        )


@dataclass(frozen=True)
class Problem:
    """Something that shows that the stored history is not as it was written."""

    code: Literal["removed", "edited", "unsigned", "newer_format"]
    text: str
    number: int | None = None


@dataclass(frozen=True)
class History:
    """A model's events, oldest first.

    Attributes:
        stored_in: The name under which the registry holds the entries.
        started_at: The time of the first entry, or None if there is none yet.
        from_creation: Whether it starts with the model's first policy, so that nothing is before.
        digests: Each stored entry's digest, by its number.
        keys_checked: Whether any keys were trusted when it was read.
    """

    model: str
    stored_in: str
    events: list[Event] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    started_at: datetime | None = None
    from_creation: bool = False
    digests: Mapping[int, str] = field(default_factory=dict)
    keys_checked: bool = False

    @property
    def seal(self) -> str | None:
        """The last entry's number and digest. A copy of it shows if the end is cut off later."""
        last = max(self.digests, default=None)
        return None if last is None else f"{last}:{self.digests[last]}"

    def of_version(self, number: str) -> list[Event]:
        """Return the events of one version, with those in which it lost an alias to another."""
        return [
            event
            for event in self.events
            if number == event.entry.version
            or (event.entry.action == "alias" and number == event.entry.previous)
        ]
