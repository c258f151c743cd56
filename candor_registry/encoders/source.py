"""Find an encoder's files and give it an identity, without loading it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from candor_registry._utils.digests import digest_of, files_digest
from candor_registry.encoders import checkpoint
from candor_registry.encoders.checkpoint import Library
from candor_registry.encoders.recipes import with_recipe
from candor_registry.encoders.settings import EncoderSettings, display_name
from candor_registry.errors import CandorError, InputError
from candor_registry.identity import EncoderIdentity

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(@(?P<revision>\w[\w./-]*))?")
_DISTRIBUTIONS = {"open_clip": "open-clip-torch", "pytorch": "torchvision", "pyfunc": "mlflow"}


@dataclass(frozen=True)
class EncoderSource:
    name: str
    """``owner/name`` on the Hub, the name of a folder, or a version's URI."""
    revision: str
    """The Hub commit, or the digest of the files."""
    on_hub: bool
    folder: Path
    files: tuple[str, ...]
    library: Library
    settings: EncoderSettings
    """Those in effect, a recipe's included."""
    licence: str | None = None
    copy_digest: str | None = None
    """Of a version's own copy of a Hub repository, which only claims to be that commit."""
    restore: Callable[[], Any] | None = field(default=None, compare=False)
    """For an MLflow flavour: runs the version's code and returns its model."""

    @property
    def label(self) -> str:
        return display_name(self.name, self.settings.changed())

    @property
    def distribution(self) -> str:
        """The installed package that does its preprocessing."""
        return _DISTRIBUTIONS.get(self.library, self.library)

    @property
    def needs_hub(self) -> bool:
        return self.on_hub and self.copy_digest is None

    def check_unchanged(self) -> None:
        """Call it after loading: a training run may write to a folder while others embed."""
        is_folder = not self.needs_hub and self.restore is None
        if is_folder and files_digest(self.folder, self.files) != (
            self.copy_digest or self.revision
        ):
            raise CandorError(f"The files of {self.name} changed during the run. Run it again.")

    @property
    def identity(self) -> EncoderIdentity:
        """The weights and settings, as a record of this encoder states them."""
        return EncoderIdentity(self.revision, self.settings.changed())

    @property
    def vectors_key(self) -> str:
        """Equal for sources that give the same vectors."""
        name = self.name.casefold() if self.needs_hub else None
        return digest_of([name, self.copy_digest or self.revision, self.settings.changed()])


def find_encoder(encoder: str, settings: EncoderSettings) -> EncoderSource:
    """A folder if there is one by that name, otherwise a Hub repository with its recipe."""
    folder = Path(encoder).expanduser()
    if folder.is_dir():
        return from_folder(folder.resolve().name, folder, settings)
    repository, revision = _hub_name(encoder)
    return from_hub(repository, revision, with_recipe(repository, settings))


def check_encoder(encoder: str, settings: EncoderSettings) -> None:
    """Raises if its files cannot be had, and downloads no weights."""
    if Path(encoder).expanduser().is_dir():
        find_encoder(encoder, settings)
    else:
        from candor_registry.encoders.hub import check_access

        check_access(*_hub_name(encoder))


def _hub_name(encoder: str) -> tuple[str, str | None]:
    match = _HUB_NAME.fullmatch(encoder)
    if match is None or ".." in encoder:
        raise InputError(
            f"{encoder!r} is not an encoder. Give a Hub repository (owner/name or "
            "owner/name@revision), an existing folder, a .npy file or models:/name/version."
        )
    return match["repository"], match["revision"]


def from_folder(name: str, folder: Path, settings: EncoderSettings) -> EncoderSource:
    available = [path.name for path in folder.iterdir() if path.is_file()]
    files = checkpoint.needed_files(name, available, code=settings.trust_remote_code)
    return _source(name, files_digest(folder, files), False, folder, files, settings)


def from_hub(repository: str, revision: str | None, settings: EncoderSettings) -> EncoderSource:
    from candor_registry.encoders.hub import fetch

    folder, files = fetch(repository, revision, code=settings.trust_remote_code)
    return _source(repository, folder.name, True, folder, files, settings)


def _source(
    name: str,
    revision: str,
    on_hub: bool,
    folder: Path,
    files: list[str],
    settings: EncoderSettings,
) -> EncoderSource:
    """Refuses now what would otherwise fail after other candidates' long embedding."""
    checkpoint.check_shards(name, folder, files)
    library = checkpoint.library_of(name, folder, files)
    if library == "open_clip" and find_spec("open_clip") is None:
        raise InputError(f"{name} is an open_clip model. Install candor-registry[open-clip].")
    if settings.timm_args and library != "timm":
        raise InputError(f"{name} is for {library}, not timm. Remove timm_args.")
    if library == "transformers":
        _check_code(name, checkpoint.own_classes(name, folder, files), settings)
    licence = checkpoint.licence_in(folder)
    return EncoderSource(name, revision, on_hub, folder, tuple(files), library, settings, licence)


def _check_code(name: str, classes: list[str], settings: EncoderSettings) -> None:
    # Even for a known family: transformers would quietly use its own class instead.
    if classes and not settings.trust_remote_code:
        raise InputError(
            f"{name} runs code of its own ({classes[0]}). Read that code, and then give the "
            "candidate `trust_remote_code: true`."
        )
    if elsewhere := [each for each in classes if "--" in each]:
        raise InputError(
            f"{name} takes code from another repository ({elsewhere[0]}), which its revision does "
            "not pin. Copy the model and that code into one folder, and point `auto_map` there."
        )
