"""Load a transformers checkpoint, and catch what the library leaves wrong in silence."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import torch
import transformers
from transformers.utils import logging as transformers_logging

from candor_registry.encoders.backends.transformers_families import Family
from candor_registry.encoders.checkpoint import missing_weights
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError, format_list

TEXT_TOWER = ("text_model", "text_projection", "logit_scale", "logit_bias")
_PROJECTED = "CLIPVisionModelWithProjection"
_POOLERS = ("pooler.", "visual_projection.", "head.", "vision_model.head.")
# Used in training alone, or saved by older releases and now computed.
_NOT_WEIGHTS = ("mask_token", "position_ids", "_index", "coords_table", "attn_mask", "inv_freq")


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide its report on unused head weights, since `load_model` checks those that matter."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    # transformers 4 copies the code of like-named folders to one place, where Python would take
    # the first one's bytecode for another's of the same size.
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes_none
        transformers_logging.set_verbosity(verbosity)


def _options(source: EncoderSource) -> dict[str, bool]:
    return {"local_files_only": True, "trust_remote_code": source.settings.trust_remote_code}


def load_processor(source: EncoderSource) -> Any:
    with _quietly():
        return transformers.AutoImageProcessor.from_pretrained(source.folder, **_options(source))


def load_model(
    source: EncoderSource, config: dict[str, Any], family: Family | None
) -> tuple[Any, list[str]]:
    """Return the model, and the missing weights that `pooling: default` alone needs.

    Raises:
        InputError: Another weight on the embedding's path is missing, or has no place in the model.
    """
    loader = _PROJECTED if _PROJECTED in (config.get("architectures") or ()) else "AutoModel"
    with _quietly():
        model, loading = getattr(transformers, loader).from_pretrained(
            source.folder, dtype=torch.float32, output_loading_info=True, **_options(source)
        )
    missing = sorted(key for key in loading["missing_keys"] if "mask_token" not in key)
    missing = [key for key in missing if not key.startswith(TEXT_TOWER)]
    poolers = _POOLERS if family else "pooler."
    if needed := [key for key in missing if not key.startswith(poolers)]:
        raise missing_weights(source.name, needed)
    if unused := _unused_on_path(model, loading["unexpected_keys"]):
        raise InputError(
            f"The checkpoint of {source.name} has weights that its config has no place for: "
            f"{format_list(unused, 3)}. Without them it gives other vectors. Correct its "
            "config.json, such as the `model_type` or the number of layers."
        )
    return model, [] if family and family.embedding == "cls" else missing


def _unused_on_path(model: Any, unexpected: Iterable[str]) -> list[str]:
    """Return the unused weights that lie within a part of the model. A head's lie beside them."""
    parts = tuple(
        f"{name}." for name, part in model.named_children() if any(True for _ in part.parameters())
    )
    keys = (key.removeprefix(f"{model.base_model_prefix}.") for key in unexpected)
    return sorted(
        key
        for key in keys
        if key.startswith(parts)
        and not key.startswith((*TEXT_TOWER, *_POOLERS))
        and not key.endswith(_NOT_WEIGHTS)
    )


def restore_unsaved_buffers(model: Any) -> None:
    """Take the buffers that no checkpoint holds from a model that is built from the config.

    transformers 5 leaves those of a model's own code uninitialised, and does not list them.
    """
    saved = model.state_dict().keys()
    buffers = model.named_buffers(remove_duplicate=False)
    if unsaved := {name: buffer for name, buffer in buffers if name not in saved}:
        torch.default_generator.manual_seed(0)  # so that a random one is the same in every load
        _copy_from_fresh(model, unsaved.items())


def reinitialise(model: Any) -> None:
    """Overwrite every parameter and buffer with that of a model built from the config alone."""
    kinds = (model.named_parameters, model.named_buffers)
    _copy_from_fresh(model, [each for named in kinds for each in named(remove_duplicate=False)])


def _copy_from_fresh(model: Any, tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
    fresh = type(model)(model.config)
    for name, tensor in tensors:
        tensor.data = attrgetter(name)(fresh).detach().to(tensor.dtype)
