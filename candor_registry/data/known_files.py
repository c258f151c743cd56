"""The digests of image files that were read before, so that unchanged ones are not read again."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from candor_registry.support.cache_files import (
    DamagedFileError,
    NewerFileError,
    cache_folder,
    read_arrays,
    write_arrays,
)

SETTLED_SECONDS = 3
"""File clocks tick as slowly as every 2 s, so a younger file could still change unseen."""
_SECONDS_PER_SAVE = 60


class Content(NamedTuple):
    digest: str
    pixel_digest: str
    """Empty unless the file is DICOM."""
    decodes_with: str
    """Names the decoding that the file passed, if it was tried."""


class Sighting(NamedTuple):
    """Both parts are hashed, since a path can hold a patient's id."""

    path: bytes
    stamp: bytes


def known_files_folder() -> Path:
    return cache_folder() / "files"


def _hashed(text: str) -> bytes:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32].encode()


def sight(path: Path) -> Sighting | None:
    """None for a file whose stamp proves nothing. Call it before the file is read."""
    try:
        stat = path.stat()
    except (OSError, ValueError):
        return None
    # Some mounts give every file the time 0. A copy can keep the mtime, but not the ctime.
    if not 1 < max(stat.st_mtime, stat.st_ctime) < time.time() - SETTLED_SECONDS:
        return None
    stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
    return Sighting(_hashed(str(path.absolute())), _hashed(stamp))


class KnownFiles:
    """One list for each folder of images. Losing it costs only time."""

    def __init__(self, images: Path) -> None:
        self._file = known_files_folder() / f"{_hashed(str(images.absolute())).decode()}.npz"
        self._entries: dict[bytes, tuple[bytes, ...]] = {}
        self._changed, self._writable, self._saved_at = False, True, time.monotonic()
        try:
            paths, entries = read_arrays(self._file, "paths", "entries")
            self._entries = dict(zip(paths.tolist(), map(tuple, entries.tolist()), strict=True))
            os.utime(self._file)  # its last use, for `cache prune`
        except NewerFileError:
            self._writable = False
        except (OSError, DamagedFileError):
            pass

    def get(self, sighting: Sighting | None) -> Content | None:
        entry = self._entries.get(sighting.path) if sighting else None
        if sighting and entry and entry[0] == sighting.stamp:
            return Content(*(field.decode() for field in entry[1:]))
        return None

    def add(self, sighting: Sighting | None, content: Content) -> None:
        if sighting and self.get(sighting) != content:
            self._entries[sighting.path] = (sighting.stamp, *(field.encode() for field in content))
            self._changed = True

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SECONDS_PER_SAVE:
            self.save()

    def save(self) -> None:
        if self._changed and self._writable:
            paths, entries = np.array(list(self._entries)), np.array(list(self._entries.values()))
            with suppress(OSError):
                write_arrays(self._file, paths=paths, entries=entries)
        self._changed, self._saved_at = False, time.monotonic()
