"""The commands against stock MLflow on a database that ignores how a name is spelt."""

import re
import shutil

import pytest

from candor_registry.gate.schema import tags
from tests.plugins.conftest import on_server
from tests.plugins.loose_sqlite import loose_names
from tests.plugins.team import FAILING, Team


@pytest.fixture(params=["in process", on_server("mysql")])
def stock(request, monkeypatch, tmp_path, empty_database):
    if request.param == "mysql":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("mysql"))
        yield Team(request.getfixturevalue("mysql"))
        return
    file = shutil.copy(empty_database, tmp_path / "loose.db")
    with loose_names(file):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{file}")
        yield Team(f"sqlite:///{file}")


@pytest.mark.parametrize("spelling", ["CHEST", "chést", "ch\u200best"], ids=ascii)
def test_audit_and_gate_find_a_version_under_another_spelling(cli, stock, spelling):
    name = stock.model("chest")
    other = name.replace("chest", spelling)
    stock.version(name)
    number, _ = stock.version(other, FAILING, revision="other")
    stock.client.set_registered_model_alias(other, "champion", number)

    for given in (name, other):
        audited = cli("audit", "--model", given, expect=1).out
        assert re.search(rf"{name} +{number} +@champion +blocked", audited)
        for uri in (f"models:/{given}@champion", f"models:/{given}/latest"):
            [judged] = cli("gate", uri, "--json", "-", expect=1).json["candidates"]
            assert (judged["model"], judged["version"]) == (name, number)


def test_a_newer_block_under_another_spelling_counts(cli, stock):
    name = stock.model("chest")
    weights = name.replace("-", "")
    number, _ = stock.version(name, revision=weights)
    cli("gate", f"models:/{name}/{number}")

    stock.version(name.upper(), FAILING, revision=weights, minute=1)

    assert "newer record" in cli("gate", f"models:/{name}/{number}", expect=1).out


def test_nothing_is_written_under_another_spelling(cli, study, encoders, stock):
    name, target = stock.model("chest"), stock.model("prod")
    uri = f"models:/{name}/{stock.version(name)[0]}"

    for command in (
        ("evaluate", encoders.sharp, "--model", name.upper()),
        ("register", "--model", name.upper()),
    ):
        assert f"Write it as {name!r}" in cli(*command, expect=2).err
    to_target = cli("promote", uri, "--to", target.upper(), "--alias", "live", expect=2)

    assert f"Write it as {target!r}" in to_target.err
    assert stock.client.get_registered_model(target).latest_versions == []


def test_names_that_differ_in_case_stay_apart_where_the_database_says_so(cli, client):
    team = Team(client.tracking_uri)
    for name, findings in {"chest": None, "CHEST": FAILING}.items():
        team.client.create_registered_model(name)
        team.set_policy(name)
        team.version(name, findings, minute=int(name.isupper()))

    cli("gate", "models:/chest/latest")
    cli("gate", "models:/CHEST/latest", expect=1)


@pytest.mark.slow
@pytest.mark.xdist_group("mysql")
def test_a_record_that_is_too_long_gets_a_clear_error(cli, study, encoders, mysql, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mysql)
    team = Team(mysql)
    name = team.model(governed=False)
    findings = {f"{'Ж' * 100} {index}": {"column": "Red"} for index in range(170)}
    study.configure(model=name, findings=findings)

    failed = cli("evaluate", encoders.sharp, "--promote", "champion", expect=2)

    assert "65,535 bytes" in failed.err
    versions = team.client.search_model_versions(f"name = '{name}'")
    assert not any(tags.RECORD in each.tags or each.aliases for each in versions)
