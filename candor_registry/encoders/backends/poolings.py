"""Say which other poolings an encoder surely has, from its config and without loading it."""

from typing import Any

from candor_registry.encoders.backends.transformers_families import FAMILIES
from candor_registry.encoders.settings import Pooling

_BESIDE_CLS: tuple[Pooling, ...] = ("mean", "cls+mean")
_TIMM_VITS = ("vit_", "deit", "beit", "eva", "flexivit_", "test_vit")


def of_timm(config: dict[str, Any]) -> tuple[Pooling, ...]:
    if not config["architecture"].startswith(_TIMM_VITS):
        return ()
    by_own_pooling: dict[object, tuple[Pooling, ...]] = {"token": _BESIDE_CLS, "map": ("mean",)}
    return by_own_pooling.get(config.get("global_pool"), ())


def of_transformers(config: dict[str, Any]) -> tuple[Pooling, ...]:
    model_type = config["model_type"]
    family = FAMILIES.get(model_type)
    if model_type.startswith("siglip"):
        return ("mean",)
    return _BESIDE_CLS if family and family.prefix and "convnext" not in model_type else ()


def of_open_clip(config: dict[str, Any]) -> tuple[Pooling, ...]:
    tower = config["model_cfg"].get("vision_cfg", {})
    if name := tower.get("timm_model_name"):
        return ("mean",) if name.startswith(_TIMM_VITS) else ()
    return _BESIDE_CLS if isinstance(tower.get("layers", 12), int) else ()  # a ResNet has a list
