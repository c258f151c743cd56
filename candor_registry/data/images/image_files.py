"""An image, volume or slice that is identified, and whose pixels load from a `Storage`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from candor_registry.data.images import signatures
from candor_registry.data.images.content import (
    content_digest,
    read_content,
    slice_digest,
    with_decoding,
)
from candor_registry.data.images.decoding import decode_compactly, decode_image
from candor_registry.data.images.pixel_facts import (
    PixelFacts,
    VolumeFacts,
)
from candor_registry.data.images.pixels import AS_STORED, Decoding, UndecodableError
from candor_registry.data.images.volumes.reading import open_volume, slice_images
from candor_registry.data.images.volumes.recent import recent_slices
from candor_registry.data.sources.local import MISSING, LocalFolder
from candor_registry.data.sources.storage import Storage
from candor_registry.errors import DataError

READABLE = "readable"
AMBIGUOUS = "matches several files"
_CHANGED = "changed during the run"
LOCAL_FILES = LocalFolder(Path())


@dataclass(frozen=True, slots=True)
class ImageFile:
    """One image, volume or slice: its identity, its place and its decoding. It can be pickled."""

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
    storage: Storage = field(default=LOCAL_FILES, repr=False, compare=False)
    content_digest: str = field(default="", repr=False)
    facts: PixelFacts | None = field(default=None, repr=False, compare=False)
    """None if it could not be decoded. A slice has those of its volume."""
    slice_number: int | None = None  # from 0, among those that are embedded

    @property
    def volume(self) -> VolumeFacts | None:
        """What is known of the volume or clip that it is, or that it is a slice of."""
        return self.facts.volume if self.facts else None

    @property
    def parts(self) -> tuple["ImageFile", ...]:
        """The flat images that an encoder sees of it: itself, or a volume's slices."""
        if not self.volume or self.slice_number is not None:
            return (self,)
        return tuple(
            replace(self, digest=slice_digest(self.digest, number), slice_number=number)
            for number in range(self.volume.slices)
        )

    def former_digest(self, bits: int | None) -> str:
        """Return the digest that the first release gave it, with this ``data.bits``."""
        return with_decoding(self.content_digest, Decoding(self.decoding.frame, bits))

    def load(self) -> Image.Image:
        """Decode the image to grey or RGB. Of a whole volume, that is the middle slice.

        It is a `DataError` if its content has changed.
        """
        try:
            if self.volume:
                number = self.volume.slices // 2 if self.slice_number is None else self.slice_number
                return recent_slices(slice_digest(self.digest, 0), self._slices)[number].copy()
            content = read_content(self.storage, self.path)
            if content_digest(content) != self.content_digest:
                raise UndecodableError(_CHANGED)
            return decode_compactly(content, self.decoding)
        except UndecodableError as error:
            why = explained(error, self.path)
            fix = "" if "data." in why else " Restore the file or remove its row."
            raise DataError(
                f"Image {self.name} {why}.{fix} `candor-registry validate` lists every such image."
            ) from error

    def _slices(self) -> list[Image.Image]:
        with open_volume(self.storage, self.path, self.decoding) as volume:
            if not volume or volume.content_digest != self.content_digest:
                raise UndecodableError(_CHANGED)
            return slice_images(volume)


def load_image(path: Path, decoding: Decoding = AS_STORED) -> Image.Image:
    """Decode a local file to RGB, or raise a `DataError` that names it."""
    try:
        return decode_image(read_content(LOCAL_FILES, path), decoding)
    except UndecodableError as error:
        raise DataError(f"Image {path} {error}.") from error


def explained(error: UndecodableError, path: Path) -> str:
    """Return what is wrong with a file. For a whole slide, that is never its size or its frames."""
    is_slide = path.suffix.lower() in signatures.SLIDE_SUFFIXES and str(error) != MISSING
    return signatures.WHOLE_SLIDE if is_slide else str(error)
