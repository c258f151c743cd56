"""Copy batches to the device. CUDA copies one while it computes the one before."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch.utils.data import default_collate

from candor_registry._utils.devices import is_out_of_memory, to_device
from candor_registry.encoders.byte_pixels import BytePixels, look_up
from candor_registry.encoders.preprocessing import Pixels


def _map_tensors(change: Callable[[torch.Tensor], torch.Tensor], pixels: Pixels) -> Pixels:
    if isinstance(pixels, dict):
        return {name: change(tensor) for name, tensor in pixels.items()}
    return change(pixels)


@dataclass(frozen=True)
class StagedBatch:
    """A collated batch that is on the device or on its way, or on the host if it did not fit."""

    pixels: Pixels
    size: int
    device: torch.device
    finish: Callable[[torch.Tensor], torch.Tensor]
    """Makes the model's input of rows on the device, as a copy: a model may change its input."""
    copied: torch.cuda.Event | None = None

    def part(self, rows: Sequence[int]) -> Pixels:
        """Return consecutive rows on the device, ready for the model."""
        part = slice(rows[0], rows[-1] + 1)
        return _map_tensors(lambda tensor: self.finish(tensor[part].to(self.device)), self.pixels)

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Make the work in this block wait until the batch has been copied."""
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
    """Collates batches and copies them to one device, on CUDA in a stream of its own."""

    def __init__(self, device: torch.device, table: torch.Tensor | None) -> None:
        self.layout = torch.contiguous_format
        self._table = None if table is None else table.to(device)
        self._device = device
        self._copy_stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def stage(self, batch: Sequence[Pixels]) -> StagedBatch:
        """Collate finished pixels, or bytes that the device is to normalise, and start the copy."""
        if self._table is not None and isinstance(batch[0], np.ndarray):
            normalise = partial(self._normalised, self._table)
            on_host = StagedBatch(self._collate_bytes(batch), len(batch), self._device, normalise)
        else:
            on_host = StagedBatch(default_collate([*batch]), len(batch), self._device, self._copied)
        try:
            return self._upload(on_host)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return on_host  # `part` then copies it a few rows at a time

    def _collate_bytes(self, batch: Sequence[BytePixels]) -> torch.Tensor:
        shape = len(batch), max(map(len, batch)), *batch[0].shape[1:]
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        for row, image in zip(pixels.numpy(), batch, strict=True):
            row[:] = image  # among colour images, a grey one fills all three channels
        return pixels

    def _normalised(self, table: torch.Tensor, pixels: torch.Tensor) -> torch.Tensor:
        return look_up(table, pixels).contiguous(memory_format=self.layout)

    def _copied(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone(memory_format=self.layout) if tensor.ndim == 4 else tensor.clone()

    def _upload(self, staged: StagedBatch) -> StagedBatch:
        upload = partial(to_device, device=self._device)
        if self._copy_stream is None:
            return replace(staged, pixels=_map_tensors(upload, staged.pixels))
        with torch.cuda.device(self._device), torch.cuda.stream(self._copy_stream):
            pixels = _map_tensors(upload, staged.pixels)
            return replace(staged, pixels=pixels, copied=self._copy_stream.record_event())
