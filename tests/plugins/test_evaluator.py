import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import MetricThreshold
from mlflow.models.evaluation.validation import ModelValidationFailedException

from candor_registry import InputError, candor_score

CONFIG = {"findings": ["Red", "Hidden"], "patient": "patient_id"}
MUST_PASS = {"candor_passed": MetricThreshold(threshold=1, greater_is_better=True)}


@pytest.fixture
def table(study, client, monkeypatch):
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("evaluator"))
    noise = np.random.default_rng(0).normal(size=(96, 6))
    return study.table.assign(embedding=list(noise + 4 * study.table[["Red"]].to_numpy()))


def evaluated(data, config=CONFIG, model=None, **options):
    return mlflow.models.evaluate(
        model, data, model_type="encoder", evaluators="candor", evaluator_config=config, **options
    )


def test_a_table_that_holds_embeddings(table, client):
    result = evaluated(table, CONFIG | {"site": ["Blue"]}, predictions="embedding")

    expected = candor_score(
        list(table.embedding), table.Red, patients=table.patient_id, sites=table.Blue
    )
    assert result.metrics["candor/Red"] == pytest.approx(expected.score)
    assert result.metrics["candor_upper/Red"] == pytest.approx(expected.upper)
    assert result.metrics["candor_worst"] == result.metrics["candor/Red"]
    assert client.get_run(result.run_id).data.metrics == result.metrics


def test_prevalence_covers_the_sites_that_are_left_out(table, client):
    positives = table.index[table.Red == 1]
    site = table.index.isin(positives[:2])  # too small to count

    result = evaluated(table.assign(site=site), CONFIG | {"site": "site"}, predictions="embedding")

    file = client.download_artifacts(result.run_id, "candor/result.json", ".")
    red = json.loads(Path(file).read_text())["candidates"][0]["findings"]["Red"]
    assert (red["positives"], red["positives_left_out"]) == (len(positives) - 2, 2)
    assert red["prevalence"] == pytest.approx(table.Red.mean())


def test_a_registered_encoder_scores_as_it_did_on_the_command_line(cli, table, encoders):
    scored = cli("evaluate", encoders.sharp, "--json", "-").json["candidates"][0]["findings"]

    result = evaluated(
        table[["path", "patient_id", "Blue"]],
        {"patient": "patient_id"},
        "models:/m/1",
        targets="Blue",
    )

    assert result.metrics["candor/Blue"] == pytest.approx(scored["Blue"]["score"], abs=1e-6)


def test_a_model_does_not_see_the_labels_and_thresholds_work(table):
    seen = set()

    def model(inputs):
        seen.update(inputs.columns)
        return pd.DataFrame(list(inputs.embedding))

    good = evaluated(table, model=model)
    blind = evaluated(table, model=lambda inputs: np.ones((len(inputs), 3)))
    better = {"candor_mean": MetricThreshold(min_absolute_change=0.1, greater_is_better=False)}

    assert seen == {"path", "Blue", "embedding"}
    mlflow.validate_evaluation_results(MUST_PASS | better, good, blind)
    with pytest.raises(ModelValidationFailedException, match="candor_passed"):
        mlflow.validate_evaluation_results(MUST_PASS, blind)


def test_an_undefined_score_fails_any_threshold(table):
    result = evaluated(table.assign(Red=0), predictions="embedding")

    for thresholds in (MUST_PASS, {"candor_worst": MetricThreshold(0.5, greater_is_better=False)}):
        with pytest.raises(ModelValidationFailedException):
            mlflow.validate_evaluation_results(thresholds, result)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"findings": ["Red"]}, "looks like a patient id"),
        ({"patient": "patient_id"}, "No finding is named"),
        (CONFIG | {"findings": ["Rde"]}, "Did you mean 'Red'"),
        (CONFIG | {"sites": "Blue"}, "Did you mean 'site'"),
    ],
)
def test_a_wrong_config(table, config, message):
    with pytest.raises(InputError, match=message):
        evaluated(table, config, predictions="embedding")


def test_caveats_are_logged_and_can_be_denied(table, client, caplog):
    table = table.assign(hospital=table.Blue, room=np.where(table.index < 8, "Annex", "Main"))
    config = CONFIG | {"site": "room"}

    result = evaluated(table, config, predictions="embedding")

    file = client.download_artifacts(result.run_id, "candor/result.json", ".")
    unused, left_out = json.loads(Path(file).read_text())["caveats"]
    assert ("hospital" in unused["text"], "(Annex)" in left_out["text"]) == (True, True)
    assert caplog.text.count(left_out["text"]) == 1
    codes = client.get_run(result.run_id).data.tags["candor.caveats"].split(",")
    assert (result.metrics["candor_passed"], "precomputed" in codes) == (1, True)
    denied = evaluated(table, config | {"gate": {"deny": "site_unused"}}, predictions="embedding")
    assert denied.metrics["candor_passed"] == 0


@pytest.mark.parametrize(("declared", "passed"), [({}, 0), ({"training_patients": "none"}, 1)])
def test_a_models_training_data_is_unchecked_unless_it_is_declared(table, declared, passed):
    config = CONFIG | {"gate": {"deny": "training_unchecked", "max_tries": 2}} | declared

    result = evaluated(table, config, lambda inputs: inputs.embedding)

    assert result.metrics["candor_passed"] == passed
