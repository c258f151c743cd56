"""Keep pixels as bytes until they are on the device, and normalise them there.

Bytes are a quarter the size of float32, or a twelfth for a grey image. Normalising looks each byte
up in a table that the encoder's own transform filled, so the result is the same to the last bit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torchvision.transforms import Compose

BytePixels = NDArray[np.uint8]
"""Shape (channels, height, width). A grey image has one channel, whatever the encoder takes."""

_LIBRARIES = ("torchvision", "timm", "open_clip")
_POINTWISE = ("ToTensor", "MaybeToTensor", "MaybeConvertMode", "Normalize")


def is_pointwise(transform: Any) -> bool:
    """Return whether a transform is known to map each value on its own. Unknown code is not."""
    kind = type(transform)
    if kind is Compose:
        return all(map(is_pointwise, transform.transforms))
    return kind.__module__.partition(".")[0] in _LIBRARIES and kind.__name__ in _POINTWISE


def as_bytes(image: Image.Image) -> BytePixels:
    pixels = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    return pixels[None] if pixels.ndim == 2 else np.ascontiguousarray(pixels.transpose(2, 0, 1))


def value_table(normalise: Callable[[Image.Image], Any], mode: str) -> torch.Tensor:
    """Return what a pointwise transform makes of each byte, in shape (channels, 256)."""
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16))
    table: torch.Tensor = normalise(ramp.convert(mode)).reshape(-1, 256)
    return table


def look_up(table: torch.Tensor, pixels: torch.Tensor) -> torch.Tensor:
    """Normalise a batch of `BytePixels` by a `value_table` on the same device."""
    channels = len(table)
    if pixels.shape[1] < channels:
        values = table.index_select(1, pixels.flatten().int())
        return values.view(channels, len(pixels), *pixels.shape[2:]).transpose(0, 1)
    starts = torch.arange(0, 256 * channels, 256, dtype=torch.int32, device=table.device)
    places = pixels.int().add_(starts[:, None, None])
    return table.flatten().index_select(0, places.flatten()).view(pixels.shape)


def trial_images() -> list[Image.Image]:
    """Return images that would show a difference between the bytes' way and the transform's."""
    noise = np.random.default_rng(0).integers(0, 256, (301, 263, 3), dtype=np.uint8)
    parts = noise, noise[..., 0], noise[:37, :90] // 3, noise[:45, :58, 1] // 2 + 100
    return [Image.fromarray(part) for part in parts]
