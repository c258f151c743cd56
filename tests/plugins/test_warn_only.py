"""A server that logs what it would refuse, and lets the write through."""

import shutil
from pathlib import Path

import pytest
from mlflow.exceptions import MlflowException

from candor_mlflow import store
from candor_mlflow.entry import guarded_store
from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.server_status import STATUS_MODEL
from tests.plugins import servers
from tests.plugins.team import ADMIN, CI, FAILING, Team, refused, write_trusted_keys


@pytest.fixture
def warned(monkeypatch, request):
    """A team whose guarded store only warns."""
    monkeypatch.setenv("CANDOR_WARN_ONLY", "true")
    return request.getfixturevalue("keyed")


def write_all_that_is_refused(team):
    """Make 10 writes that the gate refuses, and check that each one lands."""
    client, name = team.client, team.model("prod", admit="passing")
    number, _ = team.version(name, FAILING)
    team.assert_promotable(name, number)
    client.set_model_version_tag(name, number, tags.WAIVER, "forged")
    client.delete_model_version_tag(name, number, tags.RECORD)
    assert client.get_model_version(name, number).tags == {tags.WAIVER: "forged"}
    client.delete_registered_model_tag(name, tags.POLICY)
    assert tags.POLICY not in client.get_registered_model(name).tags
    client.rename_registered_model(name, f"{name}-2")
    client.delete_registered_model(f"{name}-2")
    client.create_registered_model(f"{name}-2", tags={tags.POLICY: "damaged"})
    assert client.get_registered_model(f"{name}-2").tags == {tags.POLICY: "damaged"}


def test_each_refusal_is_logged_and_the_write_lands(warned, caplog, monkeypatch):
    monkeypatch.setattr(store.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(store.logger, "propagate", False)
    caplog.clear()
    name = warned.model()
    warned.assert_promotable(name, warned.version(name)[0])
    assert caplog.messages == []

    write_all_that_is_refused(warned)

    assert len(caplog.messages) == 10
    assert "version 1 cannot become @champion. A scores 0.610" in caplog.messages[1]


def test_doctor_warns_and_an_older_release_sees_no_gate(cli, warned):
    gate = cli("doctor", "--json", "-").json["checks"][0]

    assert (gate["state"], "--warn-only" in gate["detail"]) == ("warning", True)
    with pytest.raises(MlflowException) as status:
        warned.client.get_registered_model(STATUS_MODEL)
    assert REFUSAL_MARK not in status.value.message  # all that an older release looks for


def test_the_commands_still_block(cli, study, encoders, warned, monkeypatch):
    monkeypatch.setenv("CANDOR_SIGNING_KEY", ADMIN.key.text())

    cli("evaluate", encoders.blind, "--promote", "champion", expect=1)
    cli("promote", "models:/m/1", "--alias", "champion", expect=1)
    cli("promote", "models:/m/1", "--to", "prod-m", "--alias", "champion", expect=1)

    assert [(m.name, m.aliases) for m in warned.client.search_registered_models()] == [("m", {})]


@pytest.mark.parametrize("value", ["ture", "no", "off"])
def test_a_mistyped_value_stops_the_server(cli, monkeypatch, value):
    monkeypatch.setenv("CANDOR_WARN_ONLY", value)
    monkeypatch.setattr("os.execv", lambda *_: pytest.fail("the server was started"))

    assert "true or false" in cli("server", expect=2).err
    with pytest.raises(MlflowException, match=r"cannot start.*true or false"):
        guarded_store("candor+sqlite:///mlflow.db")


@pytest.mark.parametrize("value", ["", "False", "0"])
def test_false_enforces(monkeypatch, request, value):
    monkeypatch.setenv("CANDOR_WARN_ONLY", value)
    team = request.getfixturevalue("keyed")

    with refused("protected"):
        team.client.delete_registered_model(team.model("prod"))


@pytest.mark.slow
def test_on_a_real_server(cli, tmp_path, empty_database, monkeypatch):
    shutil.copy(empty_database, "mlflow.db")
    keys = write_trusted_keys(tmp_path / "trusted", ADMIN, CI)
    settings = {"CANDOR_TRUSTED_KEYS": keys, "CANDOR_PROTECTED_MODELS": "prod-*"}

    with servers.mlflow_server([*servers.CANDOR_SERVER, "--warn-only"], ".", **settings) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        team = Team(address)
        write_all_that_is_refused(team)
        name = team.model()
        uri = f"models:/{name}/{team.version(name, FAILING)[0]}"
        cli("promote", uri, "--alias", "champion", expect=1)
        assert team.client.get_registered_model(name).aliases == {}
        assert "only logs what it would refuse" in cli("doctor").out

    log = Path("server.log").read_text()
    assert log.count("would refuse this") == 10
    assert not any(signer.key.public.text()[-20:] in log for signer in (ADMIN, CI))
    assert "signature" not in log
