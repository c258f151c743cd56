"""Load a version in MLflow's pytorch flavour, with the preprocessing that its settings give."""

import torch
from torchvision import transforms

from candor_registry.encoders.base import Backbone, pool_unknown, require_tensor
from candor_registry.encoders.preprocessing import Preprocessor, normaliser
from candor_registry.encoders.source import EncoderSource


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
