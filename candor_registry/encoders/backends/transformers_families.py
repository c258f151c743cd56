"""Where each transformers family keeps its embedding."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Family:
    """Which output is a model type's embedding, and how its tokens are laid out."""

    embedding: Literal["cls", "pooler_output", "image_features"]
    prefix: int = 0
    """Tokens before the patches, not counting registers. The first is the CLS token."""


# Not the pooler: in ViT it is a dense layer that most checkpoints lack.
_VIT = Family("cls", prefix=1)
_POOLED = Family("pooler_output")

FAMILIES = {
    "beit": Family("pooler_output", prefix=1),
    "clip": Family("image_features", prefix=1),
    "clip_vision_model": Family("pooler_output", prefix=1),
    "convnext": _POOLED,
    "convnextv2": _POOLED,
    "deit": Family("cls", prefix=2),
    "dinov2": _VIT,
    "dinov2_with_registers": _VIT,
    "dinov3_convnext": Family("pooler_output", prefix=1),
    "dinov3_vit": _VIT,
    "resnet": _POOLED,
    "siglip": Family("image_features"),
    "siglip_vision_model": _POOLED,
    "siglip2": Family("image_features"),
    "siglip2_vision_model": _POOLED,
    "swin": _POOLED,
    "swinv2": _POOLED,
    "vit": _VIT,
    "vit_mae": _VIT,
}
