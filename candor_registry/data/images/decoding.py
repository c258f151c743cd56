"""Decode an image to upright 8-bit RGB. Scoring and the logged model both come here."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from candor_registry.data import limits
from candor_registry.data.images import deep_formats, signatures
from candor_registry.data.images.pixels import (
    AS_STORED,
    UNSTATED,
    Decoding,
    Picture,
    Scale,
    check_size,
)
from candor_registry.data.images.pixels import UndecodableError as UndecodableError
from candor_registry.data.images.scaling import apply_scale, choose_scale
from candor_registry.data.images.top_rows import shortened
from candor_registry.errors import first_line

DECODING_RULE = 2
"""Part of every cache key. A correction for some files goes in their digests instead."""

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif"),
    *(".jp2", ".j2k", ".pgm", ".ppm", *DICOM_SUFFIXES),
)

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
_Tag = ExifTags.Base

Content = bytes | NDArray[Any]
"""An image as it is stored: a file's bytes, or an array of pixels."""


def is_dicom(content: bytes) -> bool:
    """Tell DICOM by its start. Older files lack the preamble, and begin with group 2 or 8."""
    return content[128:132] == b"DICM" or content[:4:3] + content[1:2] in (b"\2\0\0", b"\b\0\0")


def decode_image(content: Content, decoding: Decoding = AS_STORED) -> Image.Image:
    return decode_compactly(content, decoding).convert("RGB")


def decode_compactly(content: Content, decoding: Decoding) -> Image.Image:
    """Decode to RGB, or to one channel if the image is grey, which resizes three times as fast."""
    picture = decode_picture(content, decoding)
    if picture.scale.source == "none":
        raise UndecodableError(
            "has pixels that are not whole numbers from 0 to 65,535 (set data.window)"
        )
    return picture.image


def decode_picture(content: Content, decoding: Decoding, share: float = 1) -> Picture:
    """Decode an image, and say by which scale.

    With a ``share`` under 1, only that part of the rows is decoded, from the top, if the format
    allows it and the other rows cannot change the result.
    """
    if not isinstance(content, bytes):
        return _decode_array(content, decoding)
    if not content:
        raise UndecodableError("is empty")
    if is_dicom(content):
        from candor_registry.data.images.dicom import decode_dicom  # pydicom is slow to import

        return decode_dicom(content, decoding, share)
    try:
        return _decode_top(content, decoding, share) or _decode_file(content, decoding)
    except UnidentifiedImageError as error:
        if signatures.is_nifti(content) or signatures.clip_format(content):
            raise UndecodableError(f"is a volume or a clip ({signatures.SET_SLICES})") from error
        raise UndecodableError("is not in a known image format") from error
    except Image.DecompressionBombError as error:
        raise UndecodableError(f"has over {limits.PIXELS:,} pixels, the limit") from error
    except (UndecodableError, MemoryError, ImportError):
        raise
    except Exception as error:  # a damaged file fails in many ways
        raise UndecodableError(f"is damaged ({first_line(error)})") from error


def _decode_top(content: bytes, decoding: Decoding, share: float) -> Picture | None:
    """Decode the top rows of an upright PNG or JPEG. None means that it takes the whole image."""
    if share == 1 or not (short := shortened(content, share)):
        return None
    top, height = short
    with suppress(Exception), Image.open(io.BytesIO(top), formats=FORMATS) as opened:
        check_size(opened.width, height)
        is_still = opened.format != "PNG" or not getattr(opened, "is_animated", False)
        if is_still and opened.getexif().get(_Tag.Orientation, 1) == 1:
            picture = decode_opened(opened, top, decoding)
            if picture.scale.source not in UNSTATED:
                return replace(picture, full_height=height)
    return None  # after an error too, which decoding the whole file then names


def _decode_file(content: bytes, decoding: Decoding) -> Picture:
    try:
        opened = Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        if not content.startswith(deep_formats.TIFF_STARTS) or decoding.first_release:
            raise
        return _decode_other_tiff(content, decoding)
    with opened:
        if opened.format != "MPO":  # a JPEG's further frames are previews
            opened.seek(decoding.frame_index(getattr(opened, "n_frames", 1)))
        check_size(*opened.size)
        return decode_opened(opened, content, decoding)


def _scaled(
    values: NDArray[Any], decoding: Decoding, white: int | None = None, *, inverse: bool = False
) -> Picture:
    scale = choose_scale(values, decoding, white)
    shown = apply_scale(values, scale)
    image = Image.fromarray(255 - shown if inverse else shown)
    return Picture(image, scale, values, values, bool(white or values.min() < 0))


def _turned(picture: Picture, orientation: int) -> Picture:
    picture.image.getexif()[_Tag.Orientation] = orientation
    return replace(picture, image=ImageOps.exif_transpose(picture.image))


def decode_opened(opened: Image.Image, content: bytes, decoding: Decoding) -> Picture:
    """Decode the frame at which Pillow has the file open, and turn it upright."""
    if (deep := deep_formats.deep_colour(opened, content)) is not None:
        return _turned(_scaled(deep, decoding), opened.getexif().get(_Tag.Orientation, 1))
    if not decoding.first_release and (picture := _corrected(opened, content, decoding)):
        return picture
    if not opened.mode.startswith(("I", "F")):  # `convert` would clip those to white
        image = ImageOps.exif_transpose(opened)
        image = image.convert("RGBA") if image.mode == "P" else image
        return Picture(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    white = None if decoding.first_release else deep_formats.stated_white(opened, content)
    values = np.asarray(ImageOps.exif_transpose(opened))
    if white and opened.format == "PPM":  # Pillow stretches these to 16 bits
        values = np.rint(values * (white / 0xFFFF)).astype(np.uint16)
    elif white and opened.format == "JPEG2000":
        values = values >> (16 - white.bit_length())
    # Pillow turns white-is-zero TIFFs round only up to 8 bits.
    inverse = getattr(opened, "tag_v2", {}).get(_Tag.PhotometricInterpretation) == 0
    return _scaled(values, decoding, white, inverse=inverse)


def _corrected(opened: Image.Image, content: bytes, decoding: Decoding) -> Picture | None:
    """Decode a file whose values Pillow changes, or return None for any other."""
    if (values := deep_formats.signed_values(opened, content)) is None:
        if (values := deep_formats.narrowed_colour(opened, content)) is None:
            return None
        if not (decoding.bits or decoding.window):  # with the values, a loss of contrast is seen
            return Picture(opened.convert("RGB"), Scale("header", 0, 0xFFFF), values, values)
    return replace(_scaled(values, decoding), may_be_corrected=True)


def _decode_other_tiff(content: bytes, decoding: Decoding) -> Picture:
    values, page = deep_formats.other_tiff(content, decoding)
    inverse = page.get(_Tag.PhotometricInterpretation) == 0
    return _turned(_scaled(values, decoding, inverse=inverse), page.get(_Tag.Orientation, 1))


def _decode_array(pixels: NDArray[Any], decoding: Decoding) -> Picture:
    """Decode height by width, then perhaps 1 or 3 channels. Another third axis means a volume."""
    if pixels.ndim == 3 and pixels.shape[-1] not in (1, 3):
        if pixels.shape[0] == 3 or pixels.shape[-1] == 4:  # colour, or a thin volume?
            raise UndecodableError(f"has shape {pixels.shape}, not (height, width, 3)")
        pixels = pixels[decoding.frame_index(len(pixels))]
    if pixels.ndim == 3 and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim > 3 or not pixels.size:
        raise UndecodableError(f"has shape {pixels.shape}, not (height, width, 3)")
    check_size(*pixels.shape[:2])
    is_plain = pixels.dtype == np.uint8
    picture = Picture(Image.fromarray(pixels)) if is_plain else _scaled(pixels, decoding)
    return replace(picture, image=picture.image.convert("RGB"))
