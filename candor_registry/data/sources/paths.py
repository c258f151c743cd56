"""Find the file that a label table means by a path, a bare file name or an id."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from candor_registry.data.images.decoding import IMAGE_SUFFIXES


def walk(folder: Path) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, each folder once."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def as_written(name: str, folder: Path | str = "") -> str:
    return os.path.normpath(os.path.join(folder, name.replace("\\", "/")))  # noqa: PTH118


def _key(text: str) -> str:
    # Windows ignores case, and macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", text).casefold()


class FileIndex:
    """The files under a folder, by name with and without an image's suffix."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_name: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._paths = list(walk(folder))
        self._depths: set[int] = set()

    def matches(self, name: str) -> list[Path]:
        """The files whose path ends in ``name``."""
        wanted = Path(_key(as_written(name))).parts
        if wanted and len(wanted) not in self._depths:
            self._add_endings(len(wanted))
        return self._by_name.get(wanted, [])

    def _add_endings(self, depth: int) -> None:
        self._depths.add(depth)
        for path in self._paths:
            ending = tuple(map(_key, path.parts[len(self._folder.parts) :][-depth:]))
            if len(ending) == depth:
                self._by_name[ending].append(path)
                if path.suffix.lower() in IMAGE_SUFFIXES:
                    self._by_name[(*ending[:-1], _key(path.stem))].append(path)


def resolve(names: Iterable[str], folder: Path) -> dict[str, list[Path]]:
    """The files that each name could mean. Only a name with exactly one is usable."""
    found = {}
    for name in names:
        path = as_written(name, folder)
        found[name] = [Path(path)] if os.path.isfile(path) else []  # noqa: PTH113
    lost = [name for name, paths in found.items() if name and not paths]
    # Where other names are whole paths, a namesake in a subfolder is a mask or a thumbnail.
    stay_in_place = any(found.values())
    if lost:
        index = FileIndex(folder)
        for name in lost:
            depth = len(folder.parts) + len(Path(as_written(name)).parts)
            found[name] = [
                Path(os.path.normpath(path))
                for path in index.matches(name)
                if not stay_in_place or len(path.parts) == depth
            ]
    return found
