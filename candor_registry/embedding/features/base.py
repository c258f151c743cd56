"""What every layout of feature files offers: its ids, and the vectors under each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from candor_registry.errors import InputError, first_line

Array = NDArray[Any]


@dataclass(frozen=True)
class FeatureFile:
    """An opened file or folder. A bag is the vector, or the vectors, stored under one id."""

    ids: Sequence[object]
    """Each bag's id, as text or as a number. They may be patients', so never show or log them."""
    read: Callable[[Sequence[int]], Iterator[Array]]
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
