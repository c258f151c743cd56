"""Embed with encoders saved by transformers."""

import inspect
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, cast

import torch

from candor_registry.encoders.backends import transformers_checkpoints as checkpoints
from candor_registry.encoders.backends.transformers_families import FAMILIES, Family
from candor_registry.encoders.backends.transformers_processors import ProcessorTransform
from candor_registry.encoders.base import Backbone, pool_grid, pool_tokens, pool_unknown
from candor_registry.encoders.checkpoint import PROCESSOR_CONFIGS, missing_weights, read_config
from candor_registry.encoders.preprocessing import Pixels, Preprocessor, stated_preprocessor
from candor_registry.encoders.settings import Pooling
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError


def _inputs(model: Any, source: EncoderSource, pixels: Pixels) -> dict[str, Any]:
    inputs = dict(pixels) if isinstance(pixels, dict) else {"pixel_values": pixels}
    accepted = inspect.signature(model.forward).parameters
    if source.settings.image_size and "interpolate_pos_encoding" in accepted:
        inputs["interpolate_pos_encoding"] = True
    if model.config.model_type == "vit_mae":
        # MAE drops and shuffles patches even in eval mode. Rising noise keeps them in order.
        model.config.mask_ratio = 0.0
        patch = model.config.patch_size
        patches = (pixels.shape[-2] // patch) * (pixels.shape[-1] // patch)
        inputs["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
    return inputs


def _as_named_by(tower: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """Rename the mask of padding for SigLIP 2's tower in transformers 4."""
    if "pixel_attention_mask" in inspect.signature(tower.forward).parameters:
        return inputs
    return {key.replace("pixel_attention", "attention"): each for key, each in inputs.items()}


def _image_features(model: Any, inputs: dict[str, Any]) -> torch.Tensor:
    """Return the projected features, which come as a tensor or in an object, by release."""
    output = model.get_image_features(**inputs)
    vectors: torch.Tensor = output if torch.is_tensor(output) else output.pooler_output
    return vectors


def _pool(
    model: Any, family: Family, name: str, inputs: dict[str, Any], output: Any, pooling: Pooling
) -> torch.Tensor:
    """Take one pooling from the image tower's output."""
    if pooling == "default" and family.embedding != "cls":
        pooled: torch.Tensor | None = output.get("image_embeds", output.get("pooler_output"))
        if pooled is None:
            raise InputError(f"{name} has no pooling head. Set pooling: mean.")
        if family.embedding == "image_features" and hasattr(model, "visual_projection"):
            return cast(torch.Tensor, model.visual_projection(pooled))
        return pooled.flatten(1)
    tokens = output.last_hidden_state
    if tokens.ndim == 4:
        return pool_grid(tokens, pooling)
    if pooling == "mean" and "pixel_attention_mask" in inputs:  # the other tokens are padding
        weights = inputs["pixel_attention_mask"].unsqueeze(-1)
        mean: torch.Tensor = (tokens * weights).sum(dim=1) / weights.sum(dim=1)
        return mean
    prefix = family.prefix + getattr(model.config, "num_register_tokens", 0)
    return pool_tokens(tokens, pooling, prefix=prefix, has_cls=family.prefix > 0)


def _embed(
    model: Any, family: Family, source: EncoderSource, pixels: Pixels, poolings: Sequence[Pooling]
) -> list[torch.Tensor]:
    two_towers = family.embedding == "image_features"
    tower = model.vision_model if two_towers else model
    inputs = _inputs(tower, source, pixels)
    if two_towers and list(poolings) == ["default"]:
        return [_image_features(model, inputs)]
    output = tower(**_as_named_by(tower, inputs))
    return [_pool(model, family, source.name, inputs, output, pooling) for pooling in poolings]


def _embed_unknown(
    model: Any, source: EncoderSource, pixels: Pixels, poolings: Sequence[Pooling]
) -> list[torch.Tensor]:
    """Embed with an unknown family: take its only output, or the poolings that the user names."""
    two_towers = hasattr(model, "get_image_features") and hasattr(model, "get_text_features")

    @cache
    def tower_output() -> Any:
        tower = model.vision_model if two_towers else model
        return tower(**_inputs(tower, source, pixels))

    def pool(pooling: Pooling) -> torch.Tensor:
        if two_towers and pooling == "default":
            return _image_features(model, _inputs(model, source, pixels))
        if torch.is_tensor(output := tower_output()):
            return pool_unknown(output, pooling, pixels)
        if pooling == "default":
            raise InputError(
                f"{source.name} is a {model.config.model_type!r} model, whose embedding is not "
                "known here. Give it pooling: cls, mean or cls+mean, whichever its authors use."
            )
        return pool_unknown(output.last_hidden_state, pooling, pixels)

    return [pool(pooling) for pooling in poolings]


def _preprocessor(source: EncoderSource, channels: int) -> Preprocessor:
    """Return the checkpoint's own preprocessing, or else the one that its settings state."""
    settings = source.settings
    if not set(PROCESSOR_CONFIGS) & set(source.files):
        if not (settings.image_size and settings.mean and settings.std):
            raise InputError(
                f"{source.name} has no {PROCESSOR_CONFIGS[0]}, so its preprocessing is unknown. "
                "Save its image processor beside the weights, or give its image_size, mean and std."
            )
        return stated_preprocessor(settings, channels)
    steps = ProcessorTransform(checkpoints.load_processor(source), settings, channels)
    return Preprocessor(
        steps.transform, steps.normalise, settings.resize, steps.size, channels == 1, steps.crop
    )


def load(source: EncoderSource, *, trained: bool = True) -> Backbone:
    config = read_config(source.name, source.folder)
    own_code = "AutoModel" in (config.get("auto_map") or {})
    family = None if own_code else FAMILIES.get(config["model_type"])
    with torch.random.fork_rng(devices=[]):  # leaves the seeded numbers to `reinitialise`
        model, pooler = checkpoints.load_model(source, config, family)
        if own_code:
            checkpoints.restore_unsaved_buffers(model)
    if family is None:
        embed = partial(_embed_unknown, model, source)
    else:
        embed = partial(_embed, model, family, source)
        for name in checkpoints.TEXT_TOWER:  # it would take up memory, and count as parameters
            if hasattr(model, name):
                delattr(model, name)
    if not trained:
        checkpoints.reinitialise(model)
    preprocessor = _preprocessor(source, getattr(model.config, "num_channels", 3))

    def forward(pixels: Pixels, poolings: Sequence[Pooling]) -> list[torch.Tensor]:
        if pooler and "default" in poolings:
            raise missing_weights(source.name, pooler, ", or set pooling: mean or cls")
        return embed(pixels, poolings)

    return Backbone.pooled(model, forward, preprocessor, source.settings.pooling)
