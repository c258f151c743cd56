"""A ``torch.nn.Module`` that the caller holds, with its transform."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import torch
from PIL import Image

from candor_registry._utils.devices import choose_device
from candor_registry.encoders.backends.pytorch_models import only_tensor
from candor_registry.encoders.base import Backbone
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.sanity_check import translate_errors
from candor_registry.encoders.settings import Candidate, ModuleCandidate
from candor_registry.errors import InputError


def module_candidate(
    module: torch.nn.Module,
    transform: Callable[[Image.Image], torch.Tensor],
    *,
    name: str | None = None,
    training_patients: str | os.PathLike[str] | None = None,
) -> Candidate:
    """A candidate for the ``candidates`` of the mapping that `evaluate` takes.

    It is scored and logged as a run, but is not cached and never becomes a version.

    Args:
        module: From a batch of transformed images to one vector for each.
        transform: From an RGB image to a tensor. It is called from several threads.
        name: What reports call it. The default is the name of the module's class.
        training_patients: A file that lists the patients it was trained on.
    """
    if not isinstance(module, torch.nn.Module) or not callable(transform):
        raise InputError("Give a torch.nn.Module, and a function from an image to a tensor.")
    given = {"name": name, "training_patients": training_patients}
    return ModuleCandidate.model_validate(
        {"encoder": type(module).__name__, "module": module, "transform": transform}
        | {key: value for key, value in given.items() if value is not None}
    )


def weights_digest(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in chain(module.named_parameters(), module.named_buffers()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def borrowed(
    candidate: ModuleCandidate, device: str, samples: Sequence[Image.Image]
) -> Iterator[Encoder]:
    """Gives the module back in its mode and on its device, so that training can go on."""
    module, name, transform = candidate.module, candidate.label, candidate.transform
    modes = {part: part.training for part in module.modules()}
    home = next((each.device for each in chain(module.parameters(), module.buffers())), None)
    backbone = Backbone(
        module, lambda batch: only_tensor(name, module(batch)), transform, transform
    )
    try:
        with translate_errors(f"{name} cannot be run", "check that the transform fits the module"):
            encoder = Encoder(backbone, candidate.settings, choose_device(device))
            encoder.check(name, samples)  # its transform may suit no other size than theirs
        yield encoder
    finally:
        module.to(home)
        for part, training in modes.items():
            part.training = training
