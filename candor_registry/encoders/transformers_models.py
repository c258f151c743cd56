"""Encoders saved by transformers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
from transformers.utils import logging as transformers_logging

from candor_registry.encoders.backbone import Backbone, pool_tokens
from candor_registry.encoders.checkpoint import read_config
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError, some


@dataclass(frozen=True)
class _Family:
    has_cls: bool
    """If so, the embedding is the CLS token: a ViT's pooler is often not in the checkpoint."""


_FAMILIES = {
    "dinov2": _Family(has_cls=True),
    "resnet": _Family(has_cls=False),
    "vit": _Family(has_cls=True),
}


def _create(source: EncoderSource, family: _Family) -> tuple[Any, Any]:
    options = {"local_files_only": True, "trust_remote_code": False}
    # Its report on unused head weights is noise; the weights that matter are checked below.
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        model, loading = AutoModel.from_pretrained(
            source.folder, dtype=torch.float32, output_loading_info=True, **options
        )
        processor = AutoImageProcessor.from_pretrained(source.folder, **options)
    finally:
        transformers_logging.set_verbosity(verbosity)
    unused = ("pooler.",) if family.has_cls else ()
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith(unused)):
        raise InputError(
            f"The checkpoint of {source.name} lacks weights that its embedding needs: "
            f"{some(missing, 3)}. They would be random. Use a complete checkpoint."
        )
    return model, processor


def load(source: EncoderSource) -> Backbone:
    model_type = read_config(source.name, source.folder)["model_type"]
    if model_type not in _FAMILIES:
        raise InputError(
            f"{source.name} is a {model_type!r} model, and these are supported: "
            f"{', '.join(_FAMILIES)}. Embed the images yourself and give a .npy file."
        )
    family, pooling = _FAMILIES[model_type], source.settings.pooling
    model, processor = _create(source, family)

    def forward(pixels: torch.Tensor) -> torch.Tensor:
        output = model(pixel_values=pixels)
        if pooling == "default" and not family.has_cls:
            pooled: torch.Tensor = output.pooler_output.flatten(1)
            return pooled
        tokens = output.last_hidden_state
        if tokens.ndim == 4:
            tokens = tokens.flatten(2).transpose(1, 2)
        return pool_tokens(tokens, pooling, prefix=int(family.has_cls), has_cls=family.has_cls)

    def transform(image: Image.Image, **options: bool) -> torch.Tensor:
        pixels: torch.Tensor = processor(image, return_tensors="pt", **options).pixel_values[0]
        return pixels

    normalise = partial(transform, do_resize=False, do_center_crop=False)
    return Backbone(model, forward, transform, normalise)
