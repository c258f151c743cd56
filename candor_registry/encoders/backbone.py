"""What each library's module hands over, and the pooling that they share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from PIL import Image

from candor_registry.encoders.settings import Pooling
from candor_registry.errors import InputError

Transform = Callable[[Image.Image], torch.Tensor]


@dataclass(frozen=True)
class Backbone:
    module: torch.nn.Module
    forward: Callable[[torch.Tensor], torch.Tensor]
    """From a batch of pixels to one vector per image."""
    transform: Transform
    """The publisher's preprocessing."""
    normalise: Transform
    """The same without resizing and cropping."""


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
