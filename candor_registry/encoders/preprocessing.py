"""Turn an image into the pixels that an encoder takes."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torchvision.transforms import (
    CenterCrop,
    Compose,
    InterpolationMode,
    Normalize,
    Resize,
    ToTensor,
)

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
    """

    def __init__(
        self,
        transform: Any,
        normalise: Transform,
        resize: str = "native",
        size: tuple[int, int] | None = None,
        greyscale: bool = False,
    ) -> None:
        self._resize, self._mode = resize, "L" if greyscale else "RGB"
        if resize == "native":
            steps = transform.transforms if type(transform) is Compose else [transform]
            geometry = list(takewhile(lambda step: type(step) in (Resize, CenterCrop), steps))
            self._geometry, self._finish = Compose(geometry), Compose(steps[len(geometry) :])
        else:
            self._size = size or transform(noise_images()[0].convert(self._mode)).shape[-2:][::-1]
            self._finish = normalise

    def __call__(self, image: Image.Image) -> Pixels:
        if self._mode == "L":
            image = image.convert("L")
        if self._resize == "native":
            image = self._geometry(image)
        elif self._resize == "full":
            image = image.resize(self._size, Image.Resampling.BICUBIC)
        else:
            image = ImageOps.pad(image, self._size, Image.Resampling.BICUBIC, color=0)
        # A grey image gets its three channels only now: the same pixels for less resizing.
        return self._finish(image.convert(self._mode))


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
