"""The digests of image files that were read before, so that unchanged ones are not read again."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from candor_registry._utils.cache_files import (
    DamagedFileError,
    NewerFileError,
    cache_folder,
    read_arrays,
    write_arrays,
)

SETTLED_SECONDS = 3
"""File clocks tick as slowly as every 2 s, so a younger file could still change unseen."""
_SECONDS_PER_SAVE = 60


class FileDigests(NamedTuple):
    digest: str
    pixel_digest: str
    """Empty unless the file is DICOM."""
    decodes_with: str
    """Names the decoding that the file passed, if it was tried."""


class FileStamp(NamedTuple):
    """Both parts are hashed, since a path can hold a patient's id."""

    path: bytes
    stamp: bytes


def digest_cache_folder() -> Path:
    return cache_folder() / "files"


def _hashed(text: str) -> bytes:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32].encode()


def stat_key(path: Path) -> FileStamp | None:
    """None for a file whose stamp proves nothing. Call it before the file is read."""
    try:
        stat = path.stat()
    except (OSError, ValueError):
        return None
    # Some mounts give every file the time 0. A copy can keep the mtime, but not the ctime.
    if not 1 < max(stat.st_mtime, stat.st_ctime) < time.time() - SETTLED_SECONDS:
        return None
    stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
    return FileStamp(_hashed(str(path.absolute())), _hashed(stamp))


class DigestCache:
    """One list for each folder of images. Losing it costs only time."""

    def __init__(self, images: Path) -> None:
        self._file = digest_cache_folder() / f"{_hashed(str(images.absolute())).decode()}.npz"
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

    def get(self, file_stamp: FileStamp | None) -> FileDigests | None:
        entry = self._entries.get(file_stamp.path) if file_stamp else None
        if file_stamp and entry and entry[0] == file_stamp.stamp:
            return FileDigests(*(field.decode() for field in entry[1:]))
        return None

    def add(self, file_stamp: FileStamp | None, content: FileDigests) -> None:
        if file_stamp and self.get(file_stamp) != content:
            self._entries[file_stamp.path] = (
                file_stamp.stamp,
                *(field.encode() for field in content),
            )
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
