"""Say which other poolings an encoder surely has, from its config and without loading it."""

from typing import Any

from candor_registry.encoders.backends import OPEN_CLIP_CONFIG
from candor_registry.encoders.backends.transformers_families import FAMILIES
from candor_registry.encoders.checkpoint import read_config
from candor_registry.encoders.settings import Pooling
from candor_registry.encoders.source import EncoderSource

_BESIDE_CLS: tuple[Pooling, ...] = ("mean", "cls+mean")
_TIMM_VITS = ("vit_", "deit", "beit", "eva", "flexivit_", "test_vit")


def other_poolings(source: EncoderSource) -> tuple[Pooling, ...]:
    """Return the poolings that give other vectors than `default`. A convolutional net has none."""
    if source.library == "open_clip":
        config = read_config(source.name, source.folder, OPEN_CLIP_CONFIG)
        return _of_open_clip(config["model_cfg"].get("vision_cfg", {}))
    if source.library == "timm":
        return _of_timm(read_config(source.name, source.folder))
    if source.library == "transformers" and not source.settings.trust_remote_code:
        return _of_transformers(read_config(source.name, source.folder)["model_type"])
    return ()


def _of_timm(config: dict[str, Any]) -> tuple[Pooling, ...]:
    if not config["architecture"].startswith(_TIMM_VITS):
        return ()
    by_own_pooling: dict[object, tuple[Pooling, ...]] = {"token": _BESIDE_CLS, "map": ("mean",)}
    return by_own_pooling.get(config.get("global_pool"), ())


def _of_transformers(model_type: str) -> tuple[Pooling, ...]:
    family = FAMILIES.get(model_type)
    if model_type.startswith("siglip"):
        return ("mean",)
    return _BESIDE_CLS if family and family.prefix and "convnext" not in model_type else ()


def _of_open_clip(tower: dict[str, Any]) -> tuple[Pooling, ...]:
    if name := tower.get("timm_model_name"):
        return ("mean",) if name.startswith(_TIMM_VITS) else ()
    return _BESIDE_CLS if isinstance(tower.get("layers", 12), int) else ()  # a ResNet has a list
