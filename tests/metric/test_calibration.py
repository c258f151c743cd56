"""An encoder that knows nothing about the labels scores 1/2 and rarely passes."""

import numpy as np
import pandas as pd
import pytest

from candor_registry import candor_scores
from tests.shared_data import shared

DRAWS = 1000


@pytest.mark.parametrize("positive_patients", [5, 10, 30])
@pytest.mark.parametrize("distinct_outputs", [None, 2, 5])
def test_random_labels(distinct_outputs, positive_patients):
    embeddings = np.load(shared("reference/nih_visits.resnet18.npy"))
    patients = pd.read_csv(shared("data/nih_visits/labels.csv")).patient_id.to_numpy()
    rng = np.random.default_rng(positive_patients)
    if distinct_outputs:
        # Each image snaps to the nearest of a few, so a patient's visits still resemble each other.
        outputs = embeddings[rng.choice(len(embeddings), distinct_outputs, replace=False)]
        embeddings = outputs[np.linalg.norm(embeddings[:, None] - outputs, axis=2).argmin(axis=1)]
    draws = {
        draw: np.isin(patients, rng.choice(np.unique(patients), positive_patients, replace=False))
        for draw in range(DRAWS)
    }

    scores = candor_scores(embeddings, draws, patients=patients).values()

    assert np.mean([score.score for score in scores]) == pytest.approx(0.5, abs=0.01)
    assert np.mean([score.upper < 0.5 for score in scores]) <= 0.065
