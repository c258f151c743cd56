"""Identify images by their content and decoding, and load their pixels from a `Storage`."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.images.decoding import (
    DECODING_RULE,
    Content,
    decode_compactly,
    decode_image,
    is_dicom,
)
from candor_registry.data.images.pixels import AS_STORED, Decoding, UndecodableError
from candor_registry.data.sources.digest_cache import DigestCache, FileDigests, FileStamp
from candor_registry.data.sources.local import LocalFolder, as_written
from candor_registry.data.sources.storage import Storage, storage_at
from candor_registry.errors import DataError, format_list

READABLE = "readable"
AMBIGUOUS = "matches several files"
_CHUNK = 512
_PER_TASK = 16
_LOCAL_FILES = LocalFolder(Path())


@dataclass(frozen=True, slots=True)
class ImageFile:
    """One image: what identifies it, where it lies, and how it is decoded. It can be pickled."""

    name: str  # as the label file gives it
    path: Path  # in its storage
    digest: str
    """Identifies the content and the choices in decoding it, wherever the image lies."""
    state: str = READABLE  # or what is wrong, to complete "This image ..."
    decoding: Decoding = AS_STORED
    pixel_digest: str | None = None
    """Identifies a DICOM file's pixel data, which copies share even when their headers differ."""
    headers: Mapping[str, str] | None = field(default=None, repr=False, compare=False)
    """The DICOM headers that were asked for. Never log these."""
    storage: Storage = field(default=_LOCAL_FILES, repr=False, compare=False)

    def load(self) -> Image.Image:
        """Decode the image to grey or RGB. It is a `DataError` if its content has changed."""
        try:
            content = _read(self.storage, self.path)
            if _with_decoding(_content_digest(content), self.decoding) != self.digest:
                raise UndecodableError("changed during the run")
            return decode_compactly(content, self.decoding)
        except UndecodableError as error:
            raise DataError(
                f"Image {self.name} {error}. Restore the file or remove its row. "
                "`candor-registry validate` lists every such image."
            ) from error


def load_image(path: Path, decoding: Decoding = AS_STORED) -> Image.Image:
    """Decode a local file to RGB, or raise a `DataError` that names it."""
    try:
        return decode_image(_read(_LOCAL_FILES, path), decoding)
    except UndecodableError as error:
        raise DataError(f"Image {path} {error}.") from error


def _read(storage: Storage, path: Path) -> Content:
    with storage.open(path) as opened:
        return opened if isinstance(opened, np.ndarray) else opened.read()


def _content_digest(content: Content) -> str:
    if not isinstance(content, bytes):
        content = f"{content.dtype.str} {content.shape} ".encode() + content.tobytes()
    return hashlib.sha256(content).hexdigest()


def _with_decoding(digest: str, decoding: Decoding) -> str:
    if decoding == AS_STORED:
        return digest
    return _content_digest(f"{digest} frame {decoding.frame} bits {decoding.bits}".encode())


def inspect_images(
    names: Sequence[str],
    location: Path,
    track: ProgressTracker,
    *,
    decode: bool,
    decoding: Decoding = AS_STORED,
    headers: Sequence[str] = (),
    reread: bool = False,
) -> list[ImageFile]:
    """Find and identify each named image at ``location``. A faulty one says why in its ``state``.

    ``decode`` also tries to decode it, and ``headers`` names the DICOM headers to keep.
    A file that has not changed since an earlier run is read only with ``reread``.
    """
    storage, cache = storage_at(location), DigestCache(location)
    distinct = list(dict.fromkeys(names))
    found = storage.find(distinct)
    decoder = f"{DECODING_RULE} {decoding.frame} {decoding.bits}" if decode else ""

    def identify(path: Path) -> tuple[FileDigests, dict[str, str] | None]:
        stamp = FileStamp.of(path, storage.stamp(path))  # first, so that a later change is seen
        digests = None if reread else cache.get(stamp)
        if digests and decoder in ("", digests.decodes_with):
            if not digests.pixel_digest:
                return digests, None
            from candor_registry.data.images.dicom import read_headers

            with storage.open(path) as file:  # headers are never cached: they name patients
                return digests, read_headers(file, headers)
        content, pixel_digest, values = _read(storage, path), "", None
        if isinstance(content, bytes) and is_dicom(content):
            from candor_registry.data.images.dicom import describe_dicom

            pixel_digest, values = describe_dicom(content, headers)
        if decode or not isinstance(content, bytes):  # an array costs little to try
            decode_compactly(content, decoding)
        digests = FileDigests(_content_digest(content), pixel_digest, decoder)
        cache.add(stamp, digests)
        return digests, values

    def inspect(name: str) -> ImageFile:
        matches = found[name]
        path = matches[0] if len(matches) == 1 else Path(as_written(name, location))
        if len(matches) > 1:
            return ImageFile(name, path, "", f"{AMBIGUOUS} ({format_list(sorted(matches), 2)})")
        try:
            digests, values = identify(path)
        except UndecodableError as error:
            return ImageFile(name, path, "", str(error))
        digest, pixels = _with_decoding(digests.digest, decoding), digests.pixel_digest or None
        own_storage = storage.narrowed_to(path)
        return ImageFile(name, path, digest, READABLE, decoding, pixels, values, own_storage)

    images: list[ImageFile] = []
    try:
        with ThreadPoolExecutor() as pool, track("Reading images", len(distinct)) as advance:
            for chunk in _parts(distinct, _CHUNK):
                tasks = pool.map(lambda part: list(map(inspect, part)), _parts(chunk, _PER_TASK))
                images += chain.from_iterable(tasks)
                cache.save_if_due()
                advance(len(chunk))
    finally:
        cache.save()
    by_name = dict(zip(distinct, images, strict=True))
    return [by_name[name] for name in names]


def _parts(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]
