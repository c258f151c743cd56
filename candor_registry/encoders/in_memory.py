"""Use a ``torch.nn.Module`` that the caller holds in memory as an encoder."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import torch
from PIL import Image

from candor_registry._utils.devices import choose_device
from candor_registry.encoders.base import Backbone, require_tensor
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.preprocessing import Preprocessor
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
    """Make a candidate of a module in memory, such as one that is still being trained.

    It is scored in eval mode, and given back in its earlier mode and on its earlier device. Its
    scores are logged as a run, but it is not cached and never becomes a version.

    Args:
        module: Turns a batch of transformed images into one vector for each.
        transform: Turns an RGB image into a tensor. It is called from several threads.
        name: What reports call it. The default is the name of the module's class.
        training_patients: A file that lists the patients it was trained on, or "none".

    Returns:
        An entry for the ``candidates`` of the mapping that `evaluate` takes.

    Raises:
        InputError: If ``module`` is no ``torch.nn.Module``, or ``transform`` is not callable.

    Examples:
        >>> candidate = module_candidate(model, transform, name="epoch 12")
        >>> evaluate({"data": data, "findings": ["Mass"], "candidates": [candidate]}).verdict
    """
    if not isinstance(module, torch.nn.Module) or not callable(transform):
        raise InputError("Give a torch.nn.Module, and a function from an image to a tensor.")
    given = {"name": name, "training_patients": training_patients}
    return ModuleCandidate.model_validate(
        {"encoder": type(module).__name__, "module": module, "transform": transform}
        | {key: value for key, value in given.items() if value is not None}
    )


def weights_digest(module: torch.nn.Module) -> str:
    """Return the SHA-256 of the module's parameters and buffers, with their names and shapes."""
    digest = hashlib.sha256()
    for name, tensor in chain(module.named_parameters(), module.named_buffers()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def borrow_module(
    candidate: ModuleCandidate, device: str, samples: Sequence[Image.Image]
) -> Iterator[Encoder]:
    """Yield the module as an encoder, then restore its mode and device for further training."""
    module, name, transform = candidate.module, candidate.label, candidate.transform
    modes = {part: part.training for part in module.modules()}
    home = next((each.device for each in chain(module.parameters(), module.buffers())), None)
    try:
        with translate_errors(f"{name} cannot be run", "check that the transform fits the module"):
            preprocessor = Preprocessor(transform, transform, candidate.resize)
            backbone = Backbone(module, lambda x: require_tensor(name, module(x)), preprocessor)
            encoder = Encoder(backbone, candidate.precision, choose_device(device))
            encoder.check(name, samples)  # its transform may suit no other size than theirs
        yield encoder
    finally:
        module.to(home)
        for part, training in modes.items():
            part.training = training
