"""Decode an image to upright 8-bit RGB. Scoring and the logged model both come here."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from candor_registry.data import limits
from candor_registry.data.images.pixels import AS_STORED, UNSTATED, Decoding, Picture, check_size
from candor_registry.data.images.pixels import UndecodableError as UndecodableError
from candor_registry.data.images.scaling import apply_scale, choose_scale
from candor_registry.data.images.top_rows import shortened
from candor_registry.errors import first_line

DECODING_RULE = 2
"""Part of every cache key. A correction for some files goes in their digests instead."""

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif"),
    *(".jp2", ".j2k", ".pgm", ".ppm", ".dcm", ".dicom", ".ima"),
)

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
_PNG_DEPTH_OFFSET = 24
_JPEG2000_START, _JPEG2000_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
_TIFF_STARTS = (b"II*\0", b"MM\0*")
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
    with suppress(Exception), Image.open(io.BytesIO(top), formats=_FORMATS) as opened:
        check_size(opened.width, height)
        is_still = opened.format != "PNG" or not getattr(opened, "is_animated", False)
        if is_still and opened.getexif().get(_Tag.Orientation, 1) == 1:
            picture = _upright(opened, top, decoding)
            if picture.scale.source not in UNSTATED:
                return replace(picture, full_height=height)
    return None  # after an error too, which decoding the whole file then names


def _decode_file(content: bytes, decoding: Decoding) -> Picture:
    try:
        opened = Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        if not content.startswith(_TIFF_STARTS) or decoding.first_release:
            raise
        return _decode_other_tiff(content, decoding)
    with opened:
        if opened.format != "MPO":  # a JPEG's further frames are previews
            opened.seek(decoding.frame_index(getattr(opened, "n_frames", 1)))
        check_size(*opened.size)
        return _upright(opened, content, decoding)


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


def _upright(opened: Image.Image, content: bytes, decoding: Decoding) -> Picture:
    if (deep := _deep_colour(opened, content)) is not None:
        return _turned(_scaled(deep, decoding), opened.getexif().get(_Tag.Orientation, 1))
    if not opened.mode.startswith(("I", "F")):  # `convert` would clip those to white
        image = ImageOps.exif_transpose(opened)
        image = image.convert("RGBA") if image.mode == "P" else image
        return Picture(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    white = None if decoding.first_release else _stated_white(opened, content)
    values = np.asarray(ImageOps.exif_transpose(opened))
    if white and opened.format == "PPM":  # Pillow stretches these to 16 bits
        values = np.rint(values * (white / 0xFFFF)).astype(np.uint16)
    elif white and opened.format == "JPEG2000":
        values = values >> (16 - white.bit_length())
    # Pillow turns white-is-zero TIFFs round only up to 8 bits.
    inverse = getattr(opened, "tag_v2", {}).get(_Tag.PhotometricInterpretation) == 0
    return _scaled(values, decoding, white, inverse=inverse)


def _stated_white(opened: Any, content: bytes) -> int | None:
    """Return the highest value that a grey file's header allows, if it is under 16 bits' own."""
    white = 0xFFFF
    if opened.format == "PPM" and opened.tile[0].codec_name.startswith("ppm"):
        white = opened.tile[0].args[-1]
    elif opened.format == "JPEG2000":
        white = (2 << content[content.index(_JPEG2000_START) + _JPEG2000_DEPTH_OFFSET]) - 1
    elif opened.format == "TIFF":
        white = (1 << opened.tag_v2[_Tag.BitsPerSample][0]) - 1
    return white if white < 0xFFFF else None


def _deep_colour(opened: Image.Image, content: bytes) -> NDArray[Any] | None:
    """Decode 16-bit colour, or return None. Pillow would leave 12 bits of it nearly black."""
    if opened.mode not in ("RGB", "RGBA", "LA"):
        return None
    tags = getattr(opened, "tag_v2", {})
    is_png = opened.format == "PNG" and content[_PNG_DEPTH_OFFSET] == 16 and not opened.tell()
    if not is_png and 16 not in tags.get(_Tag.BitsPerSample, ()):
        return None
    import imagecodecs

    pixels: NDArray[Any]
    if is_png:
        pixels = imagecodecs.png_decode(content)
    else:
        pixels = imagecodecs.tiff_decode(content, index=opened.tell())
        if tags.get(_Tag.PlanarConfiguration) == 2:
            pixels = np.moveaxis(pixels, 0, -1)
    return pixels[..., 0] if pixels.shape[-1] == 2 else pixels[..., :3]


def _decode_other_tiff(content: bytes, decoding: Decoding) -> Picture:
    """Decode a TIFF that Pillow cannot open, such as one of 64-bit floats or of float colour."""
    import imagecodecs

    file, tags = io.BytesIO(content), TiffImagePlugin.ImageFileDirectory_v2(content[:8])
    pages: dict[int, dict[int, Any]] = {}
    while tags.next and tags.next not in pages:
        start = file.seek(tags.next)
        tags.load(file)
        pages[start] = dict(tags)
    index = decoding.frame_index(len(pages))
    page = list(pages.values())[index]
    if _Tag.ImageWidth not in page:
        raise UndecodableError("is damaged (its header is cut off)")
    check_size(page[_Tag.ImageWidth], page[_Tag.ImageLength])
    colours, channels = page.get(_Tag.PhotometricInterpretation), page.get(_Tag.SamplesPerPixel, 1)
    if (colours, channels) not in ((0, 1), (1, 1), (2, 3), (2, 4)):
        raise UndecodableError(f"is a TIFF of {channels} channels that are neither grey nor RGB")
    values = imagecodecs.tiff_decode(content, index=index)
    if channels > 1:
        is_planar = page.get(_Tag.PlanarConfiguration) == 2
        values = (np.moveaxis(values, 0, -1) if is_planar else values)[..., :3]
    return _turned(_scaled(values, decoding, inverse=colours == 0), page.get(_Tag.Orientation, 1))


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
