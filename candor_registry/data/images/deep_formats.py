"""Read the depths and values that Pillow hides, clips or misreads."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from candor_registry.data.images.pixels import Decoding, UndecodableError, check_size

_BIG_TIFF_START = b"II+\0"
TIFF_STARTS = (b"II*\0", b"MM\0*", _BIG_TIFF_START)
_TIFF_SIGNED = 2
_PNG_DEPTH_OFFSET = 24
_JPEG2000_START, _JPEG2000_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
_JPEG2000_SIGNED = 0x80
_Tag = ExifTags.Base


def _jpeg2000_depth(content: bytes) -> int:
    """Return the header's byte that holds the bits less one, and a flag for signed values."""
    return content[content.index(_JPEG2000_START) + _JPEG2000_DEPTH_OFFSET]


def stated_white(opened: Any, content: bytes) -> int | None:
    """Return the highest value that a grey file's header allows, if it is under 16 bits' own."""
    white = 0xFFFF
    if opened.format == "PPM" and opened.tile[0].codec_name.startswith("ppm"):
        white = opened.tile[0].args[-1]
    elif opened.format == "JPEG2000":
        white = (2 << _jpeg2000_depth(content)) - 1
    elif opened.format == "TIFF":
        white = (1 << opened.tag_v2[_Tag.BitsPerSample][0]) - 1
    return white if white < 0xFFFF else None


def deep_colour(opened: Image.Image, content: bytes) -> NDArray[Any] | None:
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


def narrowed_colour(opened: Any, content: bytes) -> NDArray[Any] | None:
    """Return the values of a 16-bit colour PPM or JPEG 2000, of which Pillow keeps 8 bits."""
    if opened.mode != "RGB":
        return None
    if opened.format == "PPM" and (tile := opened.tile[0]).codec_name == "ppm":
        if tile.args[-1] == 0xFFFF:
            values = np.frombuffer(content, ">u2", opened.width * opened.height * 3, tile.offset)
            return values.reshape(opened.height, opened.width, 3)
    elif opened.format == "JPEG2000" and _jpeg2000_depth(content) + 1 == 16:
        import imagecodecs

        return np.asarray(imagecodecs.jpeg2k_decode(content))
    return None


def signed_values(opened: Any, content: bytes) -> NDArray[Any] | None:
    """Return the values of a signed 8-bit TIFF or JPEG 2000, which Pillow takes as unsigned."""
    if len(opened.getbands()) > 1:
        return None
    if opened.format == "TIFF" and opened.mode == "L":
        if opened.tag_v2.get(_Tag.SampleFormat, (1,))[0] == _TIFF_SIGNED:
            return np.asarray(ImageOps.exif_transpose(opened)).view(np.int8)
    elif opened.format == "JPEG2000" and _jpeg2000_depth(content) & _JPEG2000_SIGNED:
        import imagecodecs

        return np.asarray(imagecodecs.jpeg2k_decode(content))
    return None


def tiff_pages(content: bytes) -> list[dict[int, Any]]:
    """Return the tags of each page of a TIFF."""
    is_big = content.startswith(_BIG_TIFF_START)
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if is_big else 8])
    file = io.BytesIO(content)
    pages: dict[int, dict[int, Any]] = {}
    while tags.next and tags.next not in pages:
        start = file.seek(tags.next)
        tags.load(file)
        pages[start] = dict(tags)
    return list(pages.values())


def other_tiff(content: bytes, decoding: Decoding) -> tuple[NDArray[Any], dict[int, Any]]:
    """Return the values and tags of a TIFF that Pillow cannot open, such as one of doubles."""
    import imagecodecs

    pages = tiff_pages(content)
    index = decoding.frame_index(len(pages))
    page = pages[index]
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
    return values, page
