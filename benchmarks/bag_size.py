"""How often pooled noise passes when positives lie in larger bags, and `bag_size` says so.

Usage: python -m benchmarks.bag_size [DRAWS]
"""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

from candor_registry.metric.bag_size import size_could_explain
from candor_registry.metric.discordance import discordances
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.score import aggregate_score

COHORTS = ((15, 100), (50, 50), (150, 150))  # positive and negative cases
RATIOS = (1, 1.2, 1.5, 2, 6)  # of the positives' median size to the negatives'
DIMENSIONS = (3, 8, 128)
RNG = np.random.default_rng(0)


def pooled_noise(sizes: Integers, dimensions: int, how: str) -> Floats:
    """Draw the mean or the maximum of normal vectors, directly from its distribution."""
    uniform, counts = RNG.random((len(sizes), dimensions)), sizes[:, None]
    pooled = ndtri(uniform) / np.sqrt(counts) if how == "mean" else ndtri(uniform ** (1 / counts))
    vectors: Floats = 1 + pooled * RNG.uniform(0.2, 2, dimensions)
    return vectors


def judge(vectors: Floats, sizes: Integers, labels: Floats) -> tuple[bool, bool]:
    """Return whether the vectors pass, and whether they do so with the caveat."""
    groups = np.arange(len(labels)), np.zeros(len(labels), np.intp)
    score = aggregate_score(discordances(vectors, labels[None], *groups)[0], labels, *groups, 0.95)
    passes = score.upper < 0.5
    return passes, passes and size_could_explain(score, sizes, labels, *groups) is not None


def trials(draws: int) -> Iterator[tuple[float, str, bool, bool]]:
    for ratio, cohort, draw in product(RATIOS, COHORTS, range(draws)):
        labels = np.repeat([1.0, 0.0], cohort)
        sizes = np.ceil(RNG.lognormal(4, 0.6, len(labels)) * ratio**labels).astype(np.intp)
        for how in ("mean", "max"):
            noise = pooled_noise(sizes, DIMENSIONS[draw % len(DIMENSIONS)], how)
            yield ratio, f"noise, {how}", *judge(noise, sizes, labels)
        for name, distance in (("weak", 1.5), ("strong", 4)):
            seen = RNG.normal(10, 1, (len(labels), 8)) + distance * labels[:, None] * np.eye(8)[0]
            yield ratio, name, *judge(seen, sizes, labels)


def main(draws: int = 90) -> None:
    table = pd.DataFrame(trials(draws), columns=["ratio", "encoder", "passes", "with caveat"])
    table["without"] = table["passes"] & ~table["with caveat"]
    print((100 * table.groupby(["encoder", "ratio"]).mean()).round(1).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
