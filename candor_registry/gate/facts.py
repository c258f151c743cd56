"""Read facts from a model's tags, and choose the ones that count."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.facts import Fact, TrainingFact
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Trust


@dataclass(frozen=True)
class StoredFact:
    """A fact as one model holds it, not yet read or verified."""

    model: str
    key: str
    model_tags: Mapping[str, str]
    """At least the tag ``key``, and its parts if it has any."""

    @property
    def document(self) -> type[Record] | type[TrainingFact]:
        return TrainingFact if tags.is_under(self.key, facts.TRAINING) else Record

    @property
    def text(self) -> str:
        """Its JSON. Raise `BadDocumentError` if a part is missing."""
        return tags.joined_text(self.model_tags, self.key, self.document)

    def open(self, trust: Trust) -> Fact:
        """Return the fact. Raise `BadDocumentError` if it is damaged, too new or not trusted."""
        fact: Fact = trust.open(self.document, self.text)
        if facts.tag_of(fact) != self.key:
            raise BadDocumentError(f"The {fact.kind} is damaged: it belongs under another tag.")
        return fact


def facts_in(
    model: str, model_tags: Mapping[str, str], prefix: str = tags.FACT
) -> list[StoredFact]:
    """Return the scores and the training checks in a model's tags, of those with this prefix."""
    return [
        StoredFact(model, key, model_tags)
        for key in sorted(model_tags)
        if key.startswith(prefix)
        and key.startswith((f"{facts.SCORES}.", f"{facts.TRAINING}."))
        and key == facts.main_tag(key)
    ]


@lru_cache(maxsize=256)
def open_record(trust: Trust, text: str) -> Record:
    """Verify and read a record once, since each verdict reads all the related records again."""
    return trust.open(Record, text)


def open_readable(stored: Iterable[StoredFact], trust: Trust) -> list[Fact]:
    """Return the facts that can be read and are trusted."""
    found = []
    for each in stored:
        with suppress(BadDocumentError):
            found.append(each.open(trust))
    return found


def newest_training(stored: Iterable[StoredFact], trust: Trust) -> TrainingFact | None:
    """Return the training check that counts: the newest, and of two at one time the stricter.

    An overlap that no trusted key signed counts until a trusted check replaces it. Otherwise
    switching keys on, or retiring one, would clear it.
    """
    stored = list(stored)

    def checks(signed_by: Trust) -> list[TrainingFact]:
        found = open_readable(stored, signed_by)
        return [each for each in found if isinstance(each, TrainingFact)]

    def newest(found: list[TrainingFact]) -> TrainingFact | None:
        return max(found, key=lambda each: (each.checked_at, each.overlap), default=None)

    if trusted := newest(checks(trust)):
        return trusted
    untrusted = newest(checks(Trust()))
    return untrusted if untrusted and untrusted.overlap else None
