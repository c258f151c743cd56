"""How reading and checking a label table, and the search for near copies, grow with the rows.

Usage: python -m benchmarks.reading

Each size runs in a process of its own. Times are CPU seconds, without the imports. Needs Linux.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from candor_registry import Config
from candor_registry._utils.environment import switch_off_telemetry
from candor_registry.data.dataset import load_dataset
from candor_registry.data.images.near_copies import near_copies

FINDINGS = [f"finding {number}" for number in range(14)]
MAX_RATIO = 12
MAX_GB = 2


def write_table(file: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    table = {
        "path": [f"images/{row // 4:08}_{row % 4:03}.png" for row in range(rows)],
        "patient_id": np.arange(rows) // 4,
        "view": rng.choice(["AP", "PA"], rows),
        **{name: rng.choice(["1.0", "0.0", "-1.0", ""], rows) for name in FINDINGS},
    }
    pd.DataFrame(table).to_csv(file, index=False)


def read(file: Path, warm_up: Path) -> tuple[float, float]:
    """Seconds, and the process's peak memory in GB."""
    switch_off_telemetry()
    for labels in (warm_up, file):
        data = {"labels": labels, "patient": "patient_id", "site": "view", "blank": "negative"}
        config = Config.parse({"data": data, "findings": FINDINGS})
        start = time.process_time()
        load_dataset(config.data, config.findings, needs_images=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.process_time() - start, peak


def search(rows: int) -> tuple[float, int]:
    """Seconds, and how many of 100 planted copies are found."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((rows, 32), "f") @ rng.standard_normal((32, 768), "f")
    vectors[:100] = vectors[-100:] + rng.standard_normal((100, 768), "f")
    start = time.process_time()
    pairs = near_copies(vectors, np.arange(rows))
    return time.process_time() - start, int((pairs[:, 1] - pairs[:, 0] == rows - 100).sum())


def apart(work: Callable[..., object], *arguments: object) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> int:
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        file, warm_up = Path(folder, "labels.csv"), Path(folder, "few.csv")
        write_table(warm_up, 100)
        for rows in (100_000, 1_000_000):
            apart(write_table, file, rows)
            taken, peak = apart(read, file, warm_up)
            seconds.append(taken)
            print(f"Reading {rows:,} rows: {taken:.1f} s, {peak:.2f} GB")
    ratio = seconds[1] / seconds[0]
    print(f"Ten times the rows take {ratio:.1f} times as long (at most {MAX_RATIO}).")
    for rows in (10_000, 100_000):
        taken, found = apart(search, rows)
        print(f"Near copies among {rows:,} images: {taken:.1f} s, {found} of 100 found")
    return int(ratio > MAX_RATIO or peak > MAX_GB)


if __name__ == "__main__":
    sys.exit(main())
