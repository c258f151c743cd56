"""Cache the digests of image files, so that unchanged files are not read again."""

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

_SECONDS_PER_SAVE = 60


class FileDigests(NamedTuple):
    """What is known of a file's content."""

    digest: str
    pixel_digest: str  # empty unless the file is DICOM
    pixel_facts: (
        str  # a decoding and what it showed; a reader ignores any text that it does not know
    )


class FileStamp(NamedTuple):
    """A file's path and its storage's stamp, both hashed, since a path can hold a patient's id."""

    path: bytes
    stamp: bytes

    @classmethod
    def of(cls, path: Path, stamp: str | None) -> "FileStamp | None":
        return cls(_hashed(str(path.absolute())), _hashed(stamp)) if stamp else None


def digest_cache_folder() -> Path:
    return cache_folder() / "files"


def _hashed(text: str) -> bytes:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32].encode()


class DigestCache:
    """The known digests of one folder's images, kept in one file. Losing it costs only time."""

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

    def add(self, file_stamp: FileStamp | None, digests: FileDigests) -> None:
        if file_stamp and self.get(file_stamp) != digests:
            self._entries[file_stamp.path] = (file_stamp.stamp, *map(str.encode, digests))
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
