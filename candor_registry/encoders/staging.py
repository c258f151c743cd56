"""Batches on their way to the device. CUDA copies one while it computes the one before."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch.utils.data import default_collate

from candor_registry.encoders.backbone import Pixels
from candor_registry.encoders.device import uploaded


def batch_size(device: torch.device) -> int:
    """On a CPU, larger batches fall out of the processor's cache."""
    return {"cuda": 128, "mps": 32}.get(device.type, 8)


def _each(change: Callable[[torch.Tensor], torch.Tensor], pixels: Pixels) -> Pixels:
    if isinstance(pixels, dict):
        return {name: change(tensor) for name, tensor in pixels.items()}
    return change(pixels)


@dataclass(frozen=True)
class Staged:
    pixels: Pixels
    size: int
    device: torch.device
    copied: torch.cuda.Event | None

    def part(self, rows: Sequence[int]) -> Pixels:
        """``rows`` are consecutive. A copy, since a model that is run again may have changed it."""
        return _each(lambda tensor: tensor[rows[0] : rows[-1] + 1].clone(), self.pixels)

    @contextmanager
    def arrived(self) -> Iterator[None]:
        if self.copied is None:
            yield
            return
        with torch.cuda.device(self.device):
            computing = torch.cuda.current_stream()
            computing.wait_event(self.copied)
            try:
                yield
            finally:
                computing.synchronize()  # so that the copying stream may use this memory again


class Stager:
    def __init__(self, device: torch.device) -> None:
        self.layout = torch.contiguous_format
        self._device = device
        self._copying = torch.cuda.Stream(device) if device.type == "cuda" else None

    def stage(self, batch: Sequence[Pixels]) -> Staged:
        def upload(tensor: torch.Tensor) -> torch.Tensor:
            laid_out = tensor.contiguous(memory_format=self.layout) if tensor.ndim == 4 else tensor
            return uploaded(laid_out, self._device)

        pixels = default_collate(list(batch))
        if self._copying is None:
            return Staged(_each(upload, pixels), len(batch), self._device, None)
        with torch.cuda.device(self._device), torch.cuda.stream(self._copying):
            pixels = _each(upload, pixels)
            return Staged(pixels, len(batch), self._device, self._copying.record_event())
