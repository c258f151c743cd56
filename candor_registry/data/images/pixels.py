"""What all image formats share: the choices in decoding, the refusals, the scale to 8 bits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.data import limits

_BIT_DEPTHS = (8, 10, 12, 14, 16)


class UndecodableError(Exception):
    """An image cannot be read or decoded. The message completes "This image ..."."""


@dataclass(frozen=True)
class Decoding:
    """The choices in decoding an image: the config's ``frame`` (from 1) and ``bits``."""

    frame: int | None = None
    bits: int | None = None

    def frame_index(self, frames: int) -> int:
        if frames <= 1:
            return 0
        if self.frame is None:
            raise UndecodableError(f"has several frames (set data.frame to one from 1 to {frames})")
        if self.frame > frames:
            raise UndecodableError(f"has {frames} frames, and data.frame is {self.frame}")
        return self.frame - 1


AS_STORED = Decoding()


def check_size(width: int, height: int) -> None:
    if width * height > limits.PIXELS:
        raise UndecodableError(f"has over {limits.PIXELS:,} pixels, the limit")


def to_8_bits(pixels: NDArray[Any], bits: int | None = None) -> NDArray[np.uint8]:
    """Scale to 8 bits. White is the top of ``bits``, or of the least depth that holds them all."""
    if pixels.dtype.kind not in "iu" or pixels.min() < 0 or int(pixels.max()) >> (bits or 16):
        top = (1 << (bits or 16)) - 1
        raise UndecodableError(f"has pixels that are not whole numbers from 0 to {top:,}")
    bits = bits or next(depth for depth in _BIT_DEPTHS if not int(pixels.max()) >> depth)
    scaled: NDArray[np.uint8] = np.rint(pixels * (255 / ((1 << bits) - 1))).astype(np.uint8)
    return scaled
