"""MLflow's real Unity Catalog client, against a stand-in."""

import os
import shutil
import time
import uuid
from pathlib import Path

import mlflow
import pytest

from candor_registry.registry.catalog.history_log import CatalogLog
from tests.plugins import servers
from tests.registry.catalog.stand_in import workspace
from tests.registry.story import said, tell_the_story, with_keys

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("catalog")]


@pytest.fixture(scope="module")
def tracking(tmp_path_factory, empty_database):
    folder = tmp_path_factory.mktemp("workspace")
    shutil.copy(empty_database, folder / "mlflow.db")
    command = [*servers.PLAIN_SERVER, "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    command += ["--no-serve-artifacts", "--default-artifact-root", f"{folder}/artifacts"]
    with servers.mlflow_server(command, folder) as address:
        yield address


@pytest.fixture
def catalog(tracking, s3, monkeypatch, tmp_path):
    with workspace(tracking, s3.url) as found:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
        monkeypatch.setenv("DATABRICKS_HOST", found.address)
        monkeypatch.setenv("DATABRICKS_TOKEN", "dummy")
        monkeypatch.setenv("DATABRICKS_AUTH_TYPE", "pat")
        monkeypatch.setenv("DATABRICKS_CONFIG_FILE", os.devnull)
        with_keys(monkeypatch, tmp_path)
        yield found


@pytest.fixture
def model(catalog, study):
    name = f"main.xray.m{uuid.uuid4().hex[:8]}"
    study.configure(model=name)
    return name


def file_behind(pointer):
    _, run, digest = (part.partition(":")[2] for part in pointer.split()[:3])
    folder = mlflow.MlflowClient().get_run(run).info.artifact_uri
    return Path(folder.removeprefix("file://"), f"candor/documents/{digest}.json")


def test_from_register_to_audit(cli, study, encoders, catalog, model):
    mlflow.MlflowClient().create_registered_model("other.team.model")
    tell_the_story(cli, study, encoders, model, model.replace("main", "prod"), "candor_waiver")

    shown = catalog.versions[model, "2"]["tags"]
    assert (shown["candor_score_Red"], shown["candor_record"][:7]) == ("0.5000", "v1 run:")
    assert "Only the commands gate" in said(cli("doctor"))


def test_tampering_blocks(cli, encoders, catalog, model, s3):
    cli("evaluate", encoders.sharp, encoders.blind, "--promote", "champion")
    passing, blocked = (catalog.versions[model, number] for number in "12")
    gate = ("gate", f"models:/{model}/1")

    for pointer in (
        passing["tags"]["candor_record"],
        catalog.models[model]["tags"]["candor_policy"],
    ):
        content = (file := file_behind(pointer)).read_bytes()
        file.write_bytes(content + b" ")
        assert "was changed after it was stored" in said(cli(*gate, expect=1))
        file.unlink()
        assert "its file is missing" in said(cli(*gate, expect=1))
        file.write_bytes(content)
    cli(*gate)

    blocked["tags"] = dict(passing["tags"])
    assert "other files" in said(cli("gate", f"models:/{model}/2", expect=1))
    blocked["description"] = ""  # as a new version that is made with these tags
    cli("audit", "--refresh", "--model", model)
    assert blocked["tags"]["candor_gate"] == "blocked"
    blocked["tags"]["candor_record"] = "pass"
    assert "its tag was edited" in said(cli("gate", f"models:/{model}/2", expect=1))
    blocked["tags"]["candor_record"] = "v2 elsewhere"
    assert "Upgrade candor-registry" in said(cli("gate", f"models:/{model}/2", expect=2))
    del catalog.versions[model, "2"]

    entry = mlflow.MlflowClient().get_run(file.parts[-5]).data.params["candor.entry.2"]
    file_behind(entry).write_text("{}")
    assert "Entry 2 cannot be trusted" in said(cli("history", "--model", model, expect=1))

    s3.upload("labels.csv", f"{passing['storage_location'].rpartition('/')[2]}/MLmodel")
    assert "other files" in said(cli(*gate, expect=1))


def test_many_findings_and_tries_fit(cli, study, encoders, catalog, model):
    names = [f"Finding-{n}.a" for n in range(60)]
    study.save(study.table.assign(**dict.fromkeys(names, study.table.Red)))
    study.configure(model=model, findings=names, gate={"max_tries": 2})

    cli("evaluate", encoders.sharp, encoders.blind, "--promote", "champion")

    cli("gate", f"models:/{model}@champion")
    assert "max_tries" in said(cli("evaluate", encoders.keen, expect=1))


def test_two_writers_of_the_history_get_two_numbers(cli, catalog, model, monkeypatch):
    cli("register")
    real = CatalogLog._next_number
    stale = iter([1])
    monkeypatch.setattr(CatalogLog, "_next_number", lambda log: next(stale, None) or real(log))

    cli("register", "--admit", "passing")

    history = cli("history", "--model", model, "--json", "-").json
    assert ([each["via"] for each in history["events"]], history["problems"]) == (
        ["command"] * 2,
        [],
    )


def test_what_cannot_work_is_refused_before_any_work(cli, encoders, catalog, model):
    for name in ("m", "Main.xray.m"):
        finished = cli("evaluate", encoders.sharp, "--model", name, expect=2)
        assert "catalog.schema.model" in said(finished)
        assert "Reading images" not in finished.err
    assert catalog.models == {}

    catalog.limited_until = time.monotonic() + 1.5
    cli("register")
    run = catalog.models[model]["tags"]["candor_policy"].split()[1].removeprefix("run:")
    mlflow.MlflowClient().delete_run(run)
    assert "Restore it in MLflow" in said(cli("evaluate", encoders.sharp, expect=2))


def test_replacing_a_lost_policy_keeps_the_facts(cli, study, encoders, catalog, model):
    cli("evaluate", encoders.sharp, "--promote", "champion")
    cli("gate", f"models:/{model}@Champion")
    assert (
        "Write champion"
        in cli("promote", f"models:/{model}/1", "--alias", "Champion", expect=2).err
    )
    Path("trained.txt").write_text("secret001\n")
    entry = {"encoder": str(encoders.sharp), "resize": "pad", "training_patients": "trained.txt"}
    study.configure(model=model, candidates=[entry])
    cli("evaluate", expect=1)

    del catalog.models[model]["tags"]["candor_policy"]
    cli("register")

    assert "was trained on 1 patient" in said(cli("gate", f"models:/{model}/1", expect=1))
