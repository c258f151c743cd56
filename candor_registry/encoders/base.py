"""What a backend returns, and the pooling that the backends share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch

from candor_registry.encoders.preprocessing import Pixels, Preprocessor
from candor_registry.encoders.settings import Pooling
from candor_registry.errors import InputError

ForwardPoolings = Callable[[Pixels, Sequence[Pooling]], list[torch.Tensor]]


@dataclass(frozen=True)
class Backbone:
    """A model as its library loaded it, with its forward pass and its preprocessing."""

    module: torch.nn.Module
    forward: Callable[[Pixels], torch.Tensor]
    """Turns a batch of pixels into one vector per image."""
    preprocessor: Preprocessor
    forward_poolings: ForwardPoolings | None = None
    """Gives the vectors of several poolings from one pass, if its backend `shares_passes`."""

    @classmethod
    def pooled(
        cls,
        module: torch.nn.Module,
        forward_poolings: ForwardPoolings,
        preprocessor: Preprocessor,
        pooling: Pooling,
    ) -> Self:
        """Return a backbone that can give any poolings, and whose ``forward`` gives this one."""

        def forward(pixels: Pixels) -> torch.Tensor:
            return forward_poolings(pixels, [pooling])[0]

        return cls(module, forward, preprocessor, forward_poolings)


def require_tensor(name: str, output: object) -> torch.Tensor:
    if not isinstance(output, torch.Tensor):
        raise InputError(
            f"{name} returns a {type(output).__name__}, so which part is the embedding is not "
            "known. Wrap it in a module that returns that tensor alone."
        )
    return output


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
    """Pool a feature map of shape (images, width, rows, columns)."""
    return pool_tokens(features.flatten(2).transpose(1, 2), pooling, prefix=0, has_cls=False)


def pool_unknown(features: torch.Tensor, pooling: Pooling, pixels: torch.Tensor) -> torch.Tensor:
    """Pool an unknown architecture's output, assuming a square of patches for a square image."""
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
