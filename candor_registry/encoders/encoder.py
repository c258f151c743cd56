"""A loaded encoder: images in, one float32 vector each out."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps

from candor_registry.encoders.backbone import Backbone
from candor_registry.encoders.device import choose_device, full_precision
from candor_registry.encoders.settings import Resize
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError, InputError


def _probe_image() -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8))


class Encoder:
    def __init__(self, backbone: Backbone, resize: Resize, device: torch.device) -> None:
        self.device = device
        self._backbone = backbone
        self._resize = resize
        height, width = backbone.transform(_probe_image()).shape[-2:]
        self._size = (width, height)
        backbone.module.eval().requires_grad_(False).to(device)

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        """Safe to call from several threads."""
        if self._resize == "native":
            return self._backbone.transform(image)
        if self._resize == "full":
            fitted = image.resize(self._size, Image.Resampling.BICUBIC)
        else:
            fitted = ImageOps.pad(image, self._size, Image.Resampling.BICUBIC, color=0)
        return self._backbone.normalise(fitted)

    def embed(self, batch: Sequence[torch.Tensor]) -> NDArray[np.float32]:
        with torch.inference_mode(), full_precision():
            vectors = self._backbone.forward(torch.stack(list(batch)).to(self.device))
        return vectors.float().cpu().numpy().copy()


def load_encoder(source: EncoderSource, device: str = "auto") -> Encoder:
    chosen = choose_device(device)
    library = import_module(f"candor_registry.encoders.{source.library}_models")
    try:
        encoder = Encoder(library.load(source), source.settings.resize, chosen)
        probe = [encoder.preprocess(_probe_image())]
        first, second = encoder.embed(probe), encoder.embed(probe)
    except (CandorError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:400]
        raise InputError(
            f"{source.library} cannot load {source.name}: {detail} "
            "(check that the checkpoint is complete and matches its config)"
        ) from error
    if first.ndim != 2:
        raise InputError(f"{source.name} gives a grid, not one vector. Set pooling: mean.")
    if not np.isfinite(first).all():
        raise InputError(f"{source.name} gives values that are not finite. Check its weights.")
    if not np.allclose(first, second, rtol=1e-4, atol=1e-5):
        raise InputError(f"{source.name} gives two answers for one image, so it cannot be scored.")
    return encoder
