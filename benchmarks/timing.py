"""What the benchmarks share: fair timing, and one line for each target."""

import statistics
import time
from collections.abc import Callable
from typing import Literal


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*works: Callable[[], object], rounds: int) -> list[float]:
    """Seconds for each. They take turns, so that all meet the same load."""
    timings = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*timings, strict=True)]


def holds(
    what: str, figures: str, value: float, bound: Literal["at most", "at least"], target: float
) -> bool:
    met = value <= target if bound == "at most" else value >= target
    verdict = "met" if met else "MISSED"
    print(f"{what}: {figures}. {value:.2f}, target {bound} {target}: {verdict}", flush=True)
    return met
