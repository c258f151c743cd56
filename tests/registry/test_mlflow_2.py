"""A real MLflow 2 server, which has no logged models and cannot load the guard."""

import re
import uuid

import mlflow
import pytest

from tests.plugins import servers
from tests.registry.story import said, tell_the_story, with_keys

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mlflow 2")]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    if not (servers.mlflow_2_program() and servers.postgres_programs()):
        pytest.skip("needs MLflow 2 in an environment of its own, and PostgreSQL")
    program = servers.mlflow_2_program()
    environment = {"PATH": f"{program.rpartition('/')[0]}:/usr/bin:/bin", "PYTHONPATH": ""}
    with servers.postgres() as uri:
        command = [program, "server", "--backend-store-uri", uri]
        with servers.mlflow_server(command, tmp_path_factory.mktemp("2"), **environment) as found:
            yield found


@pytest.fixture
def model(address, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    with_keys(monkeypatch, tmp_path)
    return f"m-{uuid.uuid4().hex[:8]}"


def test_from_register_to_audit(cli, study, encoders, model):
    tell_the_story(cli, study, encoders, model, f"prod-{model}")

    version = mlflow.MlflowClient().get_model_version(model, "1")
    assert version.tags["candor.gate"] == "blocked"
    as_logged = cli("evaluate", f"runs:/{version.run_id}/model", "--json", "-", expect=1)
    assert as_logged.json["candidates"][0]["version"] == "1"
    assert "Write runs:/" in said(cli("evaluate", "models:/m-0a1b", expect=2))


def test_what_fits_its_short_tags_is_kept_whole_and_more_is_refused_at_once(
    cli, study, encoders, model
):
    study.grow(12)
    names = [f"Finding {n}" for n in range(40)]
    study.save(study.table.assign(**dict.fromkeys(names, study.table.Red)))
    study.configure(model=model, findings=names)
    refused = cli("evaluate", encoders.sharp, expect=2)
    assert "Embedding" not in refused.err
    most = int(
        re.search(r"at most about (\d+) under `findings`, or use MLflow 3", said(refused))[1]
    )
    assert most >= 14

    long_policy = {name: {"values": ["1", "x" * 300]} for name in names[:most]}
    study.configure(model=model, findings=long_policy)
    assert "Could not" not in cli("evaluate", encoders.sharp, "--promote", "champion").err
    history = cli("history", "--model", model, "--json", "-").json
    assert {each["via"] for each in history["events"]} == {"command"}
