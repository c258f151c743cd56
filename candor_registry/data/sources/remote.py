"""Images in an object store. They are read where they lie, and never kept on this machine."""

import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

from candor_registry._utils.addresses import is_address
from candor_registry.data import limits
from candor_registry.data.images.pixels import UndecodableError
from candor_registry.data.sources.local import IS_FOLDER, MISSING, LocalFolder, as_written
from candor_registry.data.sources.object_store import (
    StoredObject,
    download,
    list_objects,
    read_start,
)
from candor_registry.errors import CandorError, DataError

_START_BYTES = 128 << 10
_IN_MEMORY_BYTES = 64 << 20


class _LazyObject(io.RawIOBase):
    """An object as a file. A reader of its header alone downloads only its start."""

    def __init__(self, path: Path, stored: StoredObject, whole: BinaryIO) -> None:
        self._path, self._stored, self._whole = path, stored, whole
        self._start: bytes | None = None
        self._is_downloaded, self._position = False, 0
        self.name = ""  # pydicom asks for one
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._stored.size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self._take(max(self._stored.size - self._position, 0))

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        memoryview(buffer).cast("B")[: len(content)] = content
        return len(content)

    def _take(self, count: int) -> bytes:
        try:
            content = self._between(self._position, self._position + count)
        except (CandorError, OSError) as error:
            self.failure = error
            raise
        self._position += len(content)
        return content

    def _between(self, start: int, end: int) -> bytes:
        if not self._is_downloaded and end <= _START_BYTES < self._stored.size:
            self._start = self._start or read_start(self._path, _START_BYTES)
            return self._start[start:end]
        if not self._is_downloaded:
            download(self._path, self._stored, self._whole)
            self._is_downloaded = True
        self._whole.seek(start)
        return self._whole.read(end - start)


@dataclass(frozen=True)
class RemoteFolder(LocalFolder):
    """The `Storage` of images at addresses. A row may still name a local file."""

    folders: dict[Path, dict[str, StoredObject]] = field(default_factory=dict, repr=False)
    """What has been listed: each folder's objects, by name."""

    def _list(self, folder: Path) -> list[Path]:
        if folder.parts[0] in ("http:", "https:"):
            raise DataError(
                f"The images are at {folder.parts[0]}// addresses, which cannot be listed. "
                "Download them, or give their address in a store, such as s3://."
            )
        found = list_objects(folder)
        for path, stored in found.items():
            self.folders.setdefault(path.parent, {})[path.name] = stored
        return list(found)

    def _stored(self, path: Path) -> StoredObject | None:
        return self.folders.get(path.parent, {}).get(path.name)

    def find(self, names: Sequence[str]) -> dict[str, list[Path]]:
        # A listing tells of a thousand objects in one request, so no image is asked for by itself.
        by_bucket = defaultdict(set)
        for path in (Path(as_written(name, self.folder)) for name in names if name):
            if is_address(path) and len(path.parts) > 2:
                by_bucket[path.parts[:2]].add(path.parent)
        for parents in by_bucket.values():
            self._list(Path(os.path.commonpath(list(parents))))
        return super().find(names)

    def is_file(self, path: str) -> bool:
        return self._stored(Path(path)) is not None or super().is_file(path)

    def walk(self) -> Iterator[Path]:
        if not is_address(self.folder):
            return super().walk()
        depth = len(self.folder.parts)
        return (
            path
            for path in self._list(self.folder)
            if not any(part.startswith((".", "__MACOSX")) for part in path.parts[depth:])
        )

    def stamp(self, path: Path) -> str | None:
        if stored := self._stored(path):
            return stored.stamp
        return self.stamp_of_files_in(path) if path in self.folders else super().stamp(path)

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        if not is_address(path):
            with super().open(path) as file:
                yield file
            return
        if (stored := self._stored(path)) is None:
            raise UndecodableError(IS_FOLDER if path in self.folders else MISSING)
        if stored.size > limits.IMAGE_BYTES:
            raise UndecodableError(f"is over {limits.IMAGE_BYTES >> 30} GB, the limit")
        if stored.size == 0:
            raise UndecodableError("is empty")
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as whole:
            lazy = _LazyObject(path, stored, cast(BinaryIO, whole))
            try:
                yield io.BufferedReader(lazy)
            finally:
                # A decoder would call it a damaged image, which `skip: bad_image` leaves out.
                if isinstance(lazy.failure, FileNotFoundError):
                    raise DataError(f"An image under {path.parts[1]} was removed during the run.")
                if lazy.failure:
                    raise lazy.failure

    def files_in(self, path: Path) -> list[Path]:
        if path not in self.folders:
            return super().files_in(path)
        return [path / name for name in sorted(self.folders[path]) if not name.startswith(".")]

    def narrowed_to(self, path: Path) -> Self:
        if stored := self._stored(path):
            return type(self)(self.folder, {path.parent: {path.name: stored}})
        return type(self)(self.folder, {path: self.folders[path]} if path in self.folders else {})
