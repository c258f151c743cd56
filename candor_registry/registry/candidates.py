"""Find the version that a candidate already is."""

import logging
from dataclasses import dataclass
from pathlib import Path

from mlflow.exceptions import MlflowException

from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError
from candor_registry.gate import tags
from candor_registry.gate.documents import BadDocumentError
from candor_registry.gate.record import Files, Record
from candor_registry.registry.catalogue import Registry, Version
from candor_registry.registry.model_files import download, encoder_in, folder_digest, scratch_folder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Existing:
    """A version whose files were just read and found to hold the encoder that is scored."""

    version: Version
    files: Files


def open_version(version: Version, scratch: Path) -> tuple[EncoderSource, Existing]:
    folder = download(version, scratch)
    files = Files(location=version.location, digest=folder_digest(folder))
    return encoder_in(folder, version), Existing(version, files)


def find_existing(registry: Registry, model: str, source: EncoderSource) -> Existing | None:
    """The newest version that holds this encoder.

    Tags only say where to look. Anyone can copy them, so the files decide.
    """
    if registry.find_model(model) is None:
        return None
    for found in reversed(registry.search_versions(model)):
        try:
            record = Record.parse(found.tags.get(tags.RECORD, ""))
        except BadDocumentError:
            continue
        if (record.revision, record.settings) != (source.revision, source.settings.changed()):
            continue
        version = registry.version(model, str(found.version))
        if record.files is None or record.files.location != version.location:
            continue
        with scratch_folder() as scratch:
            try:
                held, existing = open_version(version, scratch)
            except (CandorError, MlflowException, OSError) as error:
                if not _files_are_at_fault(error):
                    raise
                logger.warning("%s is not reused: its files are missing or damaged.", version.uri)
                continue
        if existing.files != record.files:
            logger.warning("%s is not reused: its files changed after it was scored.", version.uri)
        elif held.identity == source.identity:
            return existing
    return None


def _files_are_at_fault(error: Exception) -> bool:
    """As opposed to a passing fault, after which a second version would be a duplicate."""
    gone = "No such" in str(error) or "404" in str(error) or "does not exist" in str(error)
    return isinstance(error, CandorError) or gone
