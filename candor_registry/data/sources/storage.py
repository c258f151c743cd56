"""The `Storage` protocol, which says where images lie, and the choice of one for a location."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from numpy.typing import NDArray

from candor_registry.data.sources.local import LocalFolder
from candor_registry.data.sources.npz import NpzArrays, is_npz


class Storage(Protocol):
    """A place that holds images, each under a path of its own. Threads share one."""

    def find(self, names: Sequence[str]) -> dict[str, list[Path]]:
        """Return the paths that each name could mean. Only a name with exactly one is usable."""

    def stamp(self, path: Path) -> str | None:
        """Return a text that changes whenever the image does, or None if there is no sure one."""

    def open(self, path: Path) -> AbstractContextManager[BinaryIO | NDArray[Any]]:
        """Give the image's file or its array of pixels, or raise `UndecodableError`."""

    def narrowed_to(self, path: Path) -> "Storage":
        """Return a storage that opens this image, and is small enough to pickle for a worker."""


def storage_at(location: Path) -> Storage:
    """Return the storage for a folder of images, or for a .npz of them."""
    return NpzArrays(location) if is_npz(location) else LocalFolder(location)
