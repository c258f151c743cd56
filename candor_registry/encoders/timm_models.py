"""Encoders saved by timm."""

from typing import Any

import timm
import torch
from PIL import Image
from timm.data import create_transform, resolve_model_data_config
from torchvision import transforms

from candor_registry.encoders.backbone import Backbone, Transform, pool_tokens
from candor_registry.encoders.source import EncoderSource


def _create(source: EncoderSource) -> Any:
    """Load strictly. Asked to drop the head, timm would let any other weight be missing too."""
    name = f"local-dir:{source.folder}"
    try:
        model = timm.create_model(name, pretrained=True)
    except RuntimeError as with_head:
        try:
            return timm.create_model(
                name, pretrained=True, num_classes=0, pretrained_cfg_overlay={"num_classes": 0}
            )
        except RuntimeError:
            raise with_head from None
    model.reset_classifier(0)
    return model


def load(source: EncoderSource) -> Backbone:
    model, pooling = _create(source), source.settings.pooling
    data = resolve_model_data_config(model)

    def forward(pixels: torch.Tensor) -> torch.Tensor:
        if pooling == "default":
            vectors: torch.Tensor = model(pixels)
            return vectors
        features = model.forward_features(pixels)
        if features.ndim == 3:
            has_cls = getattr(model, "cls_token", None) is not None
            prefix = getattr(model, "num_prefix_tokens", int(has_cls))
            return pool_tokens(features, pooling, prefix=prefix, has_cls=has_cls)
        if getattr(model, "output_fmt", "NCHW") != "NHWC":
            features = features.movedim(1, -1)
        return pool_tokens(features.flatten(1, 2), pooling, prefix=0, has_cls=False)

    def in_its_channels(transform: Transform) -> Transform:
        def convert(image: Image.Image) -> torch.Tensor:
            return transform(image.convert("L"))

        return convert if data["input_size"][0] == 1 else transform

    normalise = transforms.Compose(
        [transforms.ToTensor(), transforms.Normalize(data["mean"], data["std"])]
    )
    return Backbone(
        model, forward, in_its_channels(create_transform(**data)), in_its_channels(normalise)
    )
