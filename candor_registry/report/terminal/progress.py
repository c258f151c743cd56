"""A progress bar on a terminal, and plain lines in a log."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from candor_registry._utils.progress import Advance, ProgressTracker
from candor_registry.report.terminal.console import say

_SECONDS_PER_LINE = 15


def tracker(console: Console) -> ProgressTracker:
    """Return a tracker that draws a bar on a terminal, and prints a line now and then in a log."""

    @contextmanager
    def bar(description: str, total: int) -> Iterator[Advance]:
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[rate]:.1f} a second"),
            TimeRemainingColumn(elapsed_when_finished=True),
        )
        with Progress(*columns, console=console, redirect_stdout=False) as progress:
            task = progress.add_task(description, total=total, rate=0.0)
            pace = _Pace()
            yield lambda done: progress.update(task, advance=done, rate=pace.add(done))

    @contextmanager
    def lines(description: str, total: int) -> Iterator[Advance]:
        pace, due = _Pace(), _SECONDS_PER_LINE

        def advance(done: int) -> None:
            nonlocal due
            rate = pace.add(done)
            if pace.done == total or pace.elapsed >= due:
                due = int(pace.elapsed) + _SECONDS_PER_LINE
                left = timedelta(seconds=round((total - pace.done) / rate))
                ending = f", {left} left" if pace.done < total else ""
                say(console, f"{description}: {pace.done:,}/{total:,}, {rate:.1f} a second{ending}")

        yield advance

    return bar if console.is_interactive and not os.environ.get("CI") else lines


class _Pace:
    def __init__(self) -> None:
        self.done = 0
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return max(time.monotonic() - self._started, 1e-6)

    def add(self, done: int) -> float:
        """Count more finished images, and return the rate so far in images a second."""
        self.done += done
        return self.done / self.elapsed
