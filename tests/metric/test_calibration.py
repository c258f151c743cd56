"""An encoder that knows nothing about the labels scores 1/2 and rarely passes."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration import registry_sweeps, useless_sweeps, useless_trials
from tests.shared_data import shared

ROWS = slice(500)  # 118 patients. The benchmark runs on all 1,000 rows.


@pytest.mark.parametrize("positive_patients", [5, 10, 30])
@pytest.mark.parametrize("distinct_outputs", [None, 2, 5])
def test_a_thousand_draws_of_random_labels(distinct_outputs, positive_patients):
    embeddings = np.load(shared("reference/nih_visits.resnet18.npy"))[ROWS]
    patients = pd.read_csv(shared("data/nih_visits/labels.csv")).patient_id.to_numpy()[ROWS]

    mean, passed = useless_trials(embeddings, patients, positive_patients, distinct_outputs)

    assert mean == pytest.approx(0.5, abs=0.01)
    assert passed <= 0.065


@pytest.mark.parametrize("positive_patients", [10, 30])
def test_max_tries_keeps_a_sweep_of_useless_encoders_from_passing(positive_patients):
    patients = np.arange(100)

    free, budgeted = useless_sweeps(None, patients, positive_patients, "random vectors", 100)

    assert budgeted <= 0.065 < 0.3 < free


@pytest.mark.slow
def test_the_budget_holds_over_several_runs_of_a_registry(client, tmp_path):
    found = registry_sweeps(tmp_path, seed=0, sweeps=25)

    assert np.mean([*found[10], *found[30]]) <= 0.065
