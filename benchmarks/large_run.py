"""A whole `evaluate` on a large file of vectors, against scoring the same arrays.

Usage: python -m benchmarks.large_run
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scoring import study
from benchmarks.timing import holds, medians
from candor_registry import candor_scores

ROWS, ROWS_PER_SITE = 300_000, 1000
ROUNDS = 3


def main() -> int:
    embeddings, every_finding, patients = study(ROWS)
    findings = {name: labels * 1 for name, labels in list(every_finding.items())[4::2]}
    sites = patients % (ROWS // ROWS_PER_SITE)
    score = partial(candor_scores, embeddings, findings, patients=patients, sites=sites)
    table = {
        "path": [f"images/{row:07}.png" for row in range(ROWS)],
        "patient": [f"P{patient:06}" for patient in patients],
        "site": [f"site {site}" for site in sites],
    }
    command = [sys.executable, "-m", "candor_registry", "evaluate", "vectors.npy"]
    command += ["--labels", "labels.csv", "--patient", "patient", "--site", "site"]
    command += ["--device", "cpu", *(f"--finding={name}" for name in findings)]
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "vectors.npy"), embeddings)
        pd.DataFrame(table | findings).to_csv(Path(folder, "labels.csv"), index=False)
        evaluate = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        score()  # loads the kernel
        ours, scoring = medians(evaluate, score, rounds=ROUNDS)
    figures = f"{ours:.1f} s, candor_scores {scoring:.1f} s"
    return int(not holds(f"evaluate on {ROWS:,} rows", figures, ours / scoring, "at most", 4))


if __name__ == "__main__":
    sys.exit(main())
