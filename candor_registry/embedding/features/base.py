"""What every layout of feature files offers: its ids, and the vectors under each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from candor_registry.errors import InputError, first_line

Array = NDArray[Any]


class Bag(Protocol):
    """The vector, or the vectors, stored under one id: an array, or a matrix still on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class FeatureFile:
    """An opened file or folder of bags."""

    ids: Sequence[object]
    """Each bag's id, as text or as a number. They may be patients', so never show or log them."""
    read: Callable[[Sequence[int]], Iterator[Bag]]
    """Yields the bags at these ascending positions, one at a time."""
    ids_are_paths: bool = False
    """Whether the ids are the paths of files, without the suffix of their format."""
    id_name: str | None = None
    """What the file calls its ids."""
    test_sets: Sequence[object] | None = None
    """The test set of each bag, if the file says."""


class BadBagError(Exception):
    """A bag cannot be used. The message follows "its features", and holds no id and no path."""


@contextmanager
def reading(file: object, layout: str) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into an error that names the file."""
    try:
        yield
    except (InputError, BadBagError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{file} cannot be read as {layout} ({cause}). Write it again.") from error
