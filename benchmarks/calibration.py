"""How often an encoder that knows nothing about the labels passes the gate.

Usage: python benchmarks/calibration.py EMBEDDINGS.npy LABELS.csv PATIENT_COLUMN
"""

import sys
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry import candor_scores

DRAWS = 1000
POSITIVE_PATIENTS = (5, 10, 30)
DISTINCT_OUTPUTS = (None, 5, 2)


def useless_trials(
    embeddings: NDArray[Any], patients: NDArray[Any], positives: int, outputs: int | None
) -> tuple[float, float]:
    """The mean score and the share that pass, over labels drawn at random per patient."""
    rng = np.random.default_rng(positives)
    if outputs:
        # Each image snaps to the nearest of a few, so a patient's visits still resemble each other.
        few = embeddings[rng.choice(len(embeddings), outputs, replace=False)]
        embeddings = few[np.linalg.norm(embeddings[:, None] - few, axis=2).argmin(axis=1)]
    draws = {
        draw: np.isin(patients, rng.choice(np.unique(patients), positives, replace=False))
        for draw in range(DRAWS)
    }
    scores = candor_scores(embeddings, draws, patients=patients).values()
    return (
        float(np.mean([score.score for score in scores])),
        float(np.mean([score.upper < 0.5 for score in scores])),
    )


def main(embeddings_file: str, labels_file: str, patient_column: str) -> None:
    embeddings = np.load(embeddings_file)
    patients = pd.read_csv(labels_file)[patient_column].to_numpy()
    for outputs in DISTINCT_OUTPUTS:
        trials = (useless_trials(embeddings, patients, n, outputs) for n in POSITIVE_PATIENTS)
        cells = " | ".join(f"{mean:.3f}, {passed:.1%}" for mean, passed in trials)
        print(f"| {f'collapsed to {outputs} outputs' if outputs else 'as it is'} | {cells} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
