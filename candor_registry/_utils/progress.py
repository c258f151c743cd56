"""How long steps report their progress without knowing where it is shown."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
ProgressTracker = Callable[[str, int], AbstractContextManager[Advance]]
"""Opens a progress display, given a step's description and its number of items."""


@contextmanager
def no_progress(description: str, total: int) -> Iterator[Advance]:
    yield lambda done: None
