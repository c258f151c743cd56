"""What a registry cannot do is found before the work, or is worked around."""

import sys

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

from candor_registry.registry.abilities import Abilities
from tests.registry.story import said


@pytest.mark.parametrize(
    ("uri", "why"),
    [
        ("databricks", "MLFLOW_REGISTRY_URI=databricks-uc"),
        ("databricks://profile", "MLFLOW_REGISTRY_URI=databricks-uc"),
        ("uc:http://127.0.0.1:1", "open-source Unity Catalog"),
        ("http://127.0.0.1:1/api/v4/projects/7/ml/mlflow", "GitLab"),
    ],
)
def test_a_registry_that_cannot_work_is_refused(cli, study, encoders, monkeypatch, uri, why):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)

    finished = cli("evaluate", encoders.sharp, expect=2)

    assert why in said(finished)
    assert "Reading images" not in finished.err


def test_an_artifact_store_that_cannot_be_written_stops_the_run_before_embedding(
    cli, study, encoders, client
):
    client.create_experiment("candor-m", artifact_location=str(study.labels / "artifacts"))

    finished = cli("evaluate", encoders.sharp, expect=3)

    assert "artifact store at" in said(finished)
    assert "Embedding" not in finished.err
    assert client.search_registered_models() == []


def test_a_missing_library_of_the_artifact_store_is_named(
    cli, study, encoders, client, monkeypatch
):
    client.create_experiment("candor-m", artifact_location="s3://bucket/artifacts")
    monkeypatch.setitem(sys.modules, "boto3", None)

    assert "pip install boto3" in said(cli("evaluate", encoders.sharp, expect=2))


@pytest.mark.slow
def test_without_logged_models_or_tag_searches_a_block_still_reaches_a_copy(
    cli, study, encoders, client, monkeypatch
):
    search = SqlAlchemyStore.search_registered_models

    def refusing(store, filter_string=None, *arguments, **options):
        if filter_string:
            raise MlflowException.invalid_parameter_value("The filter is not supported.")
        return search(store, None, *arguments, **options)

    monkeypatch.setattr(SqlAlchemyStore, "search_registered_models", refusing)
    monkeypatch.setattr(Abilities, "logs_models", False)
    cli("evaluate", encoders.sharp)
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/1", "--to", "prod", "--alias", "champion")
    assert cli("audit", "--json", "-").json["models"] == ["m", "prod"]

    (study.folder / "trained.txt").write_text("secret001\n")
    entry = {"encoder": str(encoders.sharp), "training_patients": "trained.txt"}
    study.configure(model="third", candidates=[entry])
    cli("evaluate", expect=1)

    cli("gate", "models:/prod@champion", expect=1)


def test_a_registry_that_renames_the_files_gets_a_record_for_their_new_name(
    cli, study, encoders, client, monkeypatch
):
    real = MlflowClient.get_model_version_download_uri
    monkeypatch.setattr(MlflowClient, "get_model_version_download_uri", lambda *a: f"{real(*a)}/.")
    cli("evaluate", encoders.sharp, "--promote", "champion")

    elsewhere = str(study.folder / "images")
    monkeypatch.setattr(MlflowClient, "get_model_version_download_uri", lambda *_: elsewhere)
    assert "holds other files" in said(cli("evaluate", encoders.keen, expect=3))
    cli("gate", "models:/m/2", expect=1)
