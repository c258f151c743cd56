"""The images of a data set, known by their content."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data import limits
from candor_registry.data.images.decoding import (
    DECODING_RULE,
    decode_array,
    decode_compactly,
    decode_image,
    is_dicom,
)
from candor_registry.data.images.pixels import AS_STORED, Decoding, UndecodableError
from candor_registry.data.sources import npz
from candor_registry.data.sources.digest_cache import DigestCache, FileDigests, stat_key
from candor_registry.data.sources.paths import as_written, resolve
from candor_registry.errors import DataError, format_list

READABLE = "readable"
AMBIGUOUS = "matches several files"
_CHUNK = 512
_PER_TASK = 16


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
        """Decode the very bytes that were fingerprinted, to grey or RGB."""
        try:
            if self.pixels is not None:
                return decode_array(self.pixels, self.decoding)
            content = _read(self.path)
            if _digest(content, self.decoding) != self.digest:
                raise UndecodableError("changed during the run")
            return decode_compactly(content, self.decoding)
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
    return _with_choices(hashlib.sha256(content).hexdigest(), decoding)


def _with_choices(digest: str, decoding: Decoding) -> str:
    if decoding == AS_STORED:
        return digest
    chosen = f"{digest} frame {decoding.frame} bits {decoding.bits}"
    return hashlib.sha256(chosen.encode()).hexdigest()


@dataclass(frozen=True)
class _FileInspector:
    folder: Path
    found: Mapping[str, list[Path]]
    known: DigestCache
    decode: bool
    reread: bool
    decoding: Decoding
    keywords: Sequence[str]

    def __call__(self, name: str) -> ImageFile:
        matches = self.found[name]
        path = matches[0] if len(matches) == 1 else Path(as_written(name, self.folder))
        if len(matches) > 1:
            return ImageFile(name, path, "", f"{AMBIGUOUS} ({format_list(sorted(matches), 2)})")
        try:
            content, headers = self._content(path)
        except UndecodableError as error:
            return ImageFile(name, path, "", str(error))
        digest, pixels = _with_choices(content.digest, self.decoding), content.pixel_digest or None
        return ImageFile(name, path, digest, READABLE, self.decoding, pixels, headers)

    def _content(self, path: Path) -> tuple[FileDigests, dict[str, str] | None]:
        decoder = f"{DECODING_RULE} {self.decoding.frame} {self.decoding.bits}" * self.decode
        file_stamp = stat_key(path)
        content = None if self.reread else self.known.get(file_stamp)
        if content and decoder in ("", content.decodes_with):
            if not content.pixel_digest:
                return content, None
            from candor_registry.data.images.dicom import read_headers

            return content, read_headers(path, self.keywords)  # never cached: they name patients
        data, pixel_digest, headers = _read(path), "", None
        if is_dicom(data):
            from candor_registry.data.images.dicom import describe_dicom

            pixel_digest, headers = describe_dicom(data, self.keywords)
        if self.decode:
            decode_compactly(data, self.decoding)
        content = FileDigests(hashlib.sha256(data).hexdigest(), pixel_digest, decoder)
        self.known.add(file_stamp, content)
        return content, headers


def _array_inspector(
    names: Sequence[str], file: Path, decoding: Decoding
) -> Callable[[str], ImageFile]:
    places = {name: place for name in names if (place := npz.place_of(name))}
    loaded = {key: npz.read_array(file, key) for key in {key for key, _ in places.values()}}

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
    track: ProgressTracker,
    *,
    decode: bool,
    decoding: Decoding = AS_STORED,
    headers: Sequence[str] = (),
    reread: bool = False,
) -> list[ImageFile]:
    """``folder`` is where paths start, or the .npz that holds the images.

    A file that has not changed since an earlier run is read only with ``reread``.
    """
    distinct, known = list(dict.fromkeys(names)), DigestCache(folder)
    if npz.is_arrays(folder):
        inspect = _array_inspector(distinct, folder, decoding)
    else:
        found = resolve(distinct, folder)
        inspect = _FileInspector(folder, found, known, decode, reread, decoding, headers)
    files: list[ImageFile] = []
    try:
        with ThreadPoolExecutor() as pool, track("Reading images", len(distinct)) as advance:
            for chunk in _parts(distinct, _CHUNK):
                tasks = pool.map(lambda part: list(map(inspect, part)), _parts(chunk, _PER_TASK))
                files += chain.from_iterable(tasks)
                known.save_if_due()
                advance(len(chunk))
    finally:
        known.save()
    by_name = dict(zip(distinct, files, strict=True))
    return [by_name[name] for name in names]


def _parts(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]
