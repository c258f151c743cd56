"""What else in a registry has a say in a version's verdict. Client and server both ask here."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol, TypeVar

from candor_registry.gate.facts import StoredFact
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.record import FORMAT_2_START, Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredVersion

V = TypeVar("V", bound=StoredVersion)
V_contra = TypeVar("V_contra", bound=StoredVersion, contravariant=True)


class RegistryLookup(Protocol[V_contra]):
    """The searches that a verdict needs. They may find too much, since each find is checked."""

    def facts_under(self, key: str) -> Iterable[StoredFact]:
        """Return the fact with this key from each model that has one."""

    def count_model_tags(self, model: str, prefix: str) -> int:
        """Return how many of the model's tags have a key that starts with the prefix."""

    def holders_of(self, key: str, waiver: Waiver) -> Iterable[StoredVersion]:
        """Return each version that is not deleted, and may hold this waiver in the tag ``key``."""

    def records_of_copies(self, version: V_contra) -> Iterable[tuple[str, str]]:
        """Return the model and the record tag of each version that may have the same files."""

    def records_of_weights(self, model: str, weights: str) -> Iterable[str]:
        """Return the record tag of each of the model's versions that may have these weights.

        Those in format 2 may be left out.
        """


def with_relatives(version: V, model: str, lookup: RegistryLookup[V]) -> V:
    """Return the version with all that `judge` needs to judge it in this model."""
    version = replace(version, lapsed_waivers=_lapsed_waivers(version, lookup))
    own = version.record(Trust())
    if not isinstance(own, Record):
        return version
    return replace(
        version,
        facts=tuple(fact for key in fact_keys(own) for fact in lookup.facts_under(key)),
        related_records=_records_without_facts(version, own, model, lookup),
        tries=lookup.count_model_tags(model, facts.try_prefix(own.data)),
    )


def fact_keys(record: Record) -> list[str]:
    """Return the keys of the facts about a record's encoder and its weights, on its data."""
    if record.weights is None:
        return []
    direct = (record.of.identity, record.of.with_any_settings) if record.of else ()
    return [
        *(facts.scores_tag(each, record.data) for each in (record.identity, *direct)),
        facts.training_tag(record.weights, record.data),
    ]


def _records_without_facts(
    version: V, own: Record, model: str, lookup: RegistryLookup[V]
) -> tuple[str, ...]:
    """Return the relatives' records that no fact stands for, such as those in format 1.

    Its relatives are its copies, and the versions with the same weights in its own model or in a
    copy's.
    """
    copies = list(lookup.records_of_copies(version))
    texts = {text for _, text in copies}
    if own.revision:
        for name in {model, *(name for name, _ in copies)}:
            texts.update(lookup.records_of_weights(name, own.revision))
    texts.discard(version.tags[tags.RECORD])
    return tuple(sorted(text for text in texts if not text.startswith(FORMAT_2_START)))


def _lapsed_waivers(version: V, lookup: RegistryLookup[V]) -> frozenset[str]:
    """Return the tags of its inherited waivers that the version they were issued on has lost."""
    return frozenset(
        key
        for key, waiver in version.readable_waivers().items()
        if not version.was_issued(waiver)
        and not any(each.upholds(waiver) for each in lookup.holders_of(key, waiver))
    )
