"""Which other versions have a say in a version's verdict. Client and server both ask here."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol, TypeVar

from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredVersion

V = TypeVar("V", bound=StoredVersion)
V_contra = TypeVar("V_contra", bound=StoredVersion, contravariant=True)


class VersionLookup(Protocol[V_contra]):
    """Two searches of a registry. They may find too much, since `judge` checks each record."""

    def records_of_copies(self, version: V_contra) -> Iterable[tuple[str, str | None]]:
        """Return the model and the record tag of each version that may have the same files."""

    def records_of_weights(self, model: str, weights: str) -> Iterable[str | None]:
        """Return the record tag of each of the model's versions that may have these weights."""


def with_relatives(version: V, model: str, lookup: VersionLookup[V]) -> V:
    """Return the version with the records of its relatives, ready for `judge`.

    Its relatives are its copies, and the versions with the same weights in its own model or in a
    copy's. A version without a readable record has none.
    """
    own = version.record(Trust())
    if not isinstance(own, Record):
        return version
    copies = list(lookup.records_of_copies(version))
    texts = {text for _, text in copies}
    if own.revision:
        for name in {model, *(name for name, _ in copies)}:
            texts.update(lookup.records_of_weights(name, own.revision))
    others = (text for text in texts if text is not None and text != version.tags[tags.RECORD])
    return replace(version, related_records=tuple(sorted(others)))
