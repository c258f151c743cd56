"""The analyses that need no new embedding, against scoring the same embeddings.

Usage: python -m benchmarks.diagnosing [--rows 100000] [--sites 1]

The target holds for the default size: the eleven heads take as long on far fewer rows, so a small
run gives a larger ratio. Needs Linux.
"""

import argparse
import resource
import sys
import time

import numpy as np

from candor_registry import candor_scores
from candor_registry.diagnostics.base import ScoredFinding
from candor_registry.diagnostics.suite import analyse
from candor_registry.metric.discordance import discordances

WIDTH = 384
PREVALENCES = np.geomspace(0.002, 0.2, 14)  # about those of ChestX-ray14
IMAGES_PER_PATIENT = 4
MAX_RATIO = 10
MAX_GB = 4


def make_data(rows: int, sites: int) -> tuple[np.ndarray, ...]:
    """Correlated features with a falling spectrum, as real ones have, and weak findings."""
    rng = np.random.default_rng(0)
    patients = np.arange(rows) // IMAGES_PER_PATIENT
    labels = (rng.random((len(PREVALENCES), rows)) < PREVALENCES[:, None]).astype(np.float64)
    latent = rng.standard_normal((patients[-1] + 1, WIDTH), "f")[patients]
    latent += rng.standard_normal((rows, WIDTH), "f")
    latent += labels.T.astype("f") @ rng.standard_normal((len(labels), WIDTH), "f") / 12
    rotation = np.linalg.qr(rng.standard_normal((WIDTH, WIDTH)))[0]
    mixing = rotation / np.arange(1, WIDTH + 1)[:, None] ** 0.7
    return latent @ mixing.astype("f") + 0.2, labels, patients, patients % sites


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--sites", type=int, default=1)
    arguments = parser.parse_args()
    vectors, labels, patients, sites = make_data(arguments.rows, arguments.sites)
    # `diagnose` has these from scoring. This also warms up whatever scoring loads or compiles.
    per_image = discordances(vectors, labels, patients, sites)
    findings = {
        f"finding {index}": ScoredFinding(labels[index], per_image[index], patients, sites)
        for index in range(len(labels))
    }

    start = time.perf_counter()
    candor_scores(vectors, dict(enumerate(labels)), patients=patients, sites=sites)
    scoring = time.perf_counter() - start
    start = time.perf_counter()
    diagnoses, _ = analyse(vectors, findings, patients_known=True)
    analysing = time.perf_counter() - start

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    aurocs = [each.probe_auroc.value for each in diagnoses.values()]
    print(f"{arguments.rows:,} x {WIDTH}, {len(labels)} findings, sites: {arguments.sites}")
    print(f"Scoring: {scoring:.1f} s. Analyses: {analysing:.1f} s.")
    print(f"Linear heads' AUROC: {np.nanmin(aurocs):.2f} to {np.nanmax(aurocs):.2f}")
    print(f"Ratio: {analysing / scoring:.1f} (under {MAX_RATIO})")
    print(f"Peak memory: {peak:.2f} GB (under {MAX_GB})")
    return int(analysing / scoring >= MAX_RATIO or peak >= MAX_GB)


if __name__ == "__main__":
    sys.exit(main())
