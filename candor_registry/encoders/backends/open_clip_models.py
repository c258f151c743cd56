"""Load the image tower of an open_clip model."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import open_clip
import torch
from open_clip.transform import PreprocessCfg, image_transform_v2

from candor_registry.encoders.backends import OPEN_CLIP_CONFIG
from candor_registry.encoders.base import Backbone, pool_grid, pool_tokens
from candor_registry.encoders.checkpoint import missing_weights, read_config, weights_file
from candor_registry.encoders.preprocessing import Preprocessor, normaliser, per_channel
from candor_registry.encoders.settings import Pooling
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError, format_list

# Stands in for a text tower whose config open_clip would fetch from another repository.
_NO_TEXT = {"context_length": 2, "vocab_size": 2, "width": 8, "heads": 1, "layers": 1}
_PREFIX = "image_intermediates_prefix"


def _load_weights(model: Any, source: EncoderSource) -> None:
    file = source.folder / weights_file(source.files)
    loading = open_clip.load_checkpoint(model, str(file), strict=False, weights_only=True)
    if missing := [key for key in loading.missing_keys if key.startswith("visual.")]:
        raise missing_weights(source.name, missing)
    if unused := [key for key in loading.unexpected_keys if key.startswith("visual.")]:
        raise InputError(
            f"The checkpoint of {source.name} has weights that its config has no place for: "
            f"{format_list(unused, 3)}. Use the config that it was trained with."
        )


def _create(source: EncoderSource, trained: bool) -> tuple[Any, Any]:
    settings = source.settings
    config = read_config(source.name, source.folder, OPEN_CLIP_CONFIG)
    borrows_text = "hf_model_name" in config["model_cfg"].get("text_cfg", {})
    # open_clip resamples the position embedding of its own towers on loading, but not timm's.
    is_timm = "timm_model_name" in config["model_cfg"].get("vision_cfg", {})
    library_log = logging.getLogger("open_clip")
    level = library_log.level
    library_log.setLevel(logging.ERROR)  # it warns of random weights, which are replaced next
    try:
        model, _, transform = open_clip.create_model_and_transforms(
            f"local-dir:{source.folder}",
            load_weights=False,
            pretrained_text=False,
            force_image_size=None if is_timm else settings.image_size,
            image_mean=per_channel(settings.mean) or None,
            image_std=per_channel(settings.std) or None,
            **({"text_cfg": _NO_TEXT} if borrows_text else {}),
        )
    finally:
        library_log.setLevel(level)
    if trained:
        _load_weights(model, source)
    if is_timm and settings.image_size:
        model.visual.set_input_size(settings.image_size)
        data = PreprocessCfg(**model.visual.preprocess_cfg | {"size": settings.image_size})
        transform = image_transform_v2(data, is_train=False)
    return model.visual, transform


def _pool(last: dict[str, Any], pooling: Pooling) -> torch.Tensor:
    if pooling == "default":
        vectors: torch.Tensor = last["image_features"]
        return vectors
    grid, (prefix,) = last["image_intermediates"][0], last.get(_PREFIX) or [None]
    if prefix is None or pooling == "mean":
        return pool_grid(grid, pooling)
    tokens = torch.cat([prefix[:, :1], grid.flatten(2).transpose(1, 2)], dim=1)
    return pool_tokens(tokens, pooling, prefix=1, has_cls=True)


def _embed(tower: Any, pixels: torch.Tensor, poolings: Sequence[Pooling]) -> list[torch.Tensor]:
    if list(poolings) == ["default"]:
        output = tower(pixels)
        return [output[0] if isinstance(output, tuple) else output]
    last = tower.forward_intermediates(
        pixels,
        indices=1,
        normalize_intermediates=True,
        intermediates_only="default" not in poolings,
        output_extra_tokens="cls" in poolings or "cls+mean" in poolings,
    )
    return [_pool(last, pooling) for pooling in poolings]


def load(source: EncoderSource, *, trained: bool = True) -> Backbone:
    (tower, transform), settings = _create(source, trained), source.settings
    normalise = normaliser(tower.preprocess_cfg["mean"], tower.preprocess_cfg["std"])
    preprocessor = Preprocessor(transform, normalise, settings.resize)
    return Backbone.pooled(tower, partial(_embed, tower), preprocessor, settings.pooling)
