"""Find the version that a candidate already is."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mlflow.exceptions import MlflowException

from candor_registry._utils.digests import files_digest
from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError, validated
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.corrections import decoding_difference
from candor_registry.encoders.settings import Candidate, EncoderSettings
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError, InputError
from candor_registry.gate.decision import Decision, decide
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Files, Record
from candor_registry.gate.signing.trust import Trust
from candor_registry.identity import EncoderIdentity
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.errors import files_are_gone
from candor_registry.registry.scratch import folder_digest, scratch_folder
from candor_registry.registry.versions.flavours import foreign_encoder
from candor_registry.registry.versions.model_files import (
    decoding_in,
    download,
    flavours_in,
    our_encoder_in,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class VerifiedVersion:
    """A version whose files were just read and found to hold the encoder that is scored."""

    version: Version
    files: Files


def last_record(version_tags: Mapping[str, str]) -> Record | None:
    """Return the record in a version's tags without verifying it, so never a ground to pass."""
    try:
        return Record.parse(version_tags.get(tags.RECORD, ""))
    except NewerFormatError as error:
        # It must not be overwritten, and what it says of training patients must not be missed.
        raise NewerFormatError(f"A later release scored this model. {error}") from error
    except BadDocumentError:
        return None


def preview_decision(
    policy: Policy, record: Record, existing: VerifiedVersion | None, trust: Trust
) -> Decision:
    """Return the decision that logging this record would lead to."""
    if existing is None:
        return decide(policy, record)
    waivers, notes = existing.version.waivers(trust)
    decision = decide(
        policy,
        record.model_copy(update={"files": existing.files}),
        waivers,
        location=existing.files.location,
    )
    return replace(decision, notes=(*notes, *decision.notes))


def _records(registry: Registry, model: str, revision: str) -> Iterator[tuple[str, Record]]:
    """Yield the number and record of each version that may have this revision, newest first."""
    if registry.connection.exists:
        for found in reversed(registry.search_versions(model, revision)):
            if record := last_record(found.tags):
                yield str(found.version), record


def versions_holding(
    registry: Registry, model: str, identity: EncoderIdentity, also: VerifiedVersion | None = None
) -> list[Version]:
    """Return the versions whose record has this identity, oldest first.

    There can be several, since concurrent runs can register one encoder twice.
    """
    found = _records(registry, model, identity.weights or "")
    numbers = {number for number, record in found if record.identity == identity}
    numbers |= {also.version.number} if also else set()
    return [registry.version(model, number) for number in sorted(numbers, key=int)]


def settings_in(record: Record) -> EncoderSettings:
    """Return the settings that the record's version was last run with."""
    return validated(EncoderSettings, record.version_encoder.settings, record.kind)


def fetch(version: Version, scratch: Path) -> tuple[Path, Files]:
    """Download a version into ``scratch``, and return its folder and what that holds."""
    folder = download(version, scratch)
    return folder, Files(location=version.location, digest=folder_digest(folder))


def open_version(
    version: Version, scratch: Path, candidate: Candidate, dataset: Dataset
) -> tuple[EncoderSource, VerifiedVersion]:
    """Download a version into ``scratch``, and return the encoder to score it in place with."""
    record = last_record(version.tags)
    folder, files = fetch(version, scratch)
    source = encoder_in(folder, version.uri, files.digest, candidate, dataset, record)
    return source, VerifiedVersion(version, files)


def encoder_in(
    folder: Path,
    uri: str,
    digest: str,
    candidate: Candidate,
    dataset: Dataset,
    record: Record | None = None,
) -> EncoderSource:
    """Return the encoder in a downloaded model. Its last ``record`` can supply the settings."""
    source = our_encoder_in(folder)
    if source is None:
        settings = candidate.settings
        if not candidate.gives_settings and record:
            settings = settings_in(record)
        return foreign_encoder(uri, folder, flavours_in(folder), digest, settings)
    if candidate.gives_settings and candidate.settings != source.settings:
        raise InputError(
            f"{uri} holds its own settings, so remove these. For a version with others, "
            f"evaluate {source.name} with them."
        )
    if difference := decoding_difference(decoding_in(folder), dataset):
        raise InputError(
            f"{uri} decodes {difference}, so these scores would not be its own. "
            f"Evaluate {source.name} for a new version."
        )
    return source


def find_existing(
    registry: Registry, model: str, source: EncoderSource, dataset: Dataset, with_weights: bool
) -> VerifiedVersion | None:
    """Return the newest version that holds this encoder, without running any version's code.

    Tags only say where to look. Anyone can copy them, so the files decide.
    """
    for number, record in _records(registry, model, source.revision):
        if record.identity != source.identity:
            continue
        version = registry.version(model, number)
        if not record.is_for(version.location):
            continue
        with scratch_folder() as scratch:
            try:
                folder, files = fetch(version, scratch)
                differs = decoding_difference(decoding_in(folder), dataset)
                held = None if differs else our_encoder_in(folder)
            except (CandorError, MlflowException, OSError) as error:
                # After a transient fault, a second version would be a duplicate.
                if not (isinstance(error, CandorError) or files_are_gone(error)):
                    raise
                logger.warning("%s is not reused: its files are missing or damaged.", version.uri)
                continue
        if files != record.files:
            logger.warning("%s is not reused: its files changed after it was scored.", version.uri)
        elif held and not (with_weights and held.needs_hub) and _is_same(held, source):
            return VerifiedVersion(version, files)
    return None


def _is_same(held: EncoderSource, source: EncoderSource) -> bool:
    if held.copy_digest and held.copy_digest != files_digest(source.folder, source.files):
        return False
    return replace(held, copy_digest=None).vectors_key == source.vectors_key
