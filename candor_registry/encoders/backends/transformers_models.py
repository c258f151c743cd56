"""Load encoders saved by transformers."""

import inspect
from collections.abc import Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any, cast

import torch
import transformers
from transformers.utils import logging as transformers_logging

from candor_registry.encoders.backends.transformers_families import FAMILIES, Family
from candor_registry.encoders.backends.transformers_processors import ProcessorTransform
from candor_registry.encoders.base import Backbone, pool_grid, pool_tokens, pool_unknown
from candor_registry.encoders.checkpoint import PROCESSOR_CONFIGS, missing_weights, read_config
from candor_registry.encoders.preprocessing import Pixels, Preprocessor
from candor_registry.encoders.settings import Pooling
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError

_PROJECTED = "CLIPVisionModelWithProjection"
_TEXT_TOWER = ("text_model", "text_projection", "logit_scale", "logit_bias")
_POOLERS = ("pooler.", "visual_projection.", "head.", "vision_model.head.")


def _create(source: EncoderSource, config: dict[str, Any]) -> tuple[Any, Any, list[str]]:
    """Return the model, its image processor, and the weights that the checkpoint lacks."""
    if not set(PROCESSOR_CONFIGS) & set(source.files):
        raise InputError(
            f"{source.name} has no {PROCESSOR_CONFIGS[0]}, so its preprocessing is unknown. "
            "Save its image processor beside the weights."
        )
    options = {"local_files_only": True, "trust_remote_code": source.settings.trust_remote_code}
    loader = _PROJECTED if _PROJECTED in (config.get("architectures") or ()) else "AutoModel"
    verbosity = transformers_logging.get_verbosity()
    # Its report on unused head weights is noise: `_missing_pooler` checks those that matter.
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        model, loading = getattr(transformers, loader).from_pretrained(
            source.folder, dtype=torch.float32, output_loading_info=True, **options
        )
        processor = transformers.AutoImageProcessor.from_pretrained(source.folder, **options)
    finally:
        transformers_logging.set_verbosity(verbosity)
    return model, processor, sorted(loading["missing_keys"])


def _missing_pooler(source: EncoderSource, family: Family | None, missing: list[str]) -> list[str]:
    """Return the missing weights that `pooling: default` alone needs. Raise if others are."""
    missing = [k for k in missing if not k.startswith(_TEXT_TOWER) and "mask_token" not in k]
    poolers = _POOLERS if family else "pooler."
    if needed := [key for key in missing if not key.startswith(poolers)]:
        raise missing_weights(source.name, needed)
    return [] if family and family.embedding == "cls" else missing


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
    output = tower(**inputs)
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


def _reinitialise(model: Any) -> None:
    """Overwrite every parameter and buffer with that of a model built from the config alone."""
    fresh = type(model)(model.config)
    for named in (model.named_parameters, model.named_buffers):
        for name, tensor in named(remove_duplicate=False):
            tensor.detach().copy_(attrgetter(name)(fresh))


def load(source: EncoderSource, *, trained: bool = True) -> Backbone:
    config = read_config(source.name, source.folder)
    own_code = "AutoModel" in (config.get("auto_map") or {})
    family = None if own_code else FAMILIES.get(config["model_type"])
    with torch.random.fork_rng(devices=[]):  # leaves the seeded numbers to `_reinitialise`
        model, processor, missing = _create(source, config)
    pooler = _missing_pooler(source, family, missing)
    if family is None:
        embed = partial(_embed_unknown, model, source)
    else:
        embed = partial(_embed, model, family, source)
        for name in _TEXT_TOWER:  # it would take up memory, and count as parameters
            if hasattr(model, name):
                delattr(model, name)
    if not trained:
        _reinitialise(model)
    channels, resize = getattr(model.config, "num_channels", 3), source.settings.resize
    steps = ProcessorTransform(processor, source.settings, channels)
    preprocessor = Preprocessor(steps.transform, steps.normalise, resize, steps.size, channels == 1)

    def forward(pixels: Pixels, poolings: Sequence[Pooling]) -> list[torch.Tensor]:
        if pooler and "default" in poolings:
            raise missing_weights(source.name, pooler, ", or set pooling: mean or cls")
        return embed(pixels, poolings)

    return Backbone.pooled(model, forward, preprocessor, source.settings.pooling)
