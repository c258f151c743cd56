"""The `Storage` protocol, which says where images lie, and the choice of one for a location."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from numpy.typing import NDArray

from candor_registry.data.sources.local import LocalFolder
from candor_registry.data.sources.npz import NpzArrays, is_npz
from candor_registry.errors import DataError

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+:"  # of two letters or more, unlike a Windows drive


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


def is_url(name: str) -> bool:
    return re.match(rf"\s*{_SCHEME}//", name) is not None


def storage_at(location: Path, names: Sequence[str] = ()) -> Storage:
    """Return the storage for a folder of images, or for a .npz of them. URLs are refused."""
    fix = "only local files are read. Download or mount the images, and"
    schemes = [part for part in location.parts if re.fullmatch(_SCHEME, part)]
    if schemes and not location.exists():  # as a path, a URL has lost one of its two slashes
        raise DataError(f"data.images is a URL ({schemes[0]}//), but {fix} name their folder.")
    if names and all(map(is_url, names)):
        scheme = names[0].partition("//")[0].strip()
        raise DataError(f"The images' paths are URLs ({scheme}//), but {fix} give their paths.")
    return NpzArrays(location) if is_npz(location) else LocalFolder(location)
