"""Block a version that passes by its own record, because of what else is known of its encoder."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter

from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.gate.decision import BlockReason, Decision
from candor_registry.gate.facts import StoredFact, open_record
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Trust


def unreadable_fact(facts: Iterable[StoredFact]) -> BlockReason | None:
    """Block where a fact cannot be read, since it may hold failing scores or an overlap."""
    for fact in facts:
        reason = f"The tag {fact.key} of {fact.model} holds a fact that may block it."
        try:
            fact.open(Trust())
        except NewerFormatError as error:
            return BlockReason("newer_format", f"{reason} {error}")
        except BadDocumentError as error:
            needs = "" if fact.document is Record else ", with its `training_patients`"
            repair = f"Evaluating the encoder on {fact.model}{needs} writes that tag again."
            return BlockReason("superseded", f"{reason} {error} {repair}")
    return None


def unreadable_record(related: Iterable[str]) -> BlockReason | None:
    """Block where a related record cannot be read, since it may hold failing scores."""
    reason = "A related version has a record that may block this one."
    try:
        for text in related:
            open_record(Trust(), text)
    except NewerFormatError as error:
        return BlockReason("newer_format", f"{reason} {error}")
    except BadDocumentError as error:
        repair = "`candor-registry compare --model` names that version: evaluate it again first."
        return BlockReason("superseded", f"{reason} {error} {repair}")
    return None


def superseded(
    own: Record | None, others: list[Record], decide_on: Callable[[Record], Decision]
) -> BlockReason | None:
    """Block where another record of its encoder does, so that an old pass does not live on."""
    if own is None:
        return None

    def decision_by(other: Record) -> Decision:
        return decide_on(own.with_scores_of(other))

    def has_overlap(other: Record) -> bool:
        return decision_by(other).has_overlap

    def bears_on_own(other: Record) -> bool:
        # Scores on other data, or with other settings, say nothing about this record's.
        comparable = other.settings == own.settings and not decision_by(other).block_reason
        return comparable or has_overlap(other)

    # A run that was given no training patients does not clear an overlap, even a later run.
    checked = [each for each in others if each.training and each.data == own.data]
    overlaps = [] if own.training else list(filter(has_overlap, _newest(checked)))
    newer = [each for each in others if each.scored_at > own.scored_at]
    # A file of vectors never clears a block on the encoder itself, however old that is.
    direct = [each for each in others if own.of and not each.of]
    direct = _newest(direct, lambda each: not decision_by(each).block_reason)
    for other in (*overlaps, *direct, *_newest(newer, bears_on_own)):
        if why := reasons(decision_by(other)):
            which = "a newer" if other in newer else "a"
            reason = f"Its encoder has {which} record that blocks it. {why[0]}"
            return BlockReason("superseded", reason)
    return None


def _newest(records: list[Record], counts: Callable[[Record], bool] = bool) -> list[Record]:
    """Return the newest record that counts, or several if concurrent runs gave them one time."""
    time = attrgetter("scored_at")
    for _, tied in groupby(sorted(records, key=time, reverse=True), time):
        if found := list(filter(counts, tied)):
            return found
    return []
