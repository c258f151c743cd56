"""A loaded encoder: images in, one float32 vector each out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from candor_registry._utils.devices import AdaptiveBatchSize, choose_device, full_precision
from candor_registry.encoders.base import Backbone
from candor_registry.encoders.preprocessing import Pixels, noise_images
from candor_registry.encoders.sanity_check import differ, sanity_check, translate_errors
from candor_registry.encoders.settings import Precision
from candor_registry.encoders.source import EncoderSource
from candor_registry.encoders.staging import StagedBatch, Stager
from candor_registry.errors import InputError

_BATCH_SIZES = {"cuda": 128, "mps": 32, "cpu": 4}  # larger ones fall out of a CPU's cache


class Encoder:
    """A model on one device, which turns batches of pixels into float32 vectors.

    Pass each image through `preprocessor` or its `prepare`, and a list of the results to `embed`.
    `stage` and `run` are its halves, so that one thread can copy a batch while another computes.
    """

    def __init__(self, backbone: Backbone, precision: Precision, device: torch.device) -> None:
        self.device = device
        self.parameters = sum(each.numel() for each in backbone.module.parameters())
        self.preprocessor = backbone.preprocessor
        self._backbone = backbone
        self._precision = precision
        self._stager = Stager(device, backbone.preprocessor.table)
        self._batches = AdaptiveBatchSize(_BATCH_SIZES[device.type], f"Embedding on {device}")
        with suppress(NotImplementedError):  # an exported program keeps its mode
            backbone.module.eval()
        backbone.module.to(device)

    @property
    def batch_size(self) -> int:
        return self._batches.size

    def stage(self, batch: Sequence[Pixels]) -> StagedBatch:
        """Collate a batch and start copying it to the device."""
        if len({getattr(each, "shape", ())[-2:] for each in batch}) > 1:
            raise InputError(
                "This encoder's preprocessing gives images of several sizes. Set resize: full or "
                "pad; in a transform of your own, resize to one size."
            )
        return self._stager.stage(batch)

    def run(self, staged: StagedBatch) -> NDArray[np.float32]:
        """Compute a staged batch's vectors, in smaller parts if memory runs out."""
        dtype = getattr(torch, self._precision)
        mixed = nullcontext() if dtype is torch.float32 else torch.autocast(self.device.type, dtype)

        def forward(rows: Sequence[int]) -> NDArray[np.float32]:
            vectors = self._backbone.forward(staged.part(rows))
            return vectors.detach().float().cpu().numpy().copy()

        with staged.on_device(), torch.no_grad(), full_precision(), mixed:
            first, *others = self._batches.map(forward, range(staged.size))
        return np.concatenate([first, *others]) if others else first

    def embed(self, batch: Sequence[Pixels]) -> NDArray[np.float32]:
        return self.run(self.stage(batch))

    def try_channels_last(self, images: Sequence[Image.Image]) -> None:
        """Switch to channels-last, which is faster, if ``images`` keep their vectors in it."""
        module, is_float32 = self._backbone.module, self._precision == "float32"
        convolutions = sum(isinstance(part, torch.nn.Conv2d) for part in module.modules())
        # One is a transformer's patch embedding. GPUs gain only below float32.
        if convolutions < 2 or self.device.type != ("cpu" if is_float32 else "cuda"):
            return
        batch = [self.preprocessor(image) for image in images]
        before = self.embed(batch)
        with suppress(RuntimeError):
            self._set_layout(torch.channels_last)
            if not differ(before, self.embed(batch), 1e-4 if is_float32 else 0.1):
                return
        self._set_layout(torch.contiguous_format)

    def _set_layout(self, layout: torch.memory_format) -> None:
        self._stager.layout = layout
        for part in self._backbone.module.modules():
            if isinstance(part, torch.nn.Conv2d):
                part.weight.data = part.weight.data.to(memory_format=layout)

    def check(self, name: str, images: Sequence[Image.Image]) -> NDArray[np.float32]:
        """Return these images' vectors. Raise unless they are finite, and the same on every try."""
        return sanity_check(
            name, self.embed, lambda: [*map(self.preprocessor, images)], self._precision
        )


def load_backbone(source: EncoderSource) -> Backbone:
    """Load an encoder on the CPU with its library, with random weights if it has a seed."""
    assert source.backend.module is not None
    load: Callable[..., Backbone] = import_module(source.backend.module).load
    if source.random_seed is None:
        backbone = load(source)
    else:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(source.random_seed)
            backbone = load(source, trained=False)
    if source.has_mutable_files:
        # The weights may still be mapped from a file that someone can overwrite.
        for tensor in chain(backbone.module.parameters(), backbone.module.buffers()):
            tensor.data = tensor.data.clone()
    return backbone


def loading(source: EncoderSource) -> AbstractContextManager[None]:
    """Return a context that words whatever goes wrong in loading or trying this encoder."""
    return translate_errors(f"{source.library} cannot load {source.name}", source.backend.hint)


def load_encoder(source: EncoderSource, device: str | torch.device = "auto") -> Encoder:
    """Load an encoder onto a device, and check that it gives stable, finite vectors."""
    chosen = choose_device(device) if isinstance(device, str) else device
    with loading(source):
        encoder = Encoder(load_backbone(source), source.settings.precision, chosen)
        encoder.check(source.name, noise_images())
        encoder.try_channels_last(noise_images())
    return encoder
