"""List and download objects through fsspec. A passing fault is retried, and any other named."""

import re
import shutil
import time
from collections.abc import Callable, Mapping
from errno import EDQUOT, ENOSPC
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from candor_registry._utils.addresses import address_text
from candor_registry.errors import CandorError, DataError, first_line

T = TypeVar("T")

PAUSES_SECONDS = (1.0, 4.0)
_CHUNK_BYTES = 16 << 20
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
# What the stores call the value that changes with an object's content, the surest first.
_VERSION_KEYS = ("generation", "ETag", "etag", "blob_id", "mtime", "last_modified")


class StoredObject(NamedTuple):
    """An object as it was listed. Its ``stamp`` changes with it, and is None if none is sure to."""

    size: int
    stamp: str | None

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "StoredObject":
        size, version = (
            info.get("size") or 0,
            next(filter(None, map(info.get, _VERSION_KEYS)), None),
        )
        return cls(int(size), f"{size} {version}" if version else None)


def _file_system(path: Path) -> Any:
    import fsspec

    scheme = path.parts[0].removesuffix(":")
    if re.search(":.*@", path.parts[1]) or (
        scheme.startswith("http") and re.search("[?@]", str(path))
    ):
        # It would end up in messages, and a file's name in MLflow.
        raise DataError(
            f"The {scheme}:// address holds a password or a token. Give those in the environment, "
            "or download the file."
        )
    try:
        return fsspec.filesystem(scheme)
    except ImportError as error:
        extra = _EXTRAS.get(scheme)
        fix = f"Install candor-registry[{extra}]." if extra else first_line(error)
        raise DataError(f"Reading {scheme}:// needs another library. {fix}") from error
    except ValueError as error:
        raise DataError(
            f"{scheme}:// is no known kind of address. Use a local path, or s3:// or gs://."
        ) from error


def _is_denied(error: Exception) -> bool:
    status = getattr(error, "code", None) or getattr(error, "status", None)
    is_forbidden = status in (401, 403) or str(error).startswith("Forbidden")
    return (
        isinstance(error, PermissionError) or is_forbidden or "Credential" in type(error).__name__
    )


def _retried(path: Path, call: Callable[[Any, str], T]) -> T:
    """Call a file system about a path. Only `FileNotFoundError` is left for the caller."""
    system, address, pauses = _file_system(path), address_text(path), list(PAUSES_SECONDS)
    while True:
        try:
            return call(system, address)
        except Exception as error:  # each store raises its own library's
            if isinstance(error, FileNotFoundError) or getattr(error, "errno", 0) in (
                ENOSPC,
                EDQUOT,
            ):
                raise
            if _is_denied(error):
                raise CandorError(
                    f"Access to {address} is denied ({first_line(error)}). Give this machine "
                    "credentials that may list and read it, in the store's usual variables."
                ) from error
            if not pauses:
                raise CandorError(
                    f"{address} cannot be read ({first_line(error)}). Check the connection, and "
                    "run it again."
                ) from error
            time.sleep(pauses.pop(0))


def list_objects(path: Path) -> dict[Path, StoredObject]:
    """Return the object at an address, or all that lie under it."""

    def listing(system: Any, address: str) -> dict[Path, StoredObject]:
        system.invalidate_cache()
        root = path.parts[1]  # a whole bucket
        if len(path.parts) > 2:
            if (info := system.info(address))["type"] == "file":
                return {path: StoredObject.of(info)}
            root = info["name"].rstrip("/")
        return {
            path / name.partition(root)[2].lstrip("/"): StoredObject.of(info)
            for name, info in system.find(address, detail=True).items()
            if not name.endswith("/")  # some tools mark a folder with an empty object
        }

    try:
        found = _retried(path, listing)
    except FileNotFoundError:
        return {}
    return {each: stored for each, stored in found.items() if ".." not in each.parts}


def read_start(path: Path, size: int) -> bytes:
    """Download the first bytes of an object."""
    return _retried(
        path, lambda system, address: bytes(system.cat_file(address, start=0, end=size))
    )


def download(path: Path, stored: StoredObject, target: BinaryIO) -> None:
    """Write a whole object into an empty file."""

    def copy(system: Any, address: str) -> None:
        target.seek(0)
        target.truncate()
        if stored.size <= _CHUNK_BYTES:
            target.write(system.cat_file(address))
        else:
            with system.open(address, "rb") as source:
                shutil.copyfileobj(source, target, _CHUNK_BYTES)
        if stored.size and target.tell() != stored.size:
            raise OSError("it was cut off, or has just been changed")

    _retried(path, copy)
