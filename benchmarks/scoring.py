"""Scoring against the bare product of all pairs, and against drawing banks with faiss.

Usage: python -m benchmarks.scoring [ROWS ...]
"""

import sys
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.timing import holds, medians, seconds
from candor_registry import candor_scores
from candor_registry.metric.backends.torch_pass import torch_pass
from candor_registry.metric.discordance import discordances

ROWS = (20_000, 200_000)
WIDTH = 384
PREVALENCES = np.geomspace(0.003, 0.15, 14)
DRAWS = 20
_LARGE = 50_000


def study(rows: int, signal: float = 1.5) -> tuple[NDArray[Any], dict[str, Any], NDArray[Any]]:
    """Embeddings, findings and patients. A patient's visits are alike, and findings show weakly."""
    rng = np.random.default_rng(0)
    patients = rng.integers(0, rows // 4, rows)
    labels = rng.random((rows, len(PREVALENCES))) < PREVALENCES
    factors = rng.standard_normal((rows, 48), "f") + rng.standard_normal((rows, 48), "f")[patients]
    factors[:, : len(PREVALENCES)] += signal * labels
    embeddings = factors @ rng.standard_normal((48, WIDTH), "f")
    embeddings += 3 * rng.standard_normal((rows, WIDTH), "f") + 8
    return embeddings, {f"finding {n}": column for n, column in enumerate(labels.T)}, patients


def bare_product(embeddings: NDArray[Any], height: int, rows: int | None = None) -> None:
    block = np.empty((height, len(embeddings)), np.float32)
    for first in range(0, rows or len(embeddings), height):
        queries = embeddings[first : first + height]
        np.matmul(queries, embeddings.T, out=block[: len(queries)])


def best_height(embeddings: NDArray[Any]) -> int:
    heights = (256, 512, 1024, 2048)
    trials = (partial(bare_product, embeddings, height, 4096) for height in heights)
    return heights[int(np.argmin(medians(*trials, rounds=3)))]


def drawn_banks(embeddings: NDArray[Any], findings: dict[str, Any]) -> None:
    """The plain way, and without the patient rule: two searches for each draw."""
    import faiss

    rng = np.random.default_rng(0)
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    for labels in findings.values():
        positives, negatives = unit[labels], unit[~labels]
        for _ in range(DRAWS):
            for bank in (positives, rng.choice(negatives, len(positives), replace=False)):
                index = faiss.IndexFlatIP(WIDTH)
                index.add(bank)
                index.search(unit, 2)  # the first may be the query itself


def measure(rows: int) -> list[bool]:
    embeddings, findings, patients = study(rows)
    score = partial(candor_scores, embeddings, findings, patients=patients)
    product = partial(bare_product, embeddings, best_height(embeddings))
    if rows < _LARGE:
        bare, ours = medians(product, score, rounds=7)
        drawn = seconds(partial(drawn_banks, embeddings, findings))
        second = "Speed-up over faiss", f"{drawn:.1f} s", drawn / ours, "at least", 20
    else:
        bare = seconds(product)
        tracemalloc.start()  # it sees the arrays of numpy and of numba
        ours = seconds(score)
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        second = "GB beyond the embeddings", "traced peak", peak, "at most", 1.5
    figures = f"{ours:.2f} s, bare product {bare:.2f} s"
    return [holds(f"Scoring {rows:,} rows", figures, ours / bare, "at most", 1.3), holds(*second)]


def measure_torch(signal: float, name: str, target: float) -> bool:
    """Time the GPU's pass on the CPU, where the bare product is a baseline for it too."""
    embeddings, findings, patients = study(ROWS[0], signal)
    labels, on_cpu = np.array(list(findings.values()), float), torch_pass([torch.device("cpu")])
    score = partial(discordances, embeddings, labels, patients, np.zeros_like(patients), on_cpu)
    product = partial(bare_product, embeddings, best_height(embeddings))
    bare, ours = medians(product, score, rounds=3)
    figures = f"{ours:.2f} s, bare product {bare:.2f} s"
    return holds(f"The torch pass, {name}", figures, ours / bare, "at most", target)


def main(sizes: list[int]) -> int:
    embeddings, findings, _ = study(5_000)
    first = seconds(partial(candor_scores, embeddings, findings))
    print(f"The first call, which loads or compiles the kernel: {first:.1f} s")
    met = [each for rows in sizes for each in measure(rows)]
    met += [measure_torch(1.5, "weak findings", 4), measure_torch(8, "well-separated findings", 8)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main([int(rows) for rows in sys.argv[1:]] or list(ROWS)))
