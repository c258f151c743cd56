"""A training job gates what it has just logged, by `models:/m-…` or `runs:/…`."""

from pathlib import Path

import mlflow
import pytest
import torch

from tests.encoders.support import saved_as
from tests.registry.story import said

PREPROCESSING = {"image_size": 16, "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.2]}


def module(blind=False):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 8, 1), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    if blind:
        torch.nn.init.zeros_(layers[0].weight)
    return torch.nn.Sequential(*layers).eval()


@pytest.fixture
def job(keyless, client):
    """Logs modules in one training run, on the guarded store."""
    run = client.create_run(client.create_experiment("training")).info

    def log(name="encoder", metadata=PREPROCESSING, *, blind=False, as_artifact=False):
        folder = Path(f"saved{len(list(Path().glob('saved*')))}")
        options = {"pip_requirements": [], **saved_as("pickle"), "metadata": metadata}
        mlflow.pytorch.save_model(module(blind), folder, **options)
        if as_artifact:
            return client.log_artifacts(run.run_id, str(folder), name)
        logged = client.create_logged_model(run.experiment_id, name, source_run_id=run.run_id)
        client.log_model_artifacts(logged.model_id, str(folder))
        client.finalize_logged_model(logged.model_id, "READY")
        return logged.model_uri

    log.run_id = run.run_id
    return log


@pytest.mark.slow
def test_it_becomes_one_version_of_its_training_run(cli, study, client, job):
    uri = job()
    cli("evaluate", uri, "--dry-run")
    assert client.search_model_versions() == []

    first = cli("evaluate", uri, "--promote", "champion", "--json", "-").json["candidates"][0]
    cli("evaluate", f"runs:/{job.run_id}/encoder")

    [version] = client.search_model_versions("name = 'm'")
    assert (version.source, version.run_id, first["run_id"]) == (uri, job.run_id, job.run_id)
    assert first["settings"] == PREPROCESSING
    assert "training_unchecked" in [each["code"] for each in first["caveats"]]
    assert client.get_run(job.run_id).info.status == "RUNNING"
    cli("audit")


def test_a_runs_artifact_takes_its_preprocessing_from_flags(cli, study, client, job):
    job(metadata={"mean": [128], "image_size": 8}, as_artifact=True)
    uri = f"runs:/{job.run_id}/encoder"
    assert "The mean in the metadata" in said(cli("evaluate", uri, expect=2))

    flags = ("--image-size", 16, "--mean", "0.5,0.4,0.3", "--std", "0.2,0.2,0.2")
    assert (
        cli("evaluate", uri, *flags, "--json", "-").json["candidates"][0]["settings"]
        == PREPROCESSING
    )
    cli("gate", "models:/m/1")


def test_a_blocked_one_is_no_version_where_only_passing_ones_are_admitted(cli, study, client, job):
    cli("register", "--admit", "passing")
    cli("evaluate", job(blind=True), expect=1)
    assert client.search_model_versions("name = 'm'") == []


def test_its_training_list_applies_under_its_other_name(cli, study, job):
    Path("trained.txt").write_text("secret001\n")
    study.configure(candidates=[{"encoder": job(), "training_patients": "trained.txt"}])

    result = cli("evaluate", f"runs:/{job.run_id}/encoder", "--json", "-", expect=1).json

    assert result["candidates"][0]["training_overlap"] == 1


def test_what_names_no_single_model_is_refused(cli, study, job):
    first, _ = job(), job(blind=True)
    for uri, why in {
        f"runs:/{job.run_id}/encoder": "names 2 models",
        f"runs:/{job.run_id}/typo": "Its models are: encoder",
        f"runs:/{job.run_id}": "Write runs:/RUN_ID/NAME",
        "runs:/0123/encoder": "There is no runs:/0123",
        "models:/m-0123": "There is no models:/m-0123",
    }.items():
        assert why in said(cli("evaluate", uri, expect=2))
    study.configure(model=None)
    assert "Add --model" in said(cli("evaluate", first, expect=2))


@pytest.mark.slow
def test_logging_over_a_path_leaves_no_pass_on_the_new_weights(cli, study, client, job):
    uri = f"runs:/{job.run_id}/encoder"
    job(as_artifact=True)
    cli("evaluate", uri, "--promote", "champion")
    cli("evaluate", uri)
    own = f"{client.get_run(job.run_id).info.artifact_uri}/encoder"
    client.create_model_version("m", own, job.run_id)
    cli("evaluate", "models:/m/2")

    job(as_artifact=True, blind=True)
    cli("evaluate", uri, expect=1)

    cli("gate", "models:/m/2", expect=1)
    cli("audit")  # version 1 still holds the weights that passed
    assert len(client.search_model_versions("name = 'm'")) == 2
