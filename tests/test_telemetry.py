"""No way into the package leaves a dependency free to call home."""

import os
from contextlib import suppress
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from huggingface_hub import constants

from candor_mlflow.encoder_model import EncoderModel
from candor_mlflow.entry import guarded_store
from candor_registry import CandorError, evaluate
from candor_registry._utils import environment
from candor_registry.cli.main import run

MARK = "CANDOR_TELEMETRY_IS_OFF"


@pytest.fixture(autouse=True)
def marked(monkeypatch):
    """A mark is set along with the real switches, which stay off throughout the tests."""
    monkeypatch.setitem(environment._NO_TELEMETRY, MARK, "yes")
    yield
    os.environ.pop(MARK, None)


@pytest.mark.parametrize(
    "enter",
    [
        lambda client: run(["--version"]),
        lambda client: evaluate({}),
        lambda client: EncoderModel(Path("absent")),
        lambda client: guarded_store(f"candor+{client.tracking_uri}"),
    ],
    ids=["command", "evaluate", "loaded encoder", "store"],
)
def test_it_is_switched_off_first(enter, client):
    with suppress(CandorError):
        enter(client)

    assert MARK in os.environ


def test_the_evaluator_switches_it_off_before_mlflow_starts_the_run(client, monkeypatch):
    def create_run(*args, **kwargs):
        raise LookupError(os.environ.get(MARK))

    monkeypatch.setattr(mlflow.MlflowClient, "create_run", create_run)
    table = pd.DataFrame({"embedding": [1.0], "A": [1]})

    with pytest.raises(LookupError, match="yes"):
        mlflow.models.evaluate(
            data=table, predictions="embedding", model_type="encoder", evaluators="candor"
        )


def test_the_store_drops_the_client_that_a_plain_server_has_made(client, monkeypatch):
    monkeypatch.setattr("mlflow.telemetry.client._MLFLOW_TELEMETRY_CLIENT", object())

    guarded_store(f"candor+{client.tracking_uri}")

    assert mlflow.telemetry.get_telemetry_client() is None


def test_dependencies_that_are_imported_already_obey(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)

    environment.switch_off_telemetry()

    assert constants.HF_HUB_DISABLE_TELEMETRY
    catalog = getattr(mlflow.environment_variables, "MLFLOW_MODEL_CATALOG_URI", None)
    assert catalog is None or catalog.get() == ""  # an older MLflow has none


def test_the_users_own_setting_stands(monkeypatch):
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "file:///prices")

    environment.switch_off_telemetry()

    assert os.environ["MLFLOW_MODEL_CATALOG_URI"] == "file:///prices"
