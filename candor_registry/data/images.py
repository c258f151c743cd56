"""Decode an image file to upright 8-bit RGB. Scoring and the logged model both come here."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from candor_registry.errors import first_line

DECODING_RULE = 1
"""Part of the cache key. Raise it when a file that decoded before gives other pixels."""

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".dcm")

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
_BIT_DEPTHS = (8, 10, 12, 14, 16)


class UndecodableError(Exception):
    """The message completes "This image ..."."""


def decode_image(content: bytes) -> Image.Image:
    if not content:
        raise UndecodableError("is empty")
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as opened:
            # A JPEG's further frames are previews.
            if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
                raise UndecodableError("has several frames")
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith(("I", "F")):
                image = _to_8_bits(image)
            elif image.mode == "P":
                image = image.convert("RGBA")
            return image.convert("RGB")
    except UnidentifiedImageError as error:
        raise UndecodableError("is not in a known image format") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise UndecodableError(f"is damaged ({first_line(error)})") from error


def _to_8_bits(image: Image.Image) -> Image.Image:
    """White is the top of the smallest bit depth that holds the pixels; `convert` would clip."""
    pixels = np.asarray(image)
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() >= 1 << 16:
        raise UndecodableError("has pixels that are not whole numbers from 0 to 65,535")
    white = next((1 << bits) - 1 for bits in _BIT_DEPTHS if pixels.max() < 1 << bits)
    return Image.fromarray(np.rint(pixels * (255 / white)).astype(np.uint8))
