"""The images of a data set, known by their content."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from candor_registry.data import arrays, limits
from candor_registry.data.images import decode_array, decode_image, is_dicom
from candor_registry.data.paths import as_written, resolve
from candor_registry.data.pixels import AS_STORED, Decoding, UndecodableError
from candor_registry.errors import DataError, some
from candor_registry.progress import Track

READABLE = "readable"
AMBIGUOUS = "matches several files"
_CHUNK = 256


@dataclass(frozen=True, slots=True)
class ImageFile:
    name: str
    """As the label file gives it."""
    path: Path
    """For an image in a .npz, that file."""
    digest: str
    """Of the content and of the choices in decoding it."""
    state: str = READABLE
    """Otherwise what is wrong, to complete "This image ..."."""
    decoding: Decoding = AS_STORED
    pixel_digest: str | None = None
    """Of a DICOM file's pixel data, which copies share even when their headers differ."""
    headers: Mapping[str, str] | None = field(default=None, repr=False, compare=False)
    """The DICOM headers that were asked for. Never log these."""
    pixels: NDArray[Any] | None = field(default=None, repr=False, compare=False)
    """The image itself, if it lies in a .npz."""

    def load(self) -> Image.Image:
        """Decode the very bytes that were fingerprinted."""
        try:
            if self.pixels is not None:
                return decode_array(self.pixels, self.decoding)
            content = _read(self.path)
            if _digest(content, self.decoding) != self.digest:
                raise UndecodableError("changed during the run")
            return decode_image(content, self.decoding)
        except UndecodableError as error:
            raise DataError(
                f"Image {self.name} {error}. Restore the file or remove its row. "
                "`candor-registry validate` lists every such image."
            ) from error


def load_image(path: Path, decoding: Decoding = AS_STORED) -> Image.Image:
    try:
        return decode_image(_read(path), decoding)
    except UndecodableError as error:
        raise DataError(f"Image {path} {error}.") from error


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UndecodableError("is missing")
        if path.stat().st_size > limits.IMAGE_BYTES:
            raise UndecodableError(f"is over {limits.IMAGE_BYTES >> 30} GB, the limit")
        content = path.read_bytes()
    except OSError as error:
        raise UndecodableError(f"cannot be read ({error.strerror})") from error
    if not content:
        raise UndecodableError("is empty")
    return content


def _digest(content: bytes, decoding: Decoding) -> str:
    digest = hashlib.sha256(content).hexdigest()
    if decoding == AS_STORED:
        return digest
    chosen = f"{digest} frame {decoding.frame} bits {decoding.bits}"
    return hashlib.sha256(chosen.encode()).hexdigest()


def _file_inspector(
    names: Sequence[str], folder: Path, decode: bool, decoding: Decoding, keywords: Sequence[str]
) -> Callable[[str], ImageFile]:
    found = resolve(names, folder)

    def inspect(name: str) -> ImageFile:
        matches = found[name]
        path = matches[0] if len(matches) == 1 else Path(as_written(name, folder))
        pixel_digest = headers = None
        try:
            if len(matches) > 1:
                return ImageFile(name, path, "", f"{AMBIGUOUS} ({some(sorted(matches), 2)})")
            content = _read(path)
            if is_dicom(content):
                from candor_registry.data.dicom import describe_dicom

                pixel_digest, headers = describe_dicom(content, keywords)
            if decode:
                decode_image(content, decoding)
        except UndecodableError as error:
            return ImageFile(name, path, "", str(error))
        digest = _digest(content, decoding)
        return ImageFile(name, path, digest, READABLE, decoding, pixel_digest, headers)

    return inspect


def _array_inspector(
    names: Sequence[str], file: Path, decoding: Decoding
) -> Callable[[str], ImageFile]:
    places = {name: place for name in names if (place := arrays.place_of(name))}
    loaded = {key: arrays.read_array(file, key) for key in {key for key, _ in places.values()}}

    def inspect(name: str) -> ImageFile:
        try:
            if name not in places:
                raise UndecodableError("is missing")
            key, index = places[name]
            pixels = loaded[key][index]
            decode_array(pixels, decoding)
        except UndecodableError as error:
            return ImageFile(name, file, "", str(error))
        content = f"{pixels.dtype.str} {pixels.shape} ".encode() + pixels.tobytes()
        return ImageFile(name, file, _digest(content, decoding), READABLE, decoding, pixels=pixels)

    return inspect


def inspect_images(
    names: Sequence[str],
    folder: Path,
    track: Track,
    *,
    decode: bool,
    decoding: Decoding = AS_STORED,
    headers: Sequence[str] = (),
) -> list[ImageFile]:
    """``folder`` is where paths start, or the .npz that holds the images."""
    distinct = list(dict.fromkeys(names))
    if arrays.is_arrays(folder):
        inspect = _array_inspector(distinct, folder, decoding)
    else:
        inspect = _file_inspector(distinct, folder, decode, decoding, headers)
    files: dict[str, ImageFile] = {}
    remaining = iter(distinct)
    with ThreadPoolExecutor() as pool, track("Reading images", len(distinct)) as advance:
        while chunk := list(islice(remaining, _CHUNK)):
            files.update(zip(chunk, pool.map(inspect, chunk), strict=True))
            advance(len(chunk))
    return [files[name] for name in names]
