"""The image files of a data set, known by their content."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from PIL import Image

from candor_registry.data.images import UndecodableError, decode_image
from candor_registry.errors import DataError
from candor_registry.progress import Track

READABLE = "readable"
_CHUNK = 256


@dataclass(frozen=True)
class ImageFile:
    name: str
    """As the label file gives it."""
    path: Path
    digest: str
    state: str = READABLE
    """Otherwise what is wrong, to complete "This image ..."."""

    def load(self) -> Image.Image:
        """Decode the very bytes that were fingerprinted."""
        try:
            content = _read(self.path)
            if hashlib.sha256(content).hexdigest() != self.digest:
                raise UndecodableError("changed during the run")
            return decode_image(content)
        except UndecodableError as error:
            raise DataError(
                f"Image {self.name} {error}. Restore the file or remove its row. "
                "`candor-registry validate` lists every such image."
            ) from error


def load_image(path: Path) -> Image.Image:
    try:
        return decode_image(_read(path))
    except UndecodableError as error:
        raise DataError(f"Image {path} {error}.") from error


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UndecodableError("is missing")
        content = path.read_bytes()
    except OSError as error:
        raise UndecodableError(f"cannot be read ({error.strerror})") from error
    if not content:
        raise UndecodableError("is empty")
    return content


def _inspect(name: str, folder: Path, decode: bool) -> ImageFile:
    path = Path(os.path.normpath(folder / name.replace("\\", "/")))
    try:
        content = _read(path)
        if decode:
            decode_image(content)
    except UndecodableError as error:
        return ImageFile(name, path, "", str(error))
    return ImageFile(name, path, hashlib.sha256(content).hexdigest())


def inspect_images(
    names: Sequence[str], folder: Path, track: Track, *, decode: bool
) -> list[ImageFile]:
    files: list[ImageFile] = []
    remaining = iter(names)
    with ThreadPoolExecutor() as pool, track("Reading images", len(names)) as advance:
        while chunk := list(islice(remaining, _CHUNK)):
            files += pool.map(lambda name: _inspect(name, folder, decode), chunk)
            advance(len(chunk))
    return files
