"""Decode an image to upright 8-bit RGB. Scoring and the logged model both come here."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from candor_registry.data import limits
from candor_registry.data.images.pixels import AS_STORED, Decoding, check_size, to_8_bits
from candor_registry.data.images.pixels import UndecodableError as UndecodableError
from candor_registry.errors import first_line

DECODING_RULE = 2
"""Part of the cache key. Raise it when a file that decoded before gives other pixels."""

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif"),
    *(".jp2", ".j2k", ".pgm", ".ppm", ".dcm", ".dicom", ".ima"),
)

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
_PNG_DEPTH_OFFSET = 24

Content = bytes | NDArray[Any]
"""An image as it is stored: a file's bytes, or an array of pixels."""


def is_dicom(content: bytes) -> bool:
    """Tell DICOM by its start. Older files lack the preamble, and begin with group 2 or 8."""
    return content[128:132] == b"DICM" or content[:4:3] + content[1:2] in (b"\2\0\0", b"\b\0\0")


def decode_image(content: Content, decoding: Decoding = AS_STORED) -> Image.Image:
    return decode_compactly(content, decoding).convert("RGB")


def decode_compactly(content: Content, decoding: Decoding) -> Image.Image:
    """Decode to RGB, or to one channel if the image is grey, which resizes three times as fast."""
    if not isinstance(content, bytes):
        return _decode_array(content, decoding)
    if not content:
        raise UndecodableError("is empty")
    if is_dicom(content):
        from candor_registry.data.images.dicom import decode_dicom  # pydicom is slow to import

        return Image.fromarray(decode_dicom(content, decoding))
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as opened:
            if opened.format != "MPO":  # a JPEG's further frames are previews
                opened.seek(decoding.frame_index(getattr(opened, "n_frames", 1)))
            check_size(*opened.size)
            image = _upright(opened, content, decoding.bits)
            return image if image.mode in ("L", "RGB") else image.convert("RGB")
    except UnidentifiedImageError as error:
        raise UndecodableError("is not in a known image format") from error
    except Image.DecompressionBombError as error:
        raise UndecodableError(f"has over {limits.PIXELS:,} pixels, the limit") from error
    except (UndecodableError, MemoryError, ImportError):
        raise
    except Exception as error:  # a damaged file fails in many ways
        raise UndecodableError(f"is damaged ({first_line(error)})") from error


def _upright(opened: Image.Image, content: bytes, bits: int | None) -> Image.Image:
    tags = getattr(opened, "tag_v2", {})
    if (deep := _deep_colour(opened, content)) is not None:
        image = Image.fromarray(to_8_bits(deep, bits))
        orientation = ExifTags.Base.Orientation
        image.getexif()[orientation] = opened.getexif().get(orientation, 1)
        return ImageOps.exif_transpose(image)
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # `convert` would clip these to white
        grey = to_8_bits(np.asarray(image), bits)
        # Pillow turns white-is-zero TIFFs round only up to 8 bits.
        white_is_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        return Image.fromarray(255 - grey if white_is_zero else grey)
    return image.convert("RGBA") if image.mode == "P" else image


def _deep_colour(opened: Image.Image, content: bytes) -> NDArray[Any] | None:
    """Decode 16-bit colour, or return None. Pillow would leave 12 bits of it nearly black."""
    if opened.mode not in ("RGB", "RGBA", "LA"):
        return None
    tags = getattr(opened, "tag_v2", {})
    is_png = opened.format == "PNG" and content[_PNG_DEPTH_OFFSET] == 16 and not opened.tell()
    if not is_png and 16 not in tags.get(ExifTags.Base.BitsPerSample, ()):
        return None
    import imagecodecs

    pixels: NDArray[Any]
    if is_png:
        pixels = imagecodecs.png_decode(content)
    else:
        pixels = imagecodecs.tiff_decode(content, index=opened.tell())
        if tags.get(ExifTags.Base.PlanarConfiguration) == 2:
            pixels = np.moveaxis(pixels, 0, -1)
    return pixels[..., 0] if pixels.shape[-1] == 2 else pixels[..., :3]


def _decode_array(pixels: NDArray[Any], decoding: Decoding) -> Image.Image:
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
    eight_bits = pixels if pixels.dtype == np.uint8 else to_8_bits(pixels, decoding.bits)
    return Image.fromarray(eight_bits).convert("RGB")
