"""Open the version that a file of vectors names in `of`. None of its code is loaded or run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.weights import saved_weights_digest
from candor_registry.errors import InputError, format_list
from candor_registry.gate.facts import newest_training, open_readable
from candor_registry.gate.schema import facts
from candor_registry.gate.schema.record import Files, Record, VersionEncoder
from candor_registry.gate.signing.trust import Trust
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.versions.flavours import foreign_encoder
from candor_registry.registry.versions.lookup import (
    VerifiedVersion,
    fetch,
    last_record,
    settings_in,
)
from candor_registry.registry.versions.model_files import flavours_in, our_encoder_in


@dataclass(frozen=True)
class Producer:
    """The version that is said to have computed a file's vectors."""

    existing: VerifiedVersion
    encoder: VersionEncoder
    weights_digest: str
    """As scoring the version itself gives it, so that both share their training patients."""
    notes: list[Notice]


def open_producer(
    registry: Registry, uri: str, scratch: Path, digest: str, data: str | None, *, has_list: bool
) -> Producer:
    """Identify the version, and refuse the vectors with this ``digest`` if they could undo a block.

    ``has_list`` says whether their entry has a list of training patients.
    """
    version = registry.resolve(uri)
    folder, files = fetch(version, scratch)
    encoder, weights = _identify(version, folder, files)
    if any(_direct_scores(registry, version, encoder, weights, data)):
        raise InputError(
            f"The encoder of {uri} was itself scored on this data, and a file of vectors cannot "
            f"take the place of that. Evaluate {uri} itself, or remove `of`."
        )
    stored = registry.search().facts_under(facts.training_tag(digest, data))
    training = newest_training(stored, registry.trust)
    if training and training.overlap and not has_list:
        raise InputError(
            "These vectors were scored before with a list of training patients, which held "
            "patients of this data. Give their entry its `training_patients`."
        )
    notes = _given_for_others(registry, digest, weights)
    return Producer(VerifiedVersion(version, files), encoder, weights, notes)


def _identify(version: Version, folder: Path, files: Files) -> tuple[VersionEncoder, str]:
    """Return the version's identity and its weights' digest, as far as its files show them."""
    record = last_record(version.tags)
    try:
        settings = settings_in(record) if record else EncoderSettings()
        source = our_encoder_in(folder) or foreign_encoder(
            version.uri, folder, flavours_in(folder), files.digest, settings
        )
    except InputError:  # a flavour that is not ours to load, or weights that are out of reach
        if record and record.files == files and record.weights:
            return record.version_encoder, record.weights
        return VersionEncoder(revision=files.digest, settings={}), files.digest
    encoder = VersionEncoder(revision=source.revision, settings=source.settings.changed())
    return encoder, saved_weights_digest(source)


def _direct_scores(
    registry: Registry, version: Version, encoder: VersionEncoder, weights: str, data: str | None
) -> Iterator[Record]:
    """Yield the records from running these weights on this data, in any model, signed or not."""
    search = registry.search()
    known_as = dict.fromkeys(filter(None, (weights, encoder.revision)))
    holders = [version.tags, *(each.tags for key in known_as for each in search.mentioning(key))]
    stored = open_readable(search.facts_under(facts.scores_tag(encoder.identity, data)), Trust())
    for each in (*map(last_record, holders), *stored):
        if isinstance(each, Record) and each.data == data and each.of is None:
            yield each


def fact_for_stand_ins(registry: Registry, record: Record) -> Record | None:
    """Return an encoder's own scores as the fact that versions with a file's record look up.

    A file does not say with which settings it was computed, so they cannot find the usual one.
    """
    if record.of or not record.revision:
        return None
    held = (last_record(each.tags) for each in registry.search().mentioning(record.revision))
    if not any(each and each.of and each.is_about(record.identity) for each in held):
        return None
    settings = dict(record.version_encoder.with_any_settings.settings)
    return record.model_copy(update={"settings": settings})


def _given_for_others(registry: Registry, digest: str, weights: str) -> list[Notice]:
    """Return a notice if other weights hold these very vectors, as when `of` alone was updated."""
    others = [
        f"models:/{found.name}/{found.version}"
        for found in registry.search().mentioning(digest)
        if (record := last_record(found.tags)) and record.weights != weights
    ]
    text = (
        f"The very same vectors were given for {format_list(others, 3)}, with other files. Make "
        "sure that they are this version's."
    )
    return [Notice("precomputed", text)] if others else []
