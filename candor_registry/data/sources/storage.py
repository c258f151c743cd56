"""The `Storage` protocol, which says where images lie, and the choice of one for a location."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from numpy.typing import NDArray

from candor_registry._utils.addresses import is_address, is_url
from candor_registry.data.sources.downloads import local_copy
from candor_registry.data.sources.embedded import EmbeddedImages, are_embedded
from candor_registry.data.sources.local import LocalFolder
from candor_registry.data.sources.npz import NpzArrays, is_npz
from candor_registry.data.sources.remote import RemoteFolder


class Storage(Protocol):
    """A place that holds images, each under a path of its own. Threads share one."""

    def find(self, names: Sequence[str]) -> dict[str, list[Path]]:
        """Return the paths that each name could mean. Only a name with exactly one is usable."""

    def stamp(self, path: Path) -> str | None:
        """Return a text that changes whenever the image does, or None if there is no sure one."""

    def open(self, path: Path) -> AbstractContextManager[BinaryIO | NDArray[Any]]:
        """Give the image's file or its array of pixels, or raise `UndecodableError`."""

    def files_in(self, path: Path) -> list[Path]:
        """Return the files that lie directly in a folder, by name. Any other path has none."""

    def narrowed_to(self, path: Path) -> "Storage":
        """Return a storage that opens this image, and is small enough to pickle for a worker."""


def folder_at(location: Path, names: Sequence[str] = ()) -> LocalFolder:
    """Return the storage for a folder of image files, local or not. Rows may hold addresses."""
    is_remote = is_address(location) or any(map(is_url, names))
    return RemoteFolder(location) if is_remote else LocalFolder(location)


def storage_at(location: Path, names: Sequence[str] = ()) -> Storage:
    """Return the storage for these names: in a folder, a .npz, or Parquet with embedded images."""
    if is_npz(location):
        return NpzArrays(local_copy(location))
    if are_embedded(location, names):
        return EmbeddedImages(location)
    return folder_at(location, names)
