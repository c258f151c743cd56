"""Load encoders saved by timm."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import timm
import torch
from timm.data import create_transform, resolve_model_data_config

from candor_registry.encoders.base import Backbone, pool_grid, pool_tokens
from candor_registry.encoders.checkpoint import read_config
from candor_registry.encoders.preprocessing import Preprocessor, normaliser, per_channel
from candor_registry.encoders.settings import EncoderSettings, Pooling
from candor_registry.encoders.source import EncoderSource

logger = logging.getLogger(__name__)


def _resolve_layer(key: str, value: Any) -> Any:
    """Return the layer class that a config names, such as SwiGLUPacked or torch.nn.SiLU."""
    if not (key.endswith("_layer") and isinstance(value, str)):
        return value
    name = value.rpartition(".")[2]
    if not name[:1].isupper():
        return value  # timm's own short names, such as "gelu"
    return getattr(timm.layers, name, None) or getattr(torch.nn, name)


def _create(source: EncoderSource, trained: bool) -> Any:
    """Build the model without its head, and refuse a checkpoint that lacks any other weight."""
    config = read_config(source.name, source.folder)
    saved = config.get("pretrained_cfg", config)
    arguments = {
        key: _resolve_layer(key, value) for key, value in source.settings.timm_args.items()
    }
    if source.settings.image_size and saved.get("fixed_input_size"):
        arguments.setdefault("img_size", source.settings.image_size)

    def create(classes: int) -> Any:
        return timm.create_model(
            f"local-dir:{source.folder}",
            pretrained=trained,
            num_classes=classes,
            pretrained_cfg_overlay={"num_classes": classes},
            **arguments,
        )

    # The head goes afterwards: asked to change it, timm lets any other weight be missing too.
    classes = config.get("num_classes", saved.get("num_classes", 1000))
    try:
        model = create(classes)
    except RuntimeError as with_head:
        try:
            return create(0)
        except RuntimeError:
            raise with_head from None
    if classes:
        model.reset_classifier(0)
    return model


def _preprocessor(model: Any, settings: EncoderSettings) -> Preprocessor:
    data = resolve_model_data_config(model)
    channels = data["input_size"][0]
    if size := settings.image_size or settings.timm_args.get("img_size"):
        data["input_size"] = (channels, *timm.layers.to_2tuple(size))
    if settings.crop:
        data |= {"crop_pct": settings.crop, "crop_mode": "center"}
    data["mean"] = per_channel(settings.mean, channels) or data["mean"]
    data["std"] = per_channel(settings.std, channels) or data["std"]
    transform, normalise = create_transform(**data), normaliser(data["mean"], data["std"])
    return Preprocessor(transform, normalise, settings.resize, greyscale=channels == 1)


def _pool(model: Any, features: torch.Tensor, pooling: Pooling) -> torch.Tensor:
    if pooling == "default":
        vectors: torch.Tensor = model.forward_head(features.clone())  # a head may work in place
        return vectors
    if features.ndim == 3:
        has_cls = getattr(model, "cls_token", None) is not None
        prefix = getattr(model, "num_prefix_tokens", int(has_cls))
        return pool_tokens(features, pooling, prefix=prefix, has_cls=has_cls)
    channels_last = getattr(model, "output_fmt", "NCHW") == "NHWC"
    return pool_grid(features.movedim(-1, 1) if channels_last else features, pooling)


def _embed(model: Any, pixels: torch.Tensor, poolings: Sequence[Pooling]) -> list[torch.Tensor]:
    if list(poolings) == ["default"]:
        return [model(pixels)]
    features = model.forward_features(pixels)
    return [_pool(model, features, pooling) for pooling in poolings]


def _averages_beside_cls(model: Any) -> bool:
    """Return whether timm passes over the CLS token, which transformers takes from a DINOv3."""
    has_cls = getattr(model, "cls_token", None) is not None
    return has_cls and getattr(model, "global_pool", None) == "avg"


def load(source: EncoderSource, *, trained: bool = True) -> Backbone:
    model, settings = _create(source, trained), source.settings
    preprocessor = _preprocessor(model, settings)
    if settings.pooling == "default" and _averages_beside_cls(model):
        logger.info(
            "%s is pooled by its patch mean. `pooling: cls` takes its CLS token.", source.name
        )
    return Backbone.pooled(model, partial(_embed, model), preprocessor, settings.pooling)
