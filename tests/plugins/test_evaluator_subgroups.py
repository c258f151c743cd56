import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from candor_registry import InputError, candor_score
from tests.plugins.test_evaluator import evaluated

CONFIG = {"findings": ["Red"], "patient": "patient_id", "subgroups": ["sex"]}


@pytest.fixture
def table(client, monkeypatch):
    """Red shows in men. In women, the embeddings follow another label."""
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("evaluator"))
    rows, rng = np.arange(240), np.random.default_rng(0)
    is_woman, red = rows < 60, rows % 4 == 0
    vectors = rng.normal(size=(240, 6)) + 4 * (red & ~is_woman)[:, None]
    vectors[:60] = rng.normal(size=(15, 6)).repeat(4, axis=0) + 0.01 * rng.normal(size=(60, 6))
    columns = {"patient_id": rows, "Red": red.astype(int), "embedding": list(vectors)}
    age = pd.array([None, *rows[1:] % 90], dtype="Int64")
    return pd.DataFrame({**columns, "sex": np.where(is_woman, "F", "M"), "age": age})


def test_a_subgroup_is_scored_on_its_own_rows_and_blocks(table, client, caplog):
    config = CONFIG | {"subgroups": {"sex": "sex", "age": {"bins": [40]}}}

    reported = evaluated(table, config, predictions="embedding")
    config["gate"] = {"subgroups": {"sex": "none_failed"}}
    gated = evaluated(table, config, predictions="embedding")

    women = table[table.sex == "F"]
    alone = candor_score(list(women.embedding), women.Red, patients=women.patient_id)
    assert gated.metrics["candor_worst_by/sex/Red"] == pytest.approx(alone.score)
    assert (reported.metrics["candor_passed"], gated.metrics["candor_passed"]) == (1, 0)
    assert "Red in sex=F scores" in caplog.text
    file = client.download_artifacts(gated.run_id, "candor/result.json", ".")
    by_age = json.loads(Path(file).read_text())["candidates"][0]["findings"]["Red"]["subgroups"]
    assert list(by_age["age"]) == ["under 40", "40 and over", "(no value)"]
    assert by_age["age"]["(no value)"]["status"] == "too_few"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"subgroups": [], "gate": {"subgroups": "none_failed"}},
            "`subgroups` in evaluator_config",
        ),
        ({"subgroups": [], "gate": {"deny": ["weak_subgroup"]}}, "would check nothing"),
        ({"gate": {"subgroups": {"Sex ": "none_failed", "age": "none_failed"}}}, "does not name"),
        ({"gate": {"subgroups": {"data_set": "all_supported"}}}, "for data_set"),
        ({"gate": {"max_regression": 0}}, "cannot check gate.max_regression"),
        ({"subgroups": {"sex": {"dicom": "PatientSex"}}}, "leave out `dicom`"),
        ({"subgroups": ["gender"]}, "no column 'gender'"),
        ({"subgroups": {"sex": {"bins": [1]}}}, "`bins` need numbers"),
    ],
)
def test_a_rule_that_it_cannot_check_is_refused(table, given, message):
    with pytest.raises(InputError, match=message):
        evaluated(table, CONFIG | given, predictions="embedding")


def test_accept_embeddings_is_said_to_have_no_effect(table, caplog):
    evaluated(table, CONFIG | {"gate": {"accept_embeddings": False}}, predictions="embedding")

    assert "gate.accept_embeddings has no effect here" in caplog.text
