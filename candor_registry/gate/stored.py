"""Read the policy, record and waivers from a registry's tags, and judge the version."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from datetime import datetime
from functools import partial

from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.gate.decision import BlockReason, Decision, decide
from candor_registry.gate.facts import StoredFact, newest_training, open_readable, open_record
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import Document
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import VersionName, Waiver
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.superseded import superseded, unreadable_fact, unreadable_record
from candor_registry.notices import Notice


def check_not_newer(document: type[Document], text: str | None) -> None:
    """Raise `NewerFormatError` if a later release wrote it, so that it is not overwritten."""
    try:
        document.parse(text or "")
    except NewerFormatError:
        raise
    except BadDocumentError:
        pass


@dataclass(frozen=True)
class StoredModel:
    """A registered model, as far as the gate reads it."""

    name: str
    tags: Mapping[str, str]

    @property
    def has_policy(self) -> bool:
        return tags.POLICY in self.tags

    def is_governed(self, trust: Trust) -> bool:
        """Return whether the gate has a say. Other models behave as in stock MLflow."""
        return self.has_policy or trust.protects(self.name)

    def policy(self, trust: Trust) -> Policy | None:
        """Return the policy in force. Raise `BadDocumentError` for one that cannot be used."""
        text = tags.policy_text(self.tags)
        if text is None:
            return None
        policy = trust.open(Policy, text)
        if trust.keys and policy.model != self.name:
            raise BadDocumentError(f"The policy was signed for another model, {policy.model!r}.")
        return policy


@dataclass(frozen=True)
class StoredVersion:
    """A model version, as far as the gate reads it."""

    location: str
    """Where the files are stored: the resolved location, not the ``source`` text."""
    tags: Mapping[str, str]
    _: KW_ONLY
    name: VersionName | None = None
    created_at: datetime | None = None
    is_copy: bool = False

    # `with_relatives` fills in the rest. Nothing in it is verified yet.
    facts: tuple[StoredFact, ...] = ()
    """What any model knows of its encoder's scores and of its weights' training patients."""
    related_records: tuple[str, ...] = ()
    """The record tags of its copies and duplicates that no fact stands for."""
    lapsed_waivers: frozenset[str] = frozenset()
    """The tags of inherited waivers that were withdrawn where they were issued."""
    tries: int = 0
    """How many encoders its model has tried on its data by now."""

    def other_records(self, trust: Trust) -> list[Record]:
        """Return its encoder's trusted records from elsewhere: facts, and related records."""
        own = self.record(Trust())
        if not isinstance(own, Record):
            return []
        others = [each for each in open_readable(self.facts, trust) if isinstance(each, Record)]
        for text in self.related_records:
            with suppress(BadDocumentError):
                others.append(open_record(trust, text))
        return [
            other for other in others if other.is_for(self.location) or own.is_about(other.identity)
        ]

    def record(self, trust: Trust) -> Record | BlockReason:
        """Return its record, or the reason why it has none that can be used."""
        if tags.RECORD not in self.tags:
            return BlockReason("unscored", "It has not been scored.")
        try:
            return open_record(trust, self.tags[tags.RECORD])
        except NewerFormatError as error:
            return BlockReason("newer_format", str(error))
        except BadDocumentError as error:
            return BlockReason("bad_record", str(error))

    def waiver(self, key: str, trust: Trust) -> Waiver:
        """Return the waiver in this tag. Raise `BadDocumentError` if it cannot be used."""
        waiver = trust.open(Waiver, self.tags[key])
        # A waiver that lost its finding's name would otherwise waive the whole version.
        # Some databases match keys without case.
        if tags.waiver_tag(waiver.finding, waiver.subgroup).casefold() != key.casefold():
            raise BadDocumentError(f"The waiver is for {waiver.subject[:60]}, but its tag is not.")
        return waiver

    def _waiver_keys(self) -> list[str]:
        return sorted(key for key in self.tags if tags.is_under(key, tags.WAIVER))

    def readable_waivers(self) -> dict[str, Waiver]:
        """Return its waivers by their tags, without verifying them."""
        found = {}
        for key in self._waiver_keys():
            with suppress(BadDocumentError):
                found[key] = self.waiver(key, Trust())
        return found

    def was_issued(self, waiver: Waiver) -> bool:
        """Return whether the waiver was issued on this version, and not inherited from another."""
        predates_it = self.created_at is not None and self.created_at < waiver.issued_at
        if waiver.issued_on is None:
            # Format 1 names no version, but a copy cannot have inherited what was issued after it.
            return predates_it or not self.is_copy
        # After a rename, only the number is left to go by. A copy may have its original's number.
        has_number = self.name is not None and self.name.number == waiver.issued_on.number
        return waiver.issued_on == self.name or (has_number and predates_it and not self.is_copy)

    def upholds(self, waiver: Waiver) -> bool:
        """Return whether the waiver was issued here, and still stands or has been extended."""
        return self.was_issued(waiver) and any(
            self.was_issued(own) and own.includes(waiver)
            for own in self.readable_waivers().values()
        )

    def waivers(self, trust: Trust) -> tuple[list[Waiver], list[Notice]]:
        """Return the waivers that can be used, and a notice for each other one."""
        waivers, notes = [], []
        for key in self._waiver_keys():
            try:
                waiver = self.waiver(key, trust)
            except BadDocumentError as error:
                text = f"{error} Its tag, {key}, is ignored."
                notes.append(Notice("waiver_unreadable", text, key))
                continue
            if key in self.lapsed_waivers:
                notes.append(_lapsed_notice(waiver))
            else:
                waivers.append(waiver)
        return waivers, notes


def _lapsed_notice(waiver: Waiver) -> Notice:
    origin = waiver.issued_on.uri if waiver.issued_on else "the original"
    text = (
        f"The waiver for {waiver.subject} was issued on {origin}, which is gone or no longer "
        "holds it. This version needs a waiver of its own."
    )
    return Notice("waiver_lapsed", text, waiver.finding)


def judge(
    model: StoredModel | Policy,
    version: StoredVersion,
    trust: Trust,
    *,
    files_digest: str | None = None,
) -> Decision:
    """Judge a stored version. A damaged or untrusted document blocks it, and raises no error.

    Args:
        model: The model whose policy applies, or a policy to use in its place.
        version: The version. Its facts and related records can block it, but never let it pass.
        trust: The keys that must have signed each document.
        files_digest: What the version's files hold now, if the caller has read them.
    """
    try:
        policy = model if isinstance(model, Policy) else model.policy(trust)
    except NewerFormatError as error:
        return Decision(None, block_reason=BlockReason("newer_format", str(error)))
    except BadDocumentError as error:
        return Decision(None, block_reason=BlockReason("bad_policy", str(error)))
    if policy is None:
        return Decision(None, block_reason=BlockReason("no_policy", "The model has no policy."))
    waivers, notes = version.waivers(trust)
    decide_on = partial(
        decide,
        policy,
        waivers=waivers,
        location=version.location,
        files_digest=files_digest,
        tries=version.tries,
    )
    record = version.record(trust)
    training = newest_training(version.facts, trust)
    if isinstance(record, Record) and training and training.overlap:
        record = record.model_copy(update={"training": training.check})
    decision = decide_on(record)
    if decision.passed:
        block = (
            unreadable_fact(version.facts)
            or unreadable_record(version.related_records)
            or superseded(decision.record, version.other_records(trust), decide_on)
        )
        if block:
            decision = replace(decision, results={}, block_reason=block)
    return replace(decision, notes=(*notes, *decision.notes))
