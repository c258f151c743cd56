"""A loaded encoder: images in, one float32 vector each out."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib import import_module
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps

from candor_registry._utils.devices import AdaptiveBatchSize, choose_device, full_precision
from candor_registry.encoders.base import Backbone, Pixels, split_geometry
from candor_registry.encoders.sanity_check import differ, sanity_check, translate_errors
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource
from candor_registry.encoders.staging import Staged, Stager, batch_size
from candor_registry.errors import InputError

_HINTS = {
    "timm": "check that the checkpoint is complete, and whether its model card needs timm_args",
    "pytorch": "check that its requirements are installed, and its image_size, mean and std",
}


def _probe_images() -> list[Image.Image]:
    noise = np.random.default_rng(0).integers(0, 256, (2, 96, 96, 3), dtype=np.uint8)
    return [Image.fromarray(noise[0]), Image.fromarray(noise[1] // 3)]


class Encoder:
    def __init__(self, backbone: Backbone, settings: EncoderSettings, device: torch.device) -> None:
        self.device = device
        self.parameters = sum(each.numel() for each in backbone.module.parameters())
        self._backbone = backbone
        self._settings = settings
        self._mode = "L" if backbone.greyscale else "RGB"
        self._geometry, self._rest = split_geometry(backbone.transform)
        self._stager = Stager(device)
        self._batches = AdaptiveBatchSize(batch_size(device), f"Embedding on {device}")
        with suppress(NotImplementedError):  # an exported program keeps its mode
            backbone.module.eval()
        backbone.module.to(device)
        self._size = backbone.size
        if settings.resize != "native" and self._size is None:
            height, width = backbone.transform(_probe_images()[0].convert(self._mode)).shape[-2:]
            self._size = (width, height)

    @property
    def batch_size(self) -> int:
        return self._batches.size

    def preprocess(self, image: Image.Image) -> Pixels:
        """Safe to call from several threads.

        A grey image gets its three channels after it is resized, which gives the same pixels.
        """
        if self._backbone.greyscale:
            image = image.convert("L")
        if self._settings.resize == "native":
            return self._rest(self._geometry(image).convert(self._mode))
        assert self._size is not None
        if self._settings.resize == "full":
            fitted = image.resize(self._size, Image.Resampling.BICUBIC)
        else:
            fitted = ImageOps.pad(image, self._size, Image.Resampling.BICUBIC, color=0)
        return self._backbone.normalise(fitted.convert(self._mode))

    def stage(self, batch: Sequence[Pixels]) -> Staged:
        """Start a batch on its way to the device. Another thread may `run` meanwhile."""
        if len({getattr(each, "shape", None) for each in batch}) > 1:
            raise InputError(
                "This encoder's preprocessing gives images of several sizes. Set resize: full or "
                "pad; in a transform of your own, resize to one size."
            )
        return self._stager.stage(batch)

    def run(self, staged: Staged) -> NDArray[np.float32]:
        dtype = getattr(torch, self._settings.precision)
        mixed = nullcontext() if dtype is torch.float32 else torch.autocast(self.device.type, dtype)

        def forward(rows: Sequence[int]) -> NDArray[np.float32]:
            vectors = self._backbone.forward(staged.part(rows))
            return vectors.detach().float().cpu().numpy().copy()

        with staged.arrived(), torch.no_grad(), full_precision(), mixed:
            first, *others = self._batches.map(forward, range(staged.size))
        return np.concatenate([first, *others]) if others else first

    def embed(self, batch: Sequence[Pixels]) -> NDArray[np.float32]:
        return self.run(self.stage(batch))

    def try_channels_last(self, images: Sequence[Image.Image]) -> None:
        """Convolutions run faster in that layout, but a model's own code may not allow for it."""
        module, is_full = self._backbone.module, self._settings.precision == "float32"
        convolutions = sum(isinstance(part, torch.nn.Conv2d) for part in module.modules())
        # One is a transformer's patch embedding. GPUs gain only below float32.
        if convolutions < 2 or self.device.type != ("cpu" if is_full else "cuda"):
            return
        batch = [self.preprocess(image) for image in images]
        before = self.embed(batch)
        with suppress(RuntimeError):
            self._lay_out(torch.channels_last)
            if not differ(before, self.embed(batch), 1e-4 if is_full else 0.1):
                return
        self._lay_out(torch.contiguous_format)

    def _lay_out(self, layout: torch.memory_format) -> None:
        self._stager.layout = layout
        for part in self._backbone.module.modules():
            if isinstance(part, torch.nn.Conv2d):
                part.weight.data = part.weight.data.to(memory_format=layout)

    def check(self, name: str, images: Sequence[Image.Image]) -> None:
        def inputs() -> list[Pixels]:
            return [self.preprocess(image) for image in images]

        sanity_check(name, self.embed, inputs, self._settings.precision)


def load_encoder(source: EncoderSource, device: str | torch.device = "auto") -> Encoder:
    chosen = choose_device(device) if isinstance(device, str) else device
    library = import_module(f"candor_registry.encoders.backends.{source.library}_models")
    hint = _HINTS.get(
        source.library, "check that the checkpoint is complete and matches its config and settings"
    )
    with translate_errors(f"{source.library} cannot load {source.name}", hint):
        backbone = library.load(source)
        if not source.needs_hub and source.restore is None:
            # The weights may still be mapped from a file that someone can overwrite.
            for tensor in chain(backbone.module.parameters(), backbone.module.buffers()):
                tensor.data = tensor.data.clone()
        encoder = Encoder(backbone, source.settings, chosen)
        encoder.check(source.name, _probe_images())
        encoder.try_channels_last(_probe_images())
    return encoder
