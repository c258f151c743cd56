"""Build an architecture anew, so that every parameter and buffer is as its constructor sets it."""

from importlib import import_module
from itertools import chain
from typing import Any

import torch

from candor_registry.encoders.base import Backbone
from candor_registry.encoders.untrained import UntrainedSource


def _tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    parameters = module.named_parameters(remove_duplicate=False)
    return dict(chain(parameters, module.named_buffers(remove_duplicate=False)))


def _start_over(model: Any) -> None:
    """A transformers model is built from its config alone."""
    fresh = _tensors(type(model)(model.config))
    with torch.no_grad():
        for name, tensor in _tensors(model).items():
            tensor.copy_(fresh[name])


def load(source: UntrainedSource) -> Backbone:
    trained = source.trained
    library = import_module(f"candor_registry.encoders.backends.{trained.library}_models")
    with torch.random.fork_rng(devices=[]):
        if trained.library == "transformers":
            backbone: Backbone = library.load(trained)
            torch.default_generator.manual_seed(source.seed)
            _start_over(backbone.module)
        else:
            torch.default_generator.manual_seed(source.seed)
            backbone = library.load(trained, trained=False)
    return backbone
