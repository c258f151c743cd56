"""List what the cache holds, and make it smaller. Only the cache's own files are touched."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from candor_registry._utils.cache_files import (
    PARTIAL,
    DamagedFileError,
    NewerFileError,
    read_arrays,
)
from candor_registry.data.sources.digest_cache import digest_cache_folder
from candor_registry.embedding.cache.store import ABOUT, PARAMETERS, embeddings_folder, read_shard

_DAY = 86_400
_KEY = "[0-9a-f]{32}"
_CACHE_FILE = re.compile(
    rf"{_KEY}(\.npz|{re.escape(PARTIAL)})|{re.escape(ABOUT)}|{re.escape(PARAMETERS)}"
)


@dataclass(frozen=True)
class CacheEntry:
    """An encoder's embeddings, or the digests of one folder of images."""

    what: str
    revision: str | None
    images: int
    files: dict[Path, int]
    """Each file's size in bytes."""
    last_used: float

    @property
    def size(self) -> int:
        return sum(self.files.values())


def _file_sizes(folder: Path) -> dict[Path, int]:
    sizes = {}
    for file in folder.glob("*"):
        with suppress(OSError):  # another run may be at work
            if _CACHE_FILE.fullmatch(file.name) and file.is_file():
                sizes[file] = file.stat().st_size
    return sizes


def _count(file: Path, name: str) -> int:
    try:
        return len(read_arrays(file, name)[0])
    except (OSError, DamagedFileError, NewerFileError):
        return 0


def _about(folder: Path) -> tuple[str, str | None]:
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        return str(about["encoder"]), str(about["revision"])
    except (OSError, ValueError, KeyError, TypeError):
        return f"unnamed encoder {folder.name[:7]}", None


def list_entries() -> list[CacheEntry]:
    """Return the cache's entries, the most recently used first."""
    entries = []
    for folder in (each for each in embeddings_folder().glob("*") if re.fullmatch(_KEY, each.name)):
        with suppress(FileNotFoundError):
            files = _file_sizes(folder)
            images = sum(_count(file, "images") for file in files if file.suffix == ".npz")
            entries.append(CacheEntry(*_about(folder), images, files, folder.stat().st_mtime))
    for file, size in _file_sizes(digest_cache_folder()).items():
        with suppress(FileNotFoundError):
            count, used = _count(file, "paths"), file.stat().st_mtime
            entries.append(CacheEntry("digests of image files", None, count, {file: size}, used))
    return sorted(entries, key=lambda entry: -entry.last_used)


def entries_to_evict(
    entries: Sequence[CacheEntry], days: float | None, max_size: int | None
) -> list[CacheEntry]:
    """Return the entries unused for ``days``, and the least recently used until the rest fit."""
    kept = [each for each in entries if days is None or time.time() - each.last_used < days * _DAY]
    while max_size is not None and sum(entry.size for entry in kept) > max_size:
        kept.pop()
    return [entry for entry in entries if entry not in kept]


def damaged_files(entries: Sequence[CacheEntry]) -> Iterator[tuple[Path, int]]:
    """Yield the damaged shards and the half-written files of killed runs, with their sizes."""
    for entry in entries:
        for file, size in entry.files.items():
            try:
                if file.suffix == PARTIAL and time.time() - file.stat().st_mtime > _DAY / 24:
                    yield file, size
                elif file.suffix == ".npz" and file.parent != digest_cache_folder():
                    read_shard(file)
            except DamagedFileError:
                yield file, size
            except (OSError, NewerFileError):
                continue


def remove(files: Sequence[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
    for folder in {file.parent for file in files}:
        with suppress(OSError):  # it still holds something
            folder.rmdir()
