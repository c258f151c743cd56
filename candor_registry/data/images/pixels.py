"""What all image formats share: the choices in decoding, its result, and the refusals."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.typing import NDArray

from candor_registry.data import limits

if TYPE_CHECKING:
    from PIL import Image

Window = tuple[float, float]
"""The values that become black and white."""

Slices = int | Literal["all"]
"""How many evenly spaced slices of a volume, or frames of a clip, are embedded."""

ScaleSource = Literal[
    "8_bits", "dicom_window", "header", "bits", "window", "percentiles", "depth", "range", "none"
]
"""Where a scale comes from. docs/how-to/images.md describes each."""

UNSTATED: tuple[ScaleSource, ...] = ("depth", "range", "none")
"""The scales that are read off an image's own pixels, since no header or setting gives one."""


class UndecodableError(Exception):
    """An image cannot be read or decoded. The message completes "This image ..."."""


@dataclass(frozen=True)
class Decoding:
    """The choices in decoding: the config's keys of these names. ``frame`` counts from 1."""

    frame: int | None = None
    bits: int | None = None
    window: Window | None = None
    first_release: bool = False
    """Whether to decode as release 0.1.0 did, which the models that it logged still do."""
    slices: Slices | None = None

    def frame_index(self, frames: int) -> int:
        if frames <= 1:
            return 0
        if self.frame is None:
            raise UndecodableError(
                f"has several frames (set data.frame to one from 1 to {frames}, or data.slices)"
            )
        if self.frame > frames:
            raise UndecodableError(f"has {frames} frames, and data.frame is {self.frame}")
        return self.frame - 1


AS_STORED = Decoding()


class Scale(NamedTuple):
    """How an image's values became 8 bits. A DICOM's own window has no ``black`` and ``white``."""

    source: ScaleSource
    black: float | None = None
    white: float | None = None


EIGHT_BITS = Scale("8_bits", 0, 255)


@dataclass(frozen=True)
class Picture:
    """A decoded image, or its top rows, with what the decoding went by."""

    image: "Image.Image"  # upright, in 8-bit grey or RGB
    scale: Scale = EIGHT_BITS
    stored: NDArray[Any] | None = None  # the file's own values, unless they are the image's
    values: NDArray[Any] | None = None  # what was scaled: after any rescale, and without padding
    may_be_corrected: bool = False  # False if the first release is sure to give the same pixels
    transform: str = ""  # the rescale and inversion of a grey DICOM
    full_height: int | None = None  # set if only the top rows were decoded


def check_size(width: int, height: int) -> None:
    if width * height > limits.PIXELS:
        raise UndecodableError(f"has over {limits.PIXELS:,} pixels, the limit")


def checked_window(window: Window) -> Window:
    if not 0 < window[1] - window[0] < math.inf:
        raise ValueError("give the value that becomes black, and then a higher one for white")
    return window


def window_text(window: Window) -> str:
    """Return a window as it is written in the config."""
    return "[{:.12g}, {:.12g}]".format(*window)
