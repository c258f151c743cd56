"""Choose the scale of one image's values, bring them to 8 bits, and make its pixels square."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from candor_registry.data.images.pixels import Decoding, Scale, UndecodableError, check_size

NEARLY_SQUARE = 1.01
_BIT_DEPTHS = (8, 10, 12, 14, 16)
_UNDERSHOOT = 1 / 32
"""Of white. Filters and lossy compression leave values this far below zero, which become black."""


def least_depth(value: float) -> int | None:
    """Return the smallest usual bit depth that holds the value, or None if 16 bits do not."""
    return next((depth for depth in _BIT_DEPTHS if value < 1 << depth), None)


def choose_scale(
    values: NDArray[Any], decoding: Decoding, white: int | None = None, *, rescaled: bool = False
) -> Scale:
    """Return the scale for values that no DICOM window covers.

    ``white`` is the highest value that the header allows, if that is less than 16 bits hold.
    A scale that is read off the values only stands if `data_set_scale` accepts it.
    """
    low, high = values.min().item(), values.max().item()
    if not np.isfinite([low, high]).all():
        raise UndecodableError("has pixels that are not finite")
    if decoding.window:
        return Scale("window", *decoding.window)
    depth = least_depth(high)
    if rescaled or values.dtype.kind not in "iu" or depth is None:
        return Scale("none", low, high)
    if white:
        scale = Scale("header", 0, white)
    else:
        scale = Scale("bits" if decoding.bits else "depth", 0, (1 << (decoding.bits or depth)) - 1)
    assert scale.white is not None
    if low < (0 if decoding.first_release else -_UNDERSHOOT * scale.white):
        return Scale("none", low, high)
    if high > scale.white:
        fix = "" if white else f" (set data.bits to {depth})"
        raise UndecodableError(
            f"has pixels that are not whole numbers from 0 to {scale.white:,}{fix}"
        )
    return scale


def apply_scale(values: NDArray[Any], scale: Scale) -> NDArray[np.uint8]:
    """Map the values linearly to 8 bits. Those beyond black and white are clipped."""
    assert scale.black is not None
    assert scale.white is not None
    shown = values.astype(np.float64)
    shown -= scale.black
    shown *= 255 / ((scale.white - scale.black) or 1)
    return np.rint(shown, out=shown).clip(0, 255, out=shown).astype(np.uint8)


def with_square_pixels(image: Image.Image, ratio: float) -> Image.Image:
    """Stretch an image whose pixels are ``ratio`` times as high as they are wide."""
    if max(ratio, 1 / ratio) <= NEARLY_SQUARE:
        return image
    width, height = image.size
    size = (width, round(height * ratio)) if ratio > 1 else (round(width / ratio), height)
    check_size(*size)
    return image.resize(size, Image.Resampling.BICUBIC)


def scale_table(entries: NDArray[Any], bits: int | None = None) -> NDArray[np.uint8]:
    """Bring a lookup table to 8 bits. Without ``bits``, its entries give its depth."""
    white = (1 << bits) - 1 if bits else None
    return apply_scale(entries, choose_scale(entries, Decoding(), white))
