"""Turn an image into the pixels that an encoder takes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision.transforms import (
    CenterCrop,
    Compose,
    InterpolationMode,
    Normalize,
    Resize,
    ToTensor,
)

from candor_registry.encoders import byte_pixels
from candor_registry.encoders.settings import EncoderSettings

Pixels = Any
"""A tensor, or a mapping of tensors for a model that takes several."""
Transform = Callable[[Image.Image], Pixels]


class Preprocessor:
    """An encoder's preprocessing. It holds no weights, is thread-safe and can be pickled.

    Args:
        transform: The publisher's preprocessing, which ``resize: native`` uses.
        normalise: The same without resizing and cropping, for ``full`` and ``pad``.
        size: The input's width and height, if the output of ``transform`` does not show them.
        crop: ``transform`` without its normalising, if that is known to be pointwise. A chain of
            torchvision's steps needs none.

    Attributes:
        table: What each byte is normalised to, or None if `prepare` gives finished pixels.
    """

    def __init__(
        self,
        transform: Any,
        normalise: Transform,
        resize: str = "native",
        size: tuple[int, int] | None = None,
        greyscale: bool = False,
        crop: Callable[[Image.Image], byte_pixels.BytePixels] | None = None,
    ) -> None:
        self._resize, self._mode = resize, "L" if greyscale else "RGB"
        if resize == "native":
            steps = transform.transforms if type(transform) is Compose else [transform]
            geometry = list(takewhile(lambda step: type(step) in (Resize, CenterCrop), steps))
            self._geometry, self._finish = Compose(geometry), Compose(steps[len(geometry) :])
        else:
            self._size = size or transform(noise_images()[0].convert(self._mode)).shape[-2:][::-1]
            self._finish = normalise
        self._crop = crop if crop and resize == "native" else byte_pixels.as_bytes
        self.table: torch.Tensor | None = None
        if crop or byte_pixels.is_pointwise(self._finish):
            self.table = self._checked_table(normalise if crop else self._finish)

    def __call__(self, image: Image.Image) -> Pixels:
        # A grey image gets its three channels only now: the same pixels for less resizing.
        return self._finish(self._resized(image).convert(self._mode))

    def prepare(self, image: Image.Image) -> Pixels:
        """Do the part that must be done on the CPU: all of it, unless there is a `table`."""
        return self(image) if self.table is None else self._crop(self._resized(image))

    def _checked_table(self, normalise: Transform) -> torch.Tensor | None:
        """Return the table, if bytes and table give exactly the pixels of the whole transform."""
        with suppress(Exception):
            table = byte_pixels.value_table(normalise, self._mode)
            for image in byte_pixels.trial_images():
                batch = torch.tensor(self._crop(self._resized(image))[None])
                if not torch.equal(byte_pixels.look_up(table, batch)[0], self(image)):
                    return None
            return table
        return None

    def _resized(self, image: Image.Image) -> Image.Image:
        if self._mode == "L":
            image = image.convert("L")
        if self._resize == "native":
            image = self._geometry(image)
        elif self._resize == "full":
            image = image.resize(self._size, Image.Resampling.BICUBIC)
        else:
            image = ImageOps.pad(image, self._size, Image.Resampling.BICUBIC, color=0)
        return image


def stated_preprocessor(settings: EncoderSettings, channels: int) -> Preprocessor:
    """Return the preprocessing of a model that has none of its own, from its size, mean and std."""
    assert settings.image_size is not None
    normalise = normaliser(*(per_channel(each, channels) for each in (settings.mean, settings.std)))
    resize = Resize(int(settings.image_size / (settings.crop or 1)), InterpolationMode.BICUBIC)
    transform = Compose([resize, CenterCrop(settings.image_size), normalise])
    return Preprocessor(transform, normalise, settings.resize, greyscale=channels == 1)


def noise_images() -> list[Image.Image]:
    """Return two fixed images to try an encoder on, one bright and one dark."""
    noise = np.random.default_rng(0).integers(0, 256, (2, 96, 96, 3), dtype=np.uint8)
    return [Image.fromarray(noise[0]), Image.fromarray(noise[1] // 3)]


def normaliser(mean: Sequence[float], std: Sequence[float]) -> Any:
    """Return the transform from an image to a standardised tensor of the same size."""
    return Compose([ToTensor(), Normalize(mean, std)])


def per_channel(values: tuple[float, ...], channels: int = 3) -> tuple[float, ...]:
    """Repeat a single mean or std for each channel."""
    return values * channels if len(values) == 1 else values
