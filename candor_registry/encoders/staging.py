"""Batches on their way to the device. CUDA copies one while it computes the one before."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch.utils.data import default_collate

from candor_registry._utils.devices import is_out_of_memory, to_device
from candor_registry.encoders.base import Pixels


def batch_size(device: torch.device) -> int:
    """On a CPU, larger batches fall out of the processor's cache."""
    return {"cuda": 128, "mps": 32}.get(device.type, 4)


def _each(change: Callable[[torch.Tensor], torch.Tensor], pixels: Pixels) -> Pixels:
    if isinstance(pixels, dict):
        return {name: change(tensor) for name, tensor in pixels.items()}
    return change(pixels)


@dataclass(frozen=True)
class Staged:
    pixels: Pixels
    size: int
    device: torch.device
    copied: torch.cuda.Event | None = None

    def part(self, rows: Sequence[int]) -> Pixels:
        """``rows`` are consecutive. A copy, since a model that is run again may have changed it."""
        part = slice(rows[0], rows[-1] + 1)
        return _each(lambda tensor: tensor[part].to(self.device, copy=True), self.pixels)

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
        def lay_out(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.contiguous(memory_format=self.layout) if tensor.ndim == 4 else tensor

        on_host = Staged(_each(lay_out, default_collate(list(batch))), len(batch), self._device)
        try:
            return self._upload(on_host)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return on_host  # it goes part by part

    def _upload(self, staged: Staged) -> Staged:
        upload = partial(to_device, device=self._device)
        if self._copying is None:
            return replace(staged, pixels=_each(upload, staged.pixels))
        with torch.cuda.device(self._device), torch.cuda.stream(self._copying):
            pixels = _each(upload, staged.pixels)
            return replace(staged, pixels=pixels, copied=self._copying.record_event())
