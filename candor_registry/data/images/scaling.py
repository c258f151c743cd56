"""Choose the scale of one image's values, and bring them to 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.images.pixels import Decoding, Scale, UndecodableError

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


def scale_table(entries: NDArray[Any], bits: int | None = None) -> NDArray[np.uint8]:
    """Bring a lookup table to 8 bits. Without ``bits``, its entries give its depth."""
    white = (1 << bits) - 1 if bits else None
    return apply_scale(entries, choose_scale(entries, Decoding(), white))
