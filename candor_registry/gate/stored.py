"""From the tags that a registry holds to the decision."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.gate.decision import BlockReason, Decision, decide
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import Document
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.trust import Trust
from candor_registry.notices import Notice


@lru_cache(maxsize=256)
def _open_record(trust: Trust, text: str) -> Record:
    """Each verdict reads every related record, which a server would verify again and again."""
    return trust.open(Record, text)


def check_not_newer(document: type[Document], text: str | None) -> None:
    """Raises `NewerFormatError` if a later release wrote it, so that it is not overwritten."""
    try:
        document.parse(text or "")
    except NewerFormatError:
        raise
    except BadDocumentError:
        pass


@dataclass(frozen=True)
class StoredModel:
    name: str
    tags: Mapping[str, str]

    @property
    def has_policy(self) -> bool:
        return tags.POLICY in self.tags

    def is_governed(self, trust: Trust) -> bool:
        """Whether the gate has a say. Other models behave as in stock MLflow."""
        return self.has_policy or trust.protects(self.name)

    def policy(self, trust: Trust) -> Policy | None:
        """The policy in force. Raises `BadDocumentError` if there is one that cannot be used."""
        text = tags.policy_text(self.tags)
        if text is None:
            return None
        policy = trust.open(Policy, text)
        if trust.keys and policy.model != self.name:
            raise BadDocumentError(f"The policy was signed for another model, {policy.model!r}.")
        return policy


@dataclass(frozen=True)
class StoredVersion:
    location: str
    """Where the files are stored: the resolved location, not the ``source`` text."""
    tags: Mapping[str, str]
    copies: tuple[str, ...] = field(default=(), kw_only=True)
    """The records of other versions that may have the same files or the same encoder."""

    def copy_records(self, trust: Trust) -> list[Record]:
        """Those of `copies` that are trusted, and are for these files or a duplicate of them."""
        records = []
        for text in self.copies:
            with suppress(BadDocumentError):
                records.append(_open_record(trust, text))
        own = self.record(Trust()) if records else None
        duplicates = [
            record.model_copy(update={"files": own.files})
            for record in records
            if isinstance(own, Record) and own.identity.same_encoder(record.identity)
            if not record.is_for(self.location)
        ]
        return [record for record in (*records, *duplicates) if record.is_for(self.location)]

    def record(self, trust: Trust) -> Record | BlockReason:
        if tags.RECORD not in self.tags:
            return BlockReason("unscored", "It has not been scored.")
        try:
            return _open_record(trust, self.tags[tags.RECORD])
        except NewerFormatError as error:
            return BlockReason("newer_format", str(error))
        except BadDocumentError as error:
            return BlockReason("bad_record", str(error))

    def waiver(self, key: str, trust: Trust) -> Waiver:
        waiver = trust.open(Waiver, self.tags[key])
        # Or a lost name would waive the whole version. Some databases match keys without case.
        if tags.waiver_tag(waiver.finding).casefold() != key.casefold():
            raise BadDocumentError(f"The waiver is for {waiver.subject[:60]}, but its tag is not.")
        return waiver

    def waivers(self, trust: Trust) -> tuple[list[Waiver], list[Notice]]:
        """The readable waivers, and a note on each other one."""
        waivers, notes = [], []
        for key in sorted(key for key in self.tags if tags.is_under(key, tags.WAIVER)):
            try:
                waivers.append(self.waiver(key, trust))
            except BadDocumentError as error:
                notes.append(
                    Notice("waiver_unreadable", f"{error} Its tag, {key}, is ignored.", key)
                )
        return waivers, notes


def judge(
    model: StoredModel | Policy,
    version: StoredVersion,
    trust: Trust,
    *,
    files_digest: str | None = None,
) -> Decision:
    """A version's verdict under a model's stored policy, or under a given one."""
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
    )
    decision = decide_on(version.record(trust))
    if decision.passed and (block_reason := _block_in_copies(decision, version, trust, decide_on)):
        decision = replace(decision, findings={}, block_reason=block_reason)
    return replace(decision, notes=(*notes, *decision.notes))


def _block_in_copies(
    decision: Decision,
    version: StoredVersion,
    trust: Trust,
    decide_on: Callable[[Record], Decision],
) -> BlockReason | None:
    try:
        for text in version.copies:
            _open_record(Trust(), text)
    except BadDocumentError as error:
        reason = f"A related version has a record that may block this one. {error}"
        if isinstance(error, NewerFormatError):
            return BlockReason("newer_format", reason)
        repair = "`candor-registry compare --model` names that version: evaluate it again first."
        return BlockReason("superseded", f"{reason} {repair}")
    if later := _later_verdict(decision, version.copy_records(trust), decide_on):
        own, other = decision.record, later.record
        which = "a newer" if own and other and other.scored_at > own.scored_at else "a"
        reason = f"Its encoder has {which} record on another version. {reasons(later)[0]}"
        return BlockReason("superseded", reason)
    return None


def _later_verdict(
    decision: Decision, others: list[Record], decide_on: Callable[[Record], Decision]
) -> Decision | None:
    """A block by the newest record of the same files. An old pass must not live on in a copy."""
    own = decision.record
    checked = [each for each in others if own and each.training and each.data == own.data]
    if own and own.training is None and checked:
        # A run that was given no training patients does not clear an overlap, even a later run.
        latest = decide_on(max(checked, key=lambda record: record.scored_at))
        if latest.block_reason and latest.block_reason.kind == "overlap" and not latest.passed:
            return latest
    for other in sorted(others, key=lambda record: record.scored_at, reverse=True):
        if own is None or other.scored_at <= own.scored_at:
            break
        later = decide_on(other)
        # Scores on other data, or with other settings, say nothing about this record's.
        comparable = later.block_reason is None and other.settings == own.settings
        overlaps = later.block_reason is not None and later.block_reason.kind == "overlap"
        if comparable or overlaps:
            return None if later.passed else later
    return None
