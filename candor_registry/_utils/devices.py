"""Choose the devices, move tensors to them, and work within their memory at full precision."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import Any, TypeVar

import torch

from candor_registry.errors import CandorError, InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

# torch's switches are global. With a stack, the last thread out restores what the first one found.
_saved_precisions: list[list[str]] = []
_precision_lock = Lock()


def choose_device(name: str) -> torch.device:
    """Return the device of that name. ``auto`` takes CUDA, then MPS, then the CPU."""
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
    """Return every GPU that CUDA_VISIBLE_DEVICES leaves, or else the one chosen device."""
    device = choose_device(name)
    if device.type != "cuda":
        return [device]
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to the device: to CUDA from pinned memory, so that the caller need not wait."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a device ran out of memory. Only CUDA has an exception class for that."""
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
        """Yield ``work(batch)`` for consecutive batches, retrying smaller if memory runs out."""
        done = 0
        while done < len(items):
            batch = items[done : done + self.size]
            try:
                result = work(batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise CandorError(
                        f"{self._what} runs out of memory even for one image. Free the device, "
                        "lower `image_size`, or use --device cpu."
                    ) from error
            else:
                done += len(batch)
                yield result
                continue
            self.size = len(batch) // 2
            logger.info("%s ran out of memory. Going on in batches of %s.", self._what, self.size)
            torch.cuda.empty_cache()  # only after `except` are the failed attempt's tensors gone


def _precision_switches() -> list[tuple[Callable[[], Any], Callable[[Any], None], Any]]:
    """Return how to read and set each of torch's switches, and its value for true float32."""

    def attribute(holder: Any, name: str, value: Any) -> tuple[Any, Any, Any]:
        return partial(getattr, holder, name), partial(setattr, holder, name), value

    every: Any = torch.backends
    if not hasattr(every.cudnn, "conv"):  # before torch 2.9
        matmul = torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"
        return [matmul, attribute(every.cudnn, "allow_tf32", False)]
    backends = (every.cuda.matmul, every.cudnn.conv, every.mkldnn.matmul, every.mkldnn.conv)
    return [attribute(backend, "fp32_precision", "ieee") for backend in backends]


@contextmanager
def full_precision() -> Iterator[None]:
    """Compute in true float32. CUDA convolutions default to TF32, with 10 bits of mantissa."""
    switches = _precision_switches()
    with _precision_lock:
        _saved_precisions.append([read() for read, _, _ in switches])
        for _, write, exact in switches:
            write(exact)
    try:
        yield
    finally:
        with _precision_lock:
            for (_, write, _), saved in zip(switches, _saved_precisions.pop(), strict=True):
                write(saved)
