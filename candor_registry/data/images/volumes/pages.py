"""Read the pages of a TIFF, the frames of an animation, or the slices of an array, as stored."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from candor_registry.data.images import deep_formats
from candor_registry.data.images.decoding import FORMATS, decode_opened, decode_picture
from candor_registry.data.images.pixels import Decoding, Picture, UndecodableError, check_size
from candor_registry.data.images.signatures import TILE_IT
from candor_registry.data.images.volumes.volume import FRAMES, Volume, evenly_spaced

_AXES = re.compile(r'^(channels|slices|frames)=(\d+)|\bSize([CZT])="(\d+)"', re.MULTILINE)
"""The lengths of a stack's axes, as ImageJ and OME write them."""


def array_volume(array: NDArray[Any], decoding: Decoding) -> Volume | None:
    """Open slices by height by width, perhaps with channels. None means a flat image."""
    if array.ndim not in (3, 4) or not array.size:
        return None
    if array.ndim == 3 and (array.shape[-1] in (1, 3, 4) or len(array) == 3):
        return None
    if array.ndim == 4 and array.shape[-1] not in (1, 3):
        raise UndecodableError(f"has shape {array.shape}, not (slices, height, width)")
    chosen = evenly_spaced(len(array), decoding.slices)
    return Volume(FRAMES, (decode_picture(array[place], decoding) for place in chosen))


def paged_volume(content: bytes, decoding: Decoding) -> Volume | None:
    """Open a file that has several pages or frames. None means any other file."""
    try:
        opened: Any = Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        return _other_tiff(content, decoding)
    total = 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1)
    if total == 1:
        return None
    if opened.format == "TIFF":
        pages = []
        for place in range(total):
            opened.seek(place)
            pages.append(dict(opened.tag_v2))
        _check_is_a_stack(pages)

    def pictures() -> Iterator[Picture]:
        for place in evenly_spaced(total, decoding.slices):
            opened.seek(place)
            check_size(*opened.size)
            yield decode_opened(opened, content, decoding)

    return Volume(FRAMES, pictures())


def _other_tiff(content: bytes, decoding: Decoding) -> Volume | None:
    pages = deep_formats.tiff_pages(content) if content.startswith(deep_formats.TIFF_STARTS) else []
    if len(pages) < 2:
        return None
    _check_is_a_stack(pages)
    chosen = evenly_spaced(len(pages), decoding.slices)
    return Volume(FRAMES, (decode_picture(content, replace(decoding, frame=n + 1)) for n in chosen))


def _check_is_a_stack(pages: list[dict[int, Any]]) -> None:
    tag = ExifTags.Base
    if len({(page.get(tag.ImageWidth), page.get(tag.ImageLength)) for page in pages}) > 1:
        raise UndecodableError(f"has pages of several sizes, like a whole slide ({TILE_IT})")
    found = _AXES.findall(str(pages[0].get(tag.ImageDescription, "")))
    lengths = {name or letter: int(one or other) for name, one, letter, other in found}
    if pages[0].get(tag.SamplesPerPixel, 1) > 1:  # its channels are within each page
        lengths.pop("C", None)
    if sum(length > 1 for length in lengths.values()) > 1:
        raise UndecodableError(
            "is a stack over several of depth, time and channel (save the one to score)"
        )
