"""Try an encoder on a few images before trusting it with a data set."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from candor_registry.encoders.settings import Precision
from candor_registry.errors import CandorError, InputError

T = TypeVar("T")


@contextmanager
def translate_errors(problem: str, hint: str) -> Iterator[None]:
    """Turn whatever a model's library raises into an error that states the problem and a fix."""
    try:
        yield
    except (CandorError, MemoryError):
        raise
    except Exception as error:
        if type(error).__name__ == "OutOfMemoryError":  # torch's, which a pyfunc may not need
            raise CandorError(
                f"{problem}: the device is out of memory. Lower `precision` or `image_size`, "
                "or use --device cpu."
            ) from error
        detail = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(f"{problem}: {detail} ({hint})") from error


def not_finite_error(name: str, precision: Precision, where: str = "") -> InputError:
    fix = "Check its weights."
    if precision != "float32":
        fix = f"It may overflow in {precision}: remove `precision`."
    return InputError(f"{name} gives values that are not finite{where}. {fix}")


def sanity_check(
    name: str,
    embed: Callable[[Sequence[T]], NDArray[np.float32]],
    inputs: Callable[[], Sequence[T]],
    precision: Precision = "float32",
) -> NDArray[np.float32]:
    """Return the vectors, if each image gets a finite one, the same in every run and batch."""
    batch = inputs()
    first = embed(batch)
    if first.ndim > 2:
        raise InputError(f"{name} gives a grid, not one vector. Set pooling: mean or cls.")
    if first.ndim < 2 or len(first) != len(batch):
        raise InputError(
            f"{name} gives shape {first.shape} for {len(batch)} images, not one vector for each."
        )
    if not np.isfinite(first).all():
        raise not_finite_error(name, precision)
    if differ(first, embed(inputs()), 1e-4):  # preprocessed anew, so a random transform shows too
        raise InputError(
            f"{name} gives two answers for one image, so it cannot be scored. Switch off its "
            "dropout, masking and random augmentation."
        )
    # Another batch size can take another kernel, which rounds differently.
    if differ(first[-1:], embed(batch[-1:]), 5e-3 if precision == "float32" else 0.1):
        raise InputError(
            f"{name} gives an image another vector in another batch, so it cannot be scored. "
            "Save it in eval mode, and keep the order of the rows."
        )
    return first


def differ(first: NDArray[np.float32], second: NDArray[np.float32], tolerance: float) -> bool:
    """Return whether the arrays differ by more than ``tolerance`` times the largest value."""
    if first.shape != second.shape:
        return True
    return not np.abs(first - second).max() <= tolerance * np.abs(first).max()
