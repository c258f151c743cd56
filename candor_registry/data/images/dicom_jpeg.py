"""A pydicom decoder plugin for lossless and 12-bit JPEG, by libjpeg-turbo.

pydicom's own choices for these are under the GPL, or can end the process on a damaged file.
"""

from typing import Any

from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder

PLUGIN = "candor-registry"
SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_END_OF_IMAGE = b"\xff\xd9"


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(source: bytes, runner: Any) -> bytearray:
    import imagecodecs

    if _END_OF_IMAGE not in source[-16:]:  # libjpeg would fill the rest with grey
        raise ValueError("the JPEG data is cut off")
    # The header says what the colours mean, and pydicom converts them.
    space = "RGB" if runner.samples_per_pixel > 1 else None
    pixels = imagecodecs.jpeg8_decode(source, colorspace=space, outcolorspace=space)
    if pixels.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the JPEG data is not of the size that the header states")
    runner.set_option("planar_configuration", 0)
    return bytearray(pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes())


def register() -> None:
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin(PLUGIN, (__name__, decode_frame.__name__))
