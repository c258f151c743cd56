"""After every command that writes, all that MLflow shows agrees with `gate`."""

import math
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import PERMISSION_DENIED

from candor_registry.workflows import evaluate
from tests.faults.support import trained_on_the_data, writes_through
from tests.registry.pages.support import assert_pages_agree, clock_moved

GATE_HIDDEN = {"Red": None, "Blue": None, "Hidden": {"gate": False}}


def page(client, run_id, name):
    return Path(client.download_artifacts(run_id, f"candor/{name}.html", ".")).read_text()


@pytest.mark.slow
def test_through_a_versions_life(cli, study, encoders, client):
    study.configure(findings=GATE_HIDDEN)
    cli("evaluate", encoders.blind, encoders.sharp, "--promote", "champion")
    assert assert_pages_agree(client) == ["blocked", "pass"]
    table = client.get_registered_model("m").description
    assert table.startswith("**Only version 2, sharp, passes the CANDOR gate**.")
    assert table.index("| 2 &#64;champion") < table.index("| 1&emsp;")
    run_id = client.get_model_version("m", "2").run_id
    assert "Out of date" not in page(client, run_id, "report")

    client.update_model_version("m", "2", "Ask Imaging.")
    client.update_registered_model("m", f"For triage.\n{table}")
    study.configure(findings=GATE_HIDDEN | {"Hidden": {"gate": True}}, gate={"max_score": 0.3})
    cli("register")
    assert assert_pages_agree(client) == ["blocked", "blocked"]
    assert "Blocked, but with an alias: version 2." in client.get_registered_model("m").description
    assert "Out of date" in page(client, run_id, "report")

    waive = ("waive", "models:/m/2", "--finding", "Hidden", "--reason", "agreed", "--until")
    with clock_moved(-2) as then:
        cli(*waive, then)
        assert assert_pages_agree(client) == ["blocked", "pass"]
    assert client.get_model_version("m", "2").description.startswith(f"Waived until {then}, mean")
    cli("audit", "--refresh", expect=1)
    assert assert_pages_agree(client) == ["blocked", "blocked"]

    study.grow(24)
    study.configure(findings=GATE_HIDDEN, gate={"max_score": 0.5})
    cli("register")
    cli("evaluate", encoders.keen)
    assert assert_pages_agree(client) == ["blocked", "blocked", "pass"]
    assert math.isnan(client.get_run(run_id).data.metrics["candor/Red"])
    assert "**Blocked**: scores out of date" in client.get_registered_model("m").description
    assert client.get_registered_model("m").description.endswith("\n\nFor triage.")
    assert client.get_model_version("m", "2").description.endswith("\n\nAsk Imaging.")

    writes = []
    with clock_moved(1), writes_through(lambda name, *_: writes.append(name)):
        cli("audit", "--refresh", expect=1)
    assert writes == []


def test_a_new_block_reaches_the_earlier_diagnosis(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    run_id = client.get_model_version("m", "1").run_id
    client.log_text(run_id, "<body><h1>Pass</h1>", "candor/diagnosis.html")
    study.configure(candidates=[trained_on_the_data(encoders.sharp)])

    cli("evaluate", expect=1)

    assert assert_pages_agree(client) == ["blocked"]
    assert page(client, run_id, "diagnosis").count("Out of date") == 1
    assert "Out of date" not in page(client, run_id, "report")
    steps = {each.path.split("+")[2] for each in client.list_artifacts(run_id, "images")}
    assert steps == {"0"}


def test_a_copy_shows_its_own_models_verdict_and_leaves_the_run_to_its_original(
    cli, study, encoders, client
):
    cli("evaluate", encoders.sharp)
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/1", "--alias", "champion", "--to", "prod")
    assert "under policy 1 of prod." in client.get_model_version("prod", "1").description
    study.configure(model="prod", findings={"Red": None, "Hidden": {"gate": True}})

    cli("register")

    copy = client.get_model_version("prod", "1")
    assert (copy.tags["candor.gate"], copy.description[:7]) == ("blocked", "Blocked")
    assert client.get_run(copy.run_id).data.metrics["candor_passed_in/prod"] == 0
    assert assert_pages_agree(client) == ["pass"]


def test_a_run_that_a_blocked_version_shares_shows_no_pass(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    first = client.get_model_version("m", "1")
    client.create_model_version("m", str(encoders.blind), run_id=first.run_id, tags=first.tags)

    cli("register")

    run = client.get_run(first.run_id).data
    assert (run.tags["candor.gate"], run.metrics["candor_passed"]) == ("blocked", 0)
    assert run.tags["mlflow.note.content"].startswith("Blocked: version 2, which came from this")


def test_a_new_policy_takes_back_the_pass_of_a_run_without_a_version(cli, study, client):
    np.save(
        "vectors.npy", study.table[["Red", "Blue"]] + np.random.default_rng(0).random((96, 2)) / 9
    )
    cli("register")
    run_id = cli("evaluate", "vectors.npy", "--json", "-").json["candidates"][0]["run_id"]
    cli("register")
    assert client.get_run(run_id).data.tags["candor.gate"] == "pass"

    study.configure(gate={"max_score": 0.01})
    cli("register")

    run = client.get_run(run_id).data
    assert run.tags["candor.gate"] == "blocked"
    assert run.tags["mlflow.note.content"].startswith("Out of date")
    assert [math.isnan(run.metrics[key]) for key in ("candor_mean", "candor/Red")] == [True, False]


@pytest.mark.slow
def test_a_rescored_copy_does_not_hide_the_block_of_its_original(cli, study, encoders, client):
    def shown():
        run = client.get_run(client.get_model_version("m", "1").run_id).data
        return run.metrics["candor_passed"], run.tags["mlflow.note.content"].partition(",")[0]

    cli("evaluate", encoders.sharp)
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/1", "--alias", "champion", "--to", "prod")
    study.configure(findings={"Red": None, "Hidden": {"gate": True}})
    cli("register")

    study.configure(model="prod")
    cli("evaluate", "models:/prod/1")
    assert shown() == (0, "Blocked: version 1 of m")

    cli("register", "--model", "m", "--from", "prod")
    cli("audit", "--refresh")
    assert shown() == (1, "Pass")


def test_a_run_that_cannot_be_written_holds_back_nothing_else(cli, study, encoders, client):
    def refuse_one(name, arguments, write):
        if name == "log_batch" and not refused:
            refused.append(name)
            raise MlflowException("Permission denied", PERMISSION_DENIED)
        return write()

    cli("evaluate", encoders.sharp, encoders.keen)
    study.configure(findings={"Red": None, "Hidden": {"gate": True}})
    refused = []

    with writes_through(refuse_one):
        cli("register")

    assert client.get_registered_model("m").description.startswith("**No version passes")
    runs = [client.get_run(each.run_id) for each in client.search_model_versions("name = 'm'")]
    assert sorted(run.data.tags["candor.gate"] for run in runs) == ["blocked", "pass"]


def test_a_run_that_is_cut_off_after_a_block_still_shows_it(
    cli, study, encoders, client, monkeypatch
):
    cli("evaluate", encoders.sharp)
    study.configure(candidates=[trained_on_the_data(encoders.sharp)])
    monkeypatch.setattr(evaluate, "overall_result", Mock(side_effect=KeyboardInterrupt))

    cli("evaluate", expect=3)

    assert assert_pages_agree(client) == ["blocked"]


def test_a_refused_promotion_shows_that_a_waiver_has_expired(cli, study, encoders, client):
    cli("evaluate", encoders.blind, expect=1)
    with clock_moved(-2) as then:
        findings = ("--finding", "Red", "--finding", "Blue")
        cli("waive", "models:/m/1", *findings, "--reason", "agreed", "--until", then)
        assert assert_pages_agree(client) == ["pass"]

    cli("promote", "models:/m/1", "--alias", "champion", "--to", "prod", expect=1)

    assert assert_pages_agree(client) == ["blocked"]
