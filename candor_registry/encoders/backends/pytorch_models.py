"""Load a version in MLflow's pytorch flavour, with the preprocessing that its settings give."""

from typing import Any

import torch
from torchvision import transforms

from candor_registry.encoders.base import Backbone, pool_unknown
from candor_registry.encoders.preprocessing import Preprocessor, normaliser
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError


def require_tensor(name: str, output: Any) -> torch.Tensor:
    if not isinstance(output, torch.Tensor):
        raise InputError(
            f"{name} returns a {type(output).__name__}, so which part is the embedding is not "
            "known. Wrap it in a module that returns that tensor alone."
        )
    return output


def load(source: EncoderSource) -> Backbone:
    assert source.restore is not None
    module, settings = source.restore(), source.settings
    normalise = normaliser(settings.mean, settings.std)
    resize = transforms.Resize(settings.image_size, transforms.InterpolationMode.BICUBIC)
    transform = transforms.Compose([resize, transforms.CenterCrop(settings.image_size), normalise])
    grey = len(settings.mean) == 1
    preprocessor = Preprocessor(transform, normalise, settings.resize, greyscale=grey)

    def forward(pixels: torch.Tensor) -> torch.Tensor:
        return pool_unknown(require_tensor(source.name, module(pixels)), settings.pooling, pixels)

    return Backbone(module, forward, preprocessor)
