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
    Content,
    decode_compactly,
    decode_image,
    decode_picture,
    is_dicom,
)
from candor_registry.data.images.pixel_facts import WHOLE, PixelFacts, examine, possible_copies
from candor_registry.data.images.pixels import (
    AS_STORED,
    UNSTATED,
    Decoding,
    UndecodableError,
    window_text,
)
from candor_registry.data.sources.digest_cache import DigestCache, FileDigests, FileStamp
from candor_registry.data.sources.local import LocalFolder, as_written
from candor_registry.data.sources.storage import Storage, is_url, storage_at
from candor_registry.errors import DataError, format_list

READABLE = "readable"
AMBIGUOUS = "matches several files"
_FACTS_RULE = "facts 2"
"""Raise it when a file's `PixelFacts` would come out otherwise."""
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
    content_digest: str = field(default="", repr=False)
    facts: PixelFacts | None = field(default=None, repr=False, compare=False)
    """None if it could not be decoded."""

    @property
    def parts(self) -> tuple["ImageFile", ...]:
        """The flat images that an encoder sees of it."""
        return (self,)

    def former_digest(self, bits: int | None) -> str:
        """Return the digest that the first release gave it, with this ``data.bits``."""
        return _with_decoding(self.content_digest, Decoding(self.decoding.frame, bits))

    def load(self) -> Image.Image:
        """Decode the image to grey or RGB. It is a `DataError` if its content has changed."""
        try:
            content = _read(self.storage, self.path)
            if _content_digest(content) != self.content_digest:
                raise UndecodableError("changed during the run")
            return decode_compactly(content, self.decoding)
        except UndecodableError as error:
            fix = "" if "data." in str(error) else " Restore the file or remove its row."
            raise DataError(
                f"Image {self.name} {error}.{fix} "
                "`candor-registry validate` lists every such image."
            ) from error


def load_image(path: Path, decoding: Decoding = AS_STORED) -> Image.Image:
    """Decode a local file to RGB, or raise a `DataError` that names it."""
    try:
        return decode_image(_read(_LOCAL_FILES, path), decoding)
    except UndecodableError as error:
        raise DataError(f"Image {path} {error}.") from error


def load_as_scored(path: Path, decoding: Decoding) -> Image.Image:
    """Decode a local file for a logged model, which never lets an image set its own scale."""
    if decoding.first_release:
        return load_image(path, decoding)
    try:
        picture = decode_picture(_read(_LOCAL_FILES, path), decoding)
    except UndecodableError as error:
        raise DataError(f"Image {path} {error}.") from error
    if picture.scale.source in UNSTATED:
        raise DataError(
            f"Image {path} does not state its scale, and this model was scored without one that "
            "fits it. Evaluate the encoder on such images, with data.bits or data.window."
        )
    return picture.image.convert("RGB")


def _read(storage: Storage, path: Path) -> Content:
    with storage.open(path) as opened:
        return opened if isinstance(opened, np.ndarray) else opened.read()


def _content_digest(content: Content) -> str:
    if not isinstance(content, bytes):
        content = f"{content.dtype.str} {content.shape} ".encode() + content.tobytes()
    return hashlib.sha256(content).hexdigest()


def _with_decoding(digest: str, decoding: Decoding, *, corrected: bool = False) -> str:
    """Return the digest of a file as it is decoded. It differs wherever the pixels can."""
    if decoding == AS_STORED and not corrected:
        return digest
    text = f"{digest} frame {decoding.frame} bits {decoding.bits}"
    text += f" window {window_text(decoding.window)}" if decoding.window else ""
    return _content_digest((f"{text} corrected" if corrected else text).encode())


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

    ``decode`` decodes each image whole. Without it, no more is decoded than it takes to know the
    image's scale and its copies, and one that cannot be decoded only lacks its ``facts``.
    ``headers`` names the DICOM headers to keep. A file that has not changed since an earlier run
    is read only with ``reread``.
    """
    distinct = list(dict.fromkeys(names))
    storage = storage_at(location, distinct)
    inspector = _Inspector(storage, location, decoding, headers, decode=decode, reread=reread)
    found, images = storage.find(distinct), dict[str, ImageFile]()

    def inspect_all(pending: Sequence[str], stage: int, description: str) -> None:
        def inspect_part(part: Sequence[str]) -> list[ImageFile]:
            return [inspector.inspect(name, found[name], stage) for name in part]

        with ThreadPoolExecutor() as pool, track(description, len(pending)) as advance:
            for chunk in _parts(pending, _CHUNK):
                done = chain.from_iterable(pool.map(inspect_part, _parts(chunk, _PER_TASK)))
                images.update(zip(chunk, done, strict=True))
                inspector.cache.save_if_due()
                advance(len(chunk))

    try:
        inspect_all(distinct, WHOLE if decode else 0, "Reading images")
        for stage in range(WHOLE):
            # Of identical files, the one that is known furthest stands for all.
            examined = [(each.digest, each.facts) for each in images.values() if each.facts]
            known = dict(sorted(examined, key=lambda each: len(each[1].digests)))
            if suspects := possible_copies(known, stage):
                pending = [name for name, image in images.items() if image.digest in suspects]
                inspect_all(pending, stage + 1, "Looking for copies")
    finally:
        inspector.cache.save()
    return [images[name] for name in names]


class _Inspector:
    """Identifies the images of one location, from the digest cache where it can."""

    def __init__(
        self,
        storage: Storage,
        location: Path,
        decoding: Decoding,
        headers: Sequence[str],
        *,
        decode: bool,
        reread: bool,
    ) -> None:
        self.cache = DigestCache(location)
        self._storage, self._location, self._decoding = storage, location, decoding
        self._headers, self._decode, self._reread = headers, decode, reread
        # Cached facts start with this, and hold for no other decoding.
        self._label = f"{_FACTS_RULE} {decoding.frame} {decoding.bits} {decoding.window}="

    def inspect(self, name: str, matches: Sequence[Path], stage: int) -> ImageFile:
        path = matches[0] if len(matches) == 1 else Path(as_written(name, self._location))
        if len(matches) > 1:
            return ImageFile(name, path, "", f"{AMBIGUOUS} ({format_list(sorted(matches), 2)})")
        if not matches and is_url(name):
            return ImageFile(name, path, "", "is a URL, and only local files are read")
        try:
            digests, facts, headers = self._identify(path, stage)
        except UndecodableError as error:
            return ImageFile(name, path, "", str(error))
        return ImageFile(
            name,
            path,
            _with_decoding(
                digests.digest, self._decoding, corrected=bool(facts and facts.corrected)
            ),
            decoding=self._decoding,
            pixel_digest=digests.pixel_digest or None,
            headers=headers,
            storage=self._storage.narrowed_to(path),
            content_digest=digests.digest,
            facts=facts,
        )

    def _identify(
        self, path: Path, stage: int
    ) -> tuple[FileDigests, PixelFacts | None, dict[str, str] | None]:
        stamp = FileStamp.of(path, self._storage.stamp(path))  # first, so a later change is seen
        digests = None if self._reread else self.cache.get(stamp)
        if digests and digests.pixel_facts.startswith(self._label):
            text = digests.pixel_facts.removeprefix(self._label)
            known = PixelFacts.parse(text) if text else None
            if len(known.digests) > stage if known else not self._decode:
                return digests, known, self._read_headers(path) if digests.pixel_digest else None
        content, pixel_digest, headers, facts = _read(self._storage, path), "", None, None
        if isinstance(content, bytes) and is_dicom(content):
            from candor_registry.data.images.dicom import describe_dicom

            pixel_digest, headers = describe_dicom(content, self._headers)
        try:
            facts = examine(content, self._decoding, stage)
        except UndecodableError:
            # Otherwise it is refused when it is embedded: a pyfunc model may read the file itself.
            if self._decode or not isinstance(content, bytes):
                raise
        text = self._label + (facts.text() if facts else "")
        digests = FileDigests(_content_digest(content), pixel_digest, text)
        self.cache.add(stamp, digests)
        return digests, facts, headers

    def _read_headers(self, path: Path) -> dict[str, str]:
        """Read a DICOM file's headers, which are never cached, since they name patients."""
        from candor_registry.data.images.dicom import read_headers

        with self._storage.open(path) as file:
            return read_headers(file, self._headers)


def _parts(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]
