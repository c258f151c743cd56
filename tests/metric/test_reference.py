import json

import numpy as np
import pandas as pd
import pytest

from candor_registry import candor_samples, candor_score, candor_scores
from tests.shared_data import reference_scores, shared


@pytest.mark.parametrize("index", range(9))
def test_small_cases(index):
    case = json.loads(shared("reference/small_cases.json").read_text())[index]
    inputs = {key: case[key] for key in ("embeddings", "labels", "patients", "sites")}
    per_image = np.array(case["expected"].pop("cases"), dtype=float)

    score = candor_score(**inputs)

    np.testing.assert_allclose(candor_samples(**inputs), per_image, atol=1e-6)
    for field, expected in case["expected"].items():
        assert getattr(score, field) == pytest.approx(expected, abs=1e-6), field


@pytest.mark.usefixtures("every_pass")
@pytest.mark.parametrize("site", ["", "view"])
@pytest.mark.parametrize(
    ("data", "encoder"),
    [("nih_cxr", "resnet18"), ("nih_cxr", "dinov2-small"), ("nih_visits", "resnet18")],
)
def test_scores_from_stored_embeddings(data, encoder, site):
    table = pd.read_csv(shared(f"data/{data}/labels.csv"))
    expected = reference_scores(data, encoder, site)

    scores = candor_scores(
        np.load(shared(f"reference/{data}.{encoder}.npy")),
        table.loc[:, "Atelectasis":],
        patients=table.patient_id,
        sites=table[site] if site else None,
    )

    assert {name for name, score in scores.items() if np.isfinite(score.score)} == set(expected)
    for finding, fields in expected.items():
        for field, value in fields.items():
            assert getattr(scores[finding], field) == pytest.approx(value, abs=1e-4), finding
