"""Load a version in MLflow's pytorch flavour, with the preprocessing that its settings give."""

import torch

from candor_registry.encoders.base import Backbone, pool_unknown, require_tensor
from candor_registry.encoders.preprocessing import stated_preprocessor
from candor_registry.encoders.source import EncoderSource


def load(source: EncoderSource) -> Backbone:
    assert source.restore is not None
    module, settings = source.restore(), source.settings
    preprocessor = stated_preprocessor(settings, channels=len(settings.mean))
    if any(each.dtype in (torch.float16, torch.bfloat16) for each in module.parameters()):
        module.float()  # the pixels are float32, and `precision` says what to compute in

    def forward(pixels: torch.Tensor) -> torch.Tensor:
        return pool_unknown(require_tensor(source.name, module(pixels)), settings.pooling, pixels)

    return Backbone(module, forward, preprocessor)
