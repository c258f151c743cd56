"""Open a volume or clip in whichever format it has, and decode its slices."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from PIL import Image

from candor_registry._utils.machine import usable_cores, usable_memory
from candor_registry.data import limits
from candor_registry.data.images import signatures
from candor_registry.data.images.content import content_digest, read_content
from candor_registry.data.images.decoding import Content, is_dicom
from candor_registry.data.images.pixels import UNSTATED, Decoding, Picture, UndecodableError
from candor_registry.data.images.volumes.clips import clip_volume
from candor_registry.data.images.volumes.pages import array_volume, paged_volume
from candor_registry.data.images.volumes.volume import Volume
from candor_registry.data.sources.storage import Storage
from candor_registry.errors import CandorError, first_line

_MEMORY_PER_VOLUME = 8 << 30


@cache
def _turns() -> threading.Semaphore:
    """Return what limits the number of volumes that are open at once, in all threads."""
    return threading.Semaphore(max(1, min(usable_cores(), usable_memory() // _MEMORY_PER_VOLUME)))


@contextmanager
def open_volume(storage: Storage, path: Path, decoding: Decoding) -> Iterator[Volume | None]:
    """Give the volume or clip at ``path``, or None for a flat image.

    Take its pictures within the block, where any fault of the file is an `UndecodableError`.
    """
    if path.suffix.lower() in signatures.SLIDE_SUFFIXES:
        raise UndecodableError(signatures.WHOLE_SLIDE)
    try:
        with _turns():
            volume = _open(storage, path, decoding)
            yield volume and replace(volume, pictures=_within_limit(volume))
    except (UndecodableError, CandorError, MemoryError, ImportError):
        raise
    except Exception as error:  # a damaged file fails in many ways
        raise UndecodableError(f"is damaged ({first_line(error)[:200]})") from error


def slice_images(volume: Volume) -> list[Image.Image]:
    """Decode the slices, none of which may take its scale from its own pixels."""
    images = []
    for picture in volume.pictures:
        if picture.scale.source in UNSTATED:
            raise UndecodableError("does not state its scale (set data.window)")
        images.append(picture.image)
    return images


def _open(storage: Storage, path: Path, decoding: Decoding) -> Volume | None:
    if files := storage.files_in(path):
        from candor_registry.data.images.volumes.dicom_series import series_volume

        return series_volume(storage, files, decoding)
    content = read_content(storage, path)
    volume = _open_content(content, decoding)
    return volume and replace(volume, content_digest=content_digest(content))


def _open_content(content: Content, decoding: Decoding) -> Volume | None:
    # pydicom and nibabel are slow to import.
    if not isinstance(content, bytes):
        return array_volume(content, decoding)
    if signatures.is_nifti(content):
        from candor_registry.data.images.volumes.nifti import nifti_volume

        return nifti_volume(content, decoding)
    if is_dicom(content):
        from candor_registry.data.images import dicom
        from candor_registry.data.images.volumes.dicom_stack import dicom_volume, frames_of

        dataset = dicom.parse(content)
        if len(frames := frames_of(dataset)) == 1:
            return None
        return replace(dicom_volume(frames, decoding)[0], pixel_digest=dicom.pixel_digest(dataset))
    if signatures.clip_format(content):
        return clip_volume(content, decoding)
    return paged_volume(content, decoding)


def _within_limit(volume: Volume) -> Iterator[Picture]:
    size = 0
    for picture in volume.pictures:
        if (size := size + image_bytes(picture.image)) > limits.IMAGE_BYTES:
            raise UndecodableError(
                f"has over {limits.IMAGE_BYTES >> 30} GB of slices, the limit "
                "(set data.slices to a smaller number)"
            )
        yield picture


def image_bytes(image: Image.Image) -> int:
    return image.width * image.height * (1 if image.mode == "L" else 4)
