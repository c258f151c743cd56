"""Feature files are matched, read, identified and pooled nearly as fast as h5py reads them.

    python -m benchmarks.features [SLIDES]

Most slides are hard links to a few files, so that 2,000 of them take 400 MB and not 16 GB. They
are then read from the system's cache, which is the hardest case: a disk would hide our own work.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from benchmarks.timing import holds, medians
from candor_registry.config import Config
from candor_registry.embedding.features.pooling import read_features
from candor_registry.workflows.loading import load_data

TILES, DIMENSIONS, DISTINCT_FILES = 2000, 1024, 50


def write_slides(folder: Path, count: int) -> None:
    rng, files = np.random.default_rng(0), [folder / f"slide.{n}.h5" for n in range(count)]
    for number, file in enumerate(files):
        if number >= DISTINCT_FILES:
            file.hardlink_to(files[number % DISTINCT_FILES])
            continue
        with h5py.File(file, "w") as opened:
            opened["features"] = rng.standard_normal((TILES, DIMENSIONS), np.float32)
    labels = {"slide": [file.stem for file in files], "Tumour": np.arange(count) % 2}
    pd.DataFrame(labels).sample(frac=1, random_state=0).to_csv(folder / "labels.csv", index=False)


def measure(folder: Path) -> tuple[list[float], float]:
    """Return the seconds for h5py, for the mean and for the maximum, and the peak memory in GB."""
    data = {"labels": folder / "labels.csv", "patient": "slide"}
    dataset = load_data(Config.parse({"data": data, "findings": ["Tumour"]}), needs_images=False)

    def read_alone() -> None:
        for file in folder.glob("*.h5"):
            with h5py.File(file, "r") as opened:
                opened["features"][()]

    times = medians(
        read_alone,
        lambda: read_features(folder, "slide", dataset, "mean"),
        lambda: read_features(folder, "slide", dataset, "max"),
        rounds=3,
    )
    unit = 1 if sys.platform == "darwin" else 1024
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> int:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    with tempfile.TemporaryDirectory() as scratch:
        write_slides(Path(scratch), count)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            (plain, *pooled), peak = fresh.submit(measure, Path(scratch)).result()
    what = f"{count:,} slides of {TILES:,} x {DIMENSIONS:,}"
    met = [
        holds(f"{what}, {how}", f"{own:.1f} s, h5py {plain:.1f} s", own / plain, "at most", 1.5)
        for how, own in zip(("mean", "max"), pooled, strict=True)
    ]
    met.append(holds(what, "peak memory in GB", peak, "at most", 2))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
