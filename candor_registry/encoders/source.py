"""Find an encoder's files and give it an identity, without loading it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from candor_registry._utils.digests import digest_of, files_digest
from candor_registry.encoders import checkpoint
from candor_registry.encoders.backends import BACKENDS, Backend
from candor_registry.encoders.recipes import with_recipe
from candor_registry.encoders.settings import EncoderSettings, Pooling, display_name
from candor_registry.errors import CandorError, InputError, format_list
from candor_registry.identity import EncoderIdentity

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(@(?P<revision>\w[\w./-]*))?")


@dataclass(frozen=True)
class EncoderSource:
    """An encoder that is found but not loaded: its files, its settings and its identity.

    That is enough to look up its cached vectors and its versions. `load_encoder` loads it.
    """

    name: str
    """``owner/name`` on the Hub, the name of a folder, or a version's URI."""
    revision: str
    """The Hub commit, or the digest of the files."""
    on_hub: bool
    folder: Path
    files: tuple[str, ...]
    library: str
    """A key of `BACKENDS`."""
    settings: EncoderSettings
    """The settings in effect, including those from a recipe."""
    licence: str | None = None
    copy_digest: str | None = None
    """The digest of a version's own copy of a Hub repository. Its commit is only a claim."""
    restore: Callable[[], Any] | None = field(default=None, compare=False)
    """For an MLflow flavour: runs the version's code and returns its model."""
    random_seed: int | None = None
    """If set, the architecture is initialised from this seed, in place of its trained weights."""

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.library]

    @property
    def label(self) -> str:
        return display_name(self.name, self.settings.changed())

    @property
    def distribution(self) -> str:
        return self.backend.distribution

    @property
    def needs_hub(self) -> bool:
        """Whether its weights come from the Hub, and not from a folder or a version's own copy."""
        return self.on_hub and self.copy_digest is None

    @property
    def has_mutable_files(self) -> bool:
        """Whether it loads from a folder that others, such as a training run, may write to."""
        return not self.needs_hub and self.restore is None

    def check_unchanged(self) -> None:
        """Raise if the files no longer have the digest that identifies them."""
        expected = self.copy_digest or self.revision
        if self.has_mutable_files and files_digest(self.folder, self.files) != expected:
            raise CandorError(f"The files of {self.name} changed during the run. Run it again.")

    @property
    def identity(self) -> EncoderIdentity:
        """The weights and settings, as a record of this encoder states them."""
        return EncoderIdentity(self.revision, self.settings.changed())

    @property
    def vectors_key(self) -> str:
        """A digest that is equal for sources that give each case the same vector."""
        return self._key_without()

    @property
    def image_vectors_key(self) -> str:
        """A digest that is equal for sources that give each image the same vector."""
        return self._key_without("aggregate")

    @property
    def pass_key(self) -> str:
        """A digest that is equal for sources whose vectors can come from one forward pass."""
        shared = ["pooling"] if self.backend.shares_passes else []
        return self._key_without("aggregate", *shared)

    def _key_without(self, *ignored: str) -> str:
        name = self.name.casefold() if self.needs_hub else None
        settings = {k: v for k, v in self.settings.changed().items() if k not in ignored}
        key = digest_of([name, self.copy_digest or self.revision, settings])
        seed = self.random_seed
        return key if seed is None else digest_of(["random weights", seed, key])


def group_by_pass(
    sources: Sequence[EncoderSource],
) -> list[tuple[EncoderSource, dict[int, Pooling]]]:
    """Return a source to load for each forward pass, with its poolings by place in ``sources``."""
    groups: dict[str, tuple[EncoderSource, dict[int, Pooling]]] = {}
    for number, source in enumerate(sources):
        groups.setdefault(source.pass_key, (source, {}))[1][number] = source.settings.pooling
    return list(groups.values())


def find_encoder(encoder: str, settings: EncoderSettings) -> EncoderSource:
    """Return the encoder in the folder of that name, or else fetch it from the Hub."""
    folder = Path(encoder).expanduser()
    if folder.is_dir():
        return from_folder(folder.resolve().name, folder, settings)
    repository, revision = parse_hub_name(encoder)
    return from_hub(repository, revision, with_recipe(repository, settings))


def check_encoder(encoder: str, settings: EncoderSettings) -> None:
    """Raise if the encoder's files cannot be had, without downloading its weights."""
    if Path(encoder).expanduser().is_dir():
        find_encoder(encoder, settings)
    else:
        from candor_registry.encoders.hub import check_access

        check_access(*parse_hub_name(encoder))


def parse_hub_name(encoder: str) -> tuple[str, str | None]:
    """Return the repository, and the revision if one is named."""
    match = _HUB_NAME.fullmatch(encoder)
    if match is None or ".." in encoder:
        raise InputError(
            f"{encoder!r} is not an encoder. Give a Hub repository (owner/name or "
            "owner/name@revision), an existing folder, a file of vectors or models:/name/version."
        )
    return match["repository"], match["revision"]


def from_folder(name: str, folder: Path, settings: EncoderSettings) -> EncoderSource:
    available = [path.name for path in folder.iterdir() if path.is_file()]
    files = checkpoint.needed_files(name, available, code=settings.trust_remote_code)
    return _checked_source(name, folder, files, settings, on_hub=False)


def from_hub(repository: str, revision: str | None, settings: EncoderSettings) -> EncoderSource:
    from candor_registry.encoders.hub import fetch

    folder, files = fetch(repository, revision, code=settings.trust_remote_code)
    return _checked_source(repository, folder, files, settings, on_hub=True)


def _checked_source(
    name: str, folder: Path, files: list[str], settings: EncoderSettings, *, on_hub: bool
) -> EncoderSource:
    """Build the source, refusing now what would fail after other candidates' long embedding."""
    revision = folder.name if on_hub else files_digest(folder, files)
    checkpoint.check_shards(name, folder, files)
    library = checkpoint.library_of(name, folder, files)
    backend = BACKENDS[library]
    if backend.extra and find_spec(library) is None:
        raise InputError(f"{name} needs {library}. Install candor-registry[{backend.extra}].")
    check_settings(name, library, settings)
    if backend.runs_remote_code:
        _check_remote_code(name, checkpoint.remote_code_classes(name, folder, files), settings)
    licence = checkpoint.read_licence(folder)
    return EncoderSource(name, revision, on_hub, folder, tuple(files), library, settings, licence)


def check_settings(name: str, library: str, settings: EncoderSettings) -> None:
    """Raise if the library needs a setting that is not given, or cannot apply one that is."""
    backend, given = BACKENDS[library], settings.changed()
    what = f"{name} is {'an' if library[0] in 'aeiou' else 'a'} {library} model"
    if absent := [key for key in backend.required_settings if key not in given]:
        raise InputError(
            f"{what}, which does not say how to prepare an image. In candor.yaml or by flags, "
            f"give this candidate the {format_list(absent)} that it was trained with."
        )
    if refused := sorted(given.keys() & backend.refused_settings):
        raise InputError(f"{what}. Remove {format_list(refused)}.")


def _check_remote_code(name: str, classes: list[str], settings: EncoderSettings) -> None:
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
