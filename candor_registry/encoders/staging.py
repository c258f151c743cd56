"""Copy batches to the device. CUDA copies one while it computes the one before."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch.utils.data import default_collate

from candor_registry._utils.devices import is_out_of_memory, to_device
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
    copied: torch.cuda.Event | None = None

    def part(self, rows: Sequence[int]) -> Pixels:
        """Return consecutive rows on the device, as a copy: a model may change its input."""
        part = slice(rows[0], rows[-1] + 1)
        return _map_tensors(lambda tensor: tensor[part].to(self.device, copy=True), self.pixels)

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

    def __init__(self, device: torch.device) -> None:
        self.layout = torch.contiguous_format
        self._device = device
        self._copy_stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def stage(self, batch: Sequence[Pixels]) -> StagedBatch:
        def lay_out(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.contiguous(memory_format=self.layout) if tensor.ndim == 4 else tensor

        pixels = _map_tensors(lay_out, default_collate(list(batch)))
        on_host = StagedBatch(pixels, len(batch), self._device)
        try:
            return self._upload(on_host)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return on_host  # `part` then copies it a few rows at a time

    def _upload(self, staged: StagedBatch) -> StagedBatch:
        upload = partial(to_device, device=self._device)
        if self._copy_stream is None:
            return replace(staged, pixels=_map_tensors(upload, staged.pixels))
        with torch.cuda.device(self._device), torch.cuda.stream(self._copy_stream):
            pixels = _map_tensors(upload, staged.pixels)
            return replace(staged, pixels=pixels, copied=self._copy_stream.record_event())
