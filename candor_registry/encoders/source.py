"""Find an encoder's files and give it an identity, without loading it."""

import re
from dataclasses import dataclass
from pathlib import Path

from candor_registry.digests import digest_of, files_digest
from candor_registry.encoders.checkpoint import Library, library_of, needed_files
from candor_registry.encoders.settings import EncoderSettings, labelled
from candor_registry.errors import InputError

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(@(?P<revision>\w[\w./-]*))?")


@dataclass(frozen=True)
class EncoderSource:
    name: str
    """``owner/name`` on the Hub, or the name of a folder."""
    revision: str
    """The Hub commit, or the digest of the folder's files."""
    on_hub: bool
    folder: Path
    files: tuple[str, ...]
    library: Library
    settings: EncoderSettings

    @property
    def label(self) -> str:
        return labelled(self.name, self.settings.changed())

    @property
    def identity(self) -> str:
        """Equal for sources that give the same vectors."""
        name = self.name.casefold() if self.on_hub else None
        return digest_of([name, self.revision, self.settings.changed()])


def find_encoder(encoder: str, settings: EncoderSettings) -> EncoderSource:
    """A folder if there is one by that name, otherwise a Hub repository."""
    folder = Path(encoder).expanduser()
    if folder.is_dir():
        return from_folder(folder.resolve().name, folder, settings)
    match = _HUB_NAME.fullmatch(encoder)
    if match is None or ".." in encoder:
        raise InputError(
            f"{encoder!r} is not an encoder. Give a Hub repository (owner/name or "
            "owner/name@revision), an existing folder, a .npy file or models:/name/version."
        )
    return from_hub(match["repository"], match["revision"], settings)


def from_folder(name: str, folder: Path, settings: EncoderSettings) -> EncoderSource:
    files = needed_files(str(folder), [path.name for path in folder.iterdir() if path.is_file()])
    library = library_of(name, folder)
    revision = files_digest(folder, files)
    return EncoderSource(name, revision, False, folder, tuple(files), library, settings)


def from_hub(repository: str, revision: str | None, settings: EncoderSettings) -> EncoderSource:
    from candor_registry.encoders.hub import fetch

    folder, files = fetch(repository, revision)
    library = library_of(repository, folder)
    return EncoderSource(repository, folder.name, True, folder, tuple(files), library, settings)
