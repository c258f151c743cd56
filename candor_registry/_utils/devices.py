"""Choose the devices, move tensors to them, and work within their memory at full precision."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any, TypeVar

import torch

from candor_registry.errors import CandorError, InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")


def choose_device(name: str) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(device for device, present in available.items() if present)
    if not available.get(name):
        raise InputError(f"torch finds no {name} device on this machine. Use --device auto or cpu.")
    # By its number, since each thread has a current GPU of its own.
    return torch.device(name, torch.cuda.current_device()) if name == "cuda" else torch.device(name)


def visible_devices(name: str) -> list[torch.device]:
    """Every GPU that CUDA_VISIBLE_DEVICES leaves, or else the one device."""
    device = choose_device(name)
    if device.type != "cuda":
        return [device]
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From pinned memory, CUDA copies without holding up the caller."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception of its own."""
    signs = ("out of memory", "can't allocate memory", "_alloc_failed")
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    )


class AdaptiveBatchSize:
    """A batch size that halves whenever memory runs out, and stays there."""

    def __init__(self, size: int, what: str) -> None:
        self.size = size
        self._what = what

    def map(self, work: Callable[[Sequence[T]], R], items: Sequence[T]) -> Iterator[R]:
        done = 0
        while done < len(items):
            batch = items[done : done + self.size]
            if (result := self._attempt(work, batch)) is not None:
                done += len(batch)
                yield result
            elif torch.cuda.is_initialized():
                torch.cuda.empty_cache()  # only now are the failed attempt's tensors gone

    def _attempt(self, work: Callable[[Sequence[T]], R], batch: Sequence[T]) -> R | None:
        try:
            return work(batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise CandorError(
                    f"{self._what} runs out of memory even for one image. Free the device, "
                    "lower `image_size`, or use --device cpu."
                ) from error
        self.size = len(batch) // 2
        logger.info("%s ran out of memory. Going on in batches of %s.", self._what, self.size)
        return None


class _FullPrecision:
    """torch's switches are global, so the first thread in sets them, and the last restores them."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._before: list[tuple[Any, str]] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                all_: Any = torch.backends
                backends = (all_.cuda.matmul, all_.cudnn.conv, all_.mkldnn.matmul, all_.mkldnn.conv)
                self._before = [(backend, backend.fp32_precision) for backend in backends]
                for backend in backends:
                    backend.fp32_precision = "ieee"
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    for backend, precision in self._before:
                        backend.fp32_precision = precision


full_precision = _FullPrecision()
"""CUDA convolutions use TF32 by default, which keeps 10 bits of mantissa."""
