"""The cache's folder, and its files of arrays: whole or absent, checksummed and versioned."""

import io
import os
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

PARTIAL = ".partial"
_SCHEMA = 1


class DamagedFileError(Exception):
    """The file's content is not what was written."""


class NewerFileError(Exception):
    """A later release wrote the file, in a format that this one cannot read."""


def cache_folder() -> Path:
    chosen = os.environ.get("CANDOR_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("candor-registry")


def atomic_write(file: Path, content: bytes | memoryview) -> None:
    partial = file.with_name(uuid.uuid4().hex + PARTIAL)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(file)
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)


def write_arrays(file: Path, **arrays: Any) -> None:
    content = io.BytesIO()
    np.savez(content, schema=_SCHEMA, **arrays)
    atomic_write(file, content.getbuffer())


def read_arrays(file: Path, *names: str) -> list[NDArray[Any]]:
    """Read arrays of equal length, or raise `DamagedFileError`, `NewerFileError` or `OSError`."""

    def member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
        # Read to its end first, which is when its checksum is compared.
        content = io.BytesIO(archive.read(f"{name}.npy"))
        array: NDArray[Any] = np.load(content, allow_pickle=False)
        return array

    with file.open("rb") as opened:
        try:
            with zipfile.ZipFile(opened) as archive:
                if int(member(archive, "schema")) > _SCHEMA:
                    raise NewerFileError
                arrays = [member(archive, name) for name in names]
                if len({len(array) for array in arrays}) > 1:
                    raise ValueError
                return arrays
        except (NewerFileError, MemoryError):
            raise
        except Exception as error:  # damage shows in many ways
            raise DamagedFileError from error
