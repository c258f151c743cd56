"""A loaded encoder: images in, one float32 vector each out."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib import import_module

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch.utils.data import default_collate

from candor_registry.encoders.backbone import Backbone, Pixels
from candor_registry.encoders.device import choose_device, full_precision
from candor_registry.encoders.probe import explaining, probe
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource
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
        with suppress(NotImplementedError):  # an exported program keeps its mode
            backbone.module.eval()
        backbone.module.to(device)
        self._size = backbone.size
        if settings.resize != "native" and self._size is None:
            height, width = backbone.transform(self._in_mode(_probe_images()[0])).shape[-2:]
            self._size = (width, height)

    def _in_mode(self, image: Image.Image) -> Image.Image:
        return image.convert("L") if self._backbone.greyscale else image

    def preprocess(self, image: Image.Image) -> Pixels:
        """Safe to call from several threads."""
        image = self._in_mode(image)
        if self._settings.resize == "native":
            return self._backbone.transform(image)
        assert self._size is not None
        if self._settings.resize == "full":
            fitted = image.resize(self._size, Image.Resampling.BICUBIC)
        else:
            fitted = ImageOps.pad(image, self._size, Image.Resampling.BICUBIC, color=0)
        return self._backbone.normalise(fitted)

    def embed(self, batch: Sequence[Pixels]) -> NDArray[np.float32]:
        if len({getattr(each, "shape", None) for each in batch}) > 1:
            raise InputError(
                "This encoder's preprocessing gives images of several sizes. Set resize: full or "
                "pad; in a transform of your own, resize to one size."
            )
        pixels = default_collate(list(batch))
        if isinstance(pixels, dict):
            pixels = {name: tensor.to(self.device) for name, tensor in pixels.items()}
        else:
            pixels = pixels.to(self.device)
        dtype = getattr(torch, self._settings.precision)
        mixed = nullcontext() if dtype is torch.float32 else torch.autocast(self.device.type, dtype)
        with torch.no_grad(), full_precision(), mixed:
            vectors = self._backbone.forward(pixels)
        return vectors.detach().float().cpu().numpy().copy()

    def check(self, name: str, images: Sequence[Image.Image]) -> None:
        def inputs() -> list[Pixels]:
            return [self.preprocess(image) for image in images]

        probe(name, self.embed, inputs, self._settings.precision)


def load_encoder(source: EncoderSource, device: str = "auto") -> Encoder:
    chosen = choose_device(device)
    library = import_module(f"candor_registry.encoders.{source.library}_models")
    hint = _HINTS.get(
        source.library, "check that the checkpoint is complete and matches its config and settings"
    )
    with explaining(f"{source.library} cannot load {source.name}", hint):
        encoder = Encoder(library.load(source), source.settings, chosen)
        encoder.check(source.name, _probe_images())
    return encoder
