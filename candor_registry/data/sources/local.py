"""Images in a local folder, found by a path, a bare file name or an id."""

import os
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR
from typing import BinaryIO, Self

from candor_registry._utils.addresses import is_url
from candor_registry.data import limits
from candor_registry.data.images.decoding import IMAGE_SUFFIXES
from candor_registry.data.images.pixels import UndecodableError
from candor_registry.data.images.signatures import VOLUME_SUFFIXES

_MASK_FOLDER = re.compile(r"label|mask|seg|gt|annot|ground", re.IGNORECASE)
MISSING = "is missing"
IS_FOLDER = (
    "is a folder, but a row must name one image file, or, with data.slices, the folder in which "
    "the files of a DICOM series lie"
)
SETTLED_SECONDS = 3
"""File clocks tick as slowly as every 2 s, so a younger file could still change unseen."""


def walk(folder: Path) -> Iterator[Path]:
    """Yield every file that is not hidden. Links are followed, each folder once."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def as_written(name: str, folder: Path | str = "") -> str:
    """Return the normalised path that ``name`` spells, without searching for the file."""
    path = name.replace("\\", "/")
    if folder and not is_url(name):
        path = os.path.join(folder, path)  # noqa: PTH118
    return os.path.normpath(path)


def _key(text: str) -> str:
    # Windows ignores case, and macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", text).casefold()


class FileIndex:
    """The files under a folder, by name with and without an image's suffix."""

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self._folder = folder
        self._by_name: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._volumes: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._paths = list(files)
        self._depths: set[int] = set()

    def matches(self, name: str) -> list[Path]:
        """Return the files whose path ends in ``name``. An image goes before a volume or clip."""
        wanted = Path(_key(as_written(name))).parts
        if wanted and len(wanted) not in self._depths:
            self._add_endings(len(wanted))
        return self._by_name.get(wanted) or self._volumes.get(wanted, [])

    def _add_endings(self, depth: int) -> None:
        self._depths.add(depth)
        for path in self._paths:
            ending = tuple(map(_key, path.parts[len(self._folder.parts) :][-depth:]))
            if len(ending) == depth:
                self._by_name[ending].append(path)
                if path.suffix.lower() in IMAGE_SUFFIXES:
                    self._by_name[(*ending[:-1], _key(path.stem))].append(path)
                elif ending[-1].endswith(VOLUME_SUFFIXES) and (
                    depth > 1 or not self._is_mask(path)
                ):
                    stem = ending[-1].removesuffix(".gz").rpartition(".")[0]
                    self._volumes[(*ending[:-1], stem)].append(path)

    def _is_mask(self, path: Path) -> bool:
        """Tell a mask by its folder. In nnU-Net's layout, only the mask has a case's bare id."""
        return path.parent != self._folder and bool(_MASK_FOLDER.match(path.parent.name))


@dataclass(frozen=True)
class LocalFolder:
    """The `Storage` of image files on this machine. Relative names start from ``folder``."""

    folder: Path

    def find(self, names: Sequence[str]) -> dict[str, list[Path]]:
        found = {}
        for name in names:
            path = as_written(name, self.folder)
            found[name] = [Path(path)] if self.is_file(path) else []
        lost = [name for name, paths in found.items() if name and not paths]
        # Where other names are whole paths, a namesake in a subfolder is a mask or a thumbnail.
        stay_in_place = any(found.values())
        if lost:
            index = FileIndex(self.folder, self.walk())
            for name in lost:
                depth = len(self.folder.parts) + len(Path(as_written(name)).parts)
                found[name] = [
                    Path(os.path.normpath(path))
                    for path in index.matches(name)
                    if not stay_in_place or len(path.parts) == depth
                ]
        return found

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)  # noqa: PTH113

    def walk(self) -> Iterator[Path]:
        return walk(self.folder)

    def stamp_of_files_in(self, path: Path) -> str | None:
        stamps = {file.name: self.stamp(file) for file in self.files_in(path)}
        return ascii(stamps) if stamps and all(stamps.values()) else None

    def stamp(self, path: Path) -> str | None:
        try:
            stat = path.stat()
        except (OSError, ValueError):
            return None
        if S_ISDIR(stat.st_mode):  # its own time misses a change within a file
            return self.stamp_of_files_in(path)
        # Some mounts give every file the time 0. A copy can keep the mtime, but not the ctime.
        if not 1 < max(stat.st_mtime, stat.st_ctime) < time.time() - SETTLED_SECONDS:
            return None
        return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        try:
            if path.is_dir():
                raise UndecodableError(IS_FOLDER)
            if not path.is_file():
                raise UndecodableError(MISSING)
            if path.stat().st_size > limits.IMAGE_BYTES:
                raise UndecodableError(f"is over {limits.IMAGE_BYTES >> 30} GB, the limit")
            with path.open("rb") as file:
                if not file.peek(1):
                    raise UndecodableError("is empty")
                yield file
        except OSError as error:
            raise UndecodableError(f"cannot be read ({error.strerror})") from error

    def files_in(self, path: Path) -> list[Path]:
        try:
            with os.scandir(path) as entries:
                names = [e.name for e in entries if not (e.name.startswith(".") or e.is_dir())]
        except (OSError, ValueError):
            return []
        return [path / name for name in sorted(names)]

    def narrowed_to(self, path: Path) -> Self:
        return self
