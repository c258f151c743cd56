"""What each library's module hands over, and the pooling and preprocessing that they share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch
from PIL import Image
from torchvision import transforms

from candor_registry.encoders.settings import Pooling
from candor_registry.errors import InputError, format_list

Pixels = Any
"""A tensor, or a mapping of tensors for a model that takes several."""
Transform = Callable[[Image.Image], Pixels]


@dataclass(frozen=True)
class Backbone:
    module: torch.nn.Module
    forward: Callable[[Pixels], torch.Tensor]
    """From a batch of pixels to one vector per image."""
    transform: Transform
    """The publisher's preprocessing."""
    normalise: Transform
    """The same without resizing and cropping."""
    size: tuple[int, int] | None = None
    """The input's width and height, where the transform's output does not show them."""
    greyscale: bool = False


def normaliser(mean: Sequence[float], std: Sequence[float]) -> Transform:
    steps: Transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(mean, std)])
    return steps


def split_geometry(transform: Transform) -> tuple[Transform, Transform]:
    """The leading steps that treat each channel alike, and the rest."""
    whole: Any = transform
    steps = whole.transforms if type(whole) is transforms.Compose else [whole]
    geometry = list(
        takewhile(lambda s: type(s) in (transforms.Resize, transforms.CenterCrop), steps)
    )
    return transforms.Compose(geometry), transforms.Compose(steps[len(geometry) :])


def per_channel(values: tuple[float, ...], channels: int = 3) -> tuple[float, ...]:
    return values * channels if len(values) == 1 else values


def missing_weights(name: str, keys: Sequence[str], fix: str = "") -> InputError:
    return InputError(
        f"The checkpoint of {name} lacks weights that its embedding needs: {format_list(keys, 3)}. "
        f"They would be random. Use a complete checkpoint{fix}."
    )


def pool_tokens(
    tokens: torch.Tensor, pooling: Pooling, *, prefix: int, has_cls: bool
) -> torch.Tensor:
    """Pool (images, tokens, width), whose first ``prefix`` tokens are not patches."""
    if pooling == "mean":
        return tokens[:, prefix:].mean(dim=1)
    if not has_cls:
        raise InputError("This encoder has no CLS token. Use pooling: default or mean.")
    if pooling == "cls+mean":
        return torch.cat([tokens[:, 0], tokens[:, prefix:].mean(dim=1)], dim=1)
    return tokens[:, 0]


def pool_grid(features: torch.Tensor, pooling: Pooling) -> torch.Tensor:
    """Pool (images, width, rows, columns)."""
    return pool_tokens(features.flatten(2).transpose(1, 2), pooling, prefix=0, has_cls=False)


def pool_unknown(features: torch.Tensor, pooling: Pooling, pixels: torch.Tensor) -> torch.Tensor:
    """Pool an architecture that we do not know. A square image gives a square of patches."""
    if pooling == "default":
        return features
    if features.ndim == 2:
        raise InputError("This encoder gives one vector already. Remove its pooling.")
    if pixels.shape[-1] != pixels.shape[-2]:
        raise InputError(
            "This encoder's input is not square, so its patches cannot be told from its other "
            "tokens. Set image_size."
        )
    if features.ndim == 4:
        channels_last = features.shape[2] != features.shape[3]
        return pool_grid(features.movedim(-1, 1) if channels_last else features, pooling)
    prefix = features.shape[1] - math.isqrt(features.shape[1]) ** 2
    return pool_tokens(features, pooling, prefix=prefix, has_cls=prefix > 0)
