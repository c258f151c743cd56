"""Choose the device, and keep it at full float32 precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from candor_registry.errors import InputError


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
    return torch.device(name)


@contextmanager
def full_precision() -> Iterator[None]:
    """CUDA convolutions use TF32 by default, which keeps 10 bits of mantissa."""
    backends = (torch.backends.cuda.matmul, torch.backends.cudnn.conv)  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision
