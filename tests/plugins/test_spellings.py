"""The gate on a database that compares names without case, accents or trailing spaces."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mlflow.entities.model_registry import ModelVersionTag, RegisteredModelTag
from mlflow.exceptions import MlflowException
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

from candor_mlflow.store import build_store
from candor_registry.gate.schema import tags
from tests.gate import builders
from tests.plugins.conftest import keyed_team, on_server
from tests.plugins.loose_sqlite import loose_names
from tests.plugins.team import (
    FAILING,
    UNSIGNED,
    Team,
    record_text,
    refused,
    waiver_text,
)

SPELLINGS = {
    "case": str.upper,
    "accent": lambda text: text.replace("o", "ó", 1).replace("a", "á", 1),
    "space": "{} ".format,
    "invisible": lambda text: f"{text[0]}\u200b{text[1:]}",
}
VISIBLE = [SPELLINGS[each] for each in ("case", "accent", "space")]


@pytest.fixture(params=["in process", on_server("mysql")])
def teams(request, monkeypatch, tmp_path, empty_database):
    """A team behind the gate, and one with stock MLflow on the same database."""
    if request.param == "mysql":
        address = request.getfixturevalue("keyed_servers")("mysql")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        yield Team(address), Team(request.getfixturevalue("mysql"))
        return
    file = shutil.copy(empty_database, tmp_path / "loose.db")
    with loose_names(file):
        stock = Team(f"sqlite:///{file}")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", stock.address)
        yield keyed_team(stock.address, tmp_path, monkeypatch), stock


def test_no_spelling_of_a_name_sheds_its_protection(teams):
    team, stock = teams
    for spell in SPELLINGS.values():
        name = team.model("prod", governed=False)
        number, _ = team.version(name, scored=False)
        stock.client.set_registered_model_tag(spell(name), "a", "from before the gate")
        team.client.set_registered_model_tag(spell(name), "b", "through the gate")

        for given in (name, spell(name)):
            with refused(f"{name} is protected and cannot be deleted"):
                team.client.delete_registered_model(given)
            with refused("protected and cannot be renamed"):
                team.client.rename_registered_model(given, "elsewhere")
            with refused("no policy"):
                team.client.set_registered_model_alias(given, "champion", number)


def test_each_route_judges_the_model_that_the_database_finds(teams):
    team, stock = teams
    name = team.model("staging")
    for spell in SPELLINGS.values():
        other = spell(name)
        stock.client.set_registered_model_tag(other, "a", "from before the gate")
        blocked, location = stock.version(other, FAILING, minute=5)

        team.assert_unpromotable(other, blocked, "A scores 0.610")
        with refused("Only a newer record"):
            team.client.set_model_version_tag(other, blocked, tags.RECORD, record_text(location))
        with refused("cannot be deleted"):
            team.client.delete_model_version_tag(other, blocked, tags.RECORD)
        with refused("cannot be deleted"):
            team.client.delete_registered_model_tag(other, tags.POLICY)
        with refused("signed for another model"):
            team.set_policy(other, serial=2)
    team.assert_promotable(name, team.version(name, minute=6)[0])


def test_a_write_stores_the_models_own_spelling(teams):
    team, _ = teams
    name = team.model("staging")

    for spell in SPELLINGS.values():
        number, _ = team.version(spell(name))
        team.client.set_model_version_tag(spell(name), number, "owner", "imaging")

    found = team.client.search_model_versions(f"name = '{name}' AND tags.owner = 'imaging'")
    assert [each.name for each in found] == [name] * len(SPELLINGS)


def test_a_look_alike_cannot_take_a_protected_name(teams):
    team, stock = teams
    stand_in = team.model(governed=False)
    for spelling in ("accent", "invisible"):
        look_alike = SPELLINGS[spelling](f"prod-{spelling}-{stand_in}")

        with refused(f"for the protected name 'prod-.*{stand_in}"):
            team.client.create_registered_model(look_alike)
        with refused("protected name"):
            team.client.rename_registered_model(stand_in, look_alike)

        stock.client.create_registered_model(look_alike)
        team.assert_unpromotable(look_alike, team.version(look_alike)[0], "no policy")
        with refused("protected and cannot be deleted"):
            team.client.delete_registered_model(look_alike)
    team.client.rename_registered_model(stand_in, f"prüd-{stand_in}")
    team.client.delete_registered_model(f"prüd-{stand_in}")


def test_an_accent_makes_another_name_where_the_database_says_so(keyed):
    name = keyed.model("pród", governed=False)

    keyed.assert_promotable(name, keyed.version(name, scored=False)[0])
    keyed.client.delete_registered_model(name)


def test_a_look_alike_of_a_tag_replaces_nothing_and_counts_for_nothing(teams):
    team, _ = teams
    name = team.model()
    number, location = team.version(name, FAILING)
    passing = record_text(location, minute=9, signer=UNSIGNED)

    for spell in VISIBLE:
        with refused("cannot be deleted"):
            team.client.set_registered_model_tag(name, spell(tags.POLICY), "{}")
        with refused("cannot be deleted"):
            team.client.delete_registered_model_tag(name, spell(tags.POLICY))
        with refused("cannot be deleted"):
            team.client.set_model_version_tag(name, number, spell(tags.RECORD), passing)
        with refused("cannot be deleted"):
            team.client.delete_model_version_tag(name, number, spell(tags.RECORD))
        waiver = waiver_text(location, None, signer=UNSIGNED)
        team.client.set_model_version_tag(name, number, spell(tags.WAIVER), waiver)
        look_alike = {spell(tags.RECORD): record_text(location, minute=9)}
        twin = team.client.create_model_version(name, location, tags=look_alike).version

        team.assert_unpromotable(name, number, "A scores 0.610")
        team.assert_unpromotable(name, twin, "not been scored")


def test_a_look_alike_of_a_record_does_not_block_a_copy(teams):
    team, _ = teams
    name = team.model()
    number, location = team.version(name)

    team.client.create_model_version(name, location, tags={"Candor.Record": "a note"})

    team.assert_promotable(name, number)


def test_a_look_alike_of_the_prompt_tag_hides_nothing(teams):
    team, _ = teams
    name = team.model()
    number, _ = team.version(name, FAILING)

    for spell in VISIBLE:
        mark = {"name": name, "key": spell("mlflow.prompt.is_prompt"), "value": "true"}
        team.http("POST", "registered-models/set-tag", **mark)
        team.http("POST", "model-versions/set-tag", version=number, **mark)

        if team.app is None:  # only on MySQL does MLflow's search compare keys exactly
            assert len(team.client.search_registered_models(f"name = '{name}'")) == 1
            assert len(team.client.search_model_versions(f"name = '{name}'")) == 1
    exact = {"name": name, "key": "mlflow.prompt.is_prompt", "value": "true"}
    answer = team.http("POST", "registered-models/set-tag", **exact)
    assert "cannot be marked as a prompt" in answer.json()["message"]


@pytest.mark.parametrize(("free", "guarded"), [("candidate", "cándidate"), ("líve", "live")])
def test_a_free_alias_does_not_replace_its_guarded_look_alike(teams, free, guarded):
    team, _ = teams
    name = team.model(free_aliases=(free,))
    (passing, _), (blocked, _) = team.version(name), team.version(name, FAILING)

    team.client.set_registered_model_alias(name, free, blocked)
    with refused(f"cannot become @{guarded}"):
        team.client.set_registered_model_alias(name, guarded, blocked)
    team.client.set_registered_model_alias(name, guarded, passing)
    with refused(f"cannot become @{guarded}"):
        team.client.set_registered_model_alias(name, free, blocked)

    assert str(team.client.get_model_version_by_alias(name, guarded).version) == passing


def test_a_record_that_the_column_would_cut_is_refused(teams, monkeypatch):
    team, _ = teams
    if team.app:
        monkeypatch.setattr(team.client._get_registry_client().store, "version_tag_bytes", 65_535)
    name = team.model()
    number, location = team.version(name)
    fits, too_long = (
        record_text(location, {"A": {}, "Ж" * letters: {}}, minute=1)
        for letters in (30_000, 33_000)
    )

    with refused("candor.record has 6.,... bytes, and a tag holds 65,535"):
        team.client.set_model_version_tag(name, number, tags.RECORD, too_long)
    with refused("a tag holds 65,535"):
        team.client.create_model_version(name, location, tags={tags.RECORD: too_long})
    team.client.set_model_version_tag(name, number, tags.RECORD, fits)

    assert team.client.get_model_version(name, number).tags[tags.RECORD] == fits


@pytest.mark.slow
@pytest.mark.xdist_group("mysql")
def test_the_advice_for_a_long_record_works(mysql):
    team, store = Team(mysql), build_store(mysql)
    name = team.model(governed=False)
    number, _ = team.version(name)
    long = ModelVersionTag(tags.RECORD, "x" * 70_000)

    with pytest.raises(MlflowException, match="ALTER TABLE") as refusal:
        store.set_model_version_tag(name, number, long)
    with store.engine.begin() as connection:
        connection.exec_driver_sql(refusal.value.message.split("`")[1])
    try:
        build_store(mysql).set_model_version_tag(name, number, long)
        assert team.client.get_model_version(name, number).tags[tags.RECORD] == long.value
    finally:
        team.client.delete_registered_model(name)
        with store.engine.begin() as connection:
            connection.exec_driver_sql("ALTER TABLE model_version_tags MODIFY value TEXT")


@pytest.mark.slow
@pytest.mark.xdist_group("mysql")
def test_a_check_sees_the_policy_that_was_committed_while_it_waited(mysql):
    team, store = Team(mysql), build_store(mysql)
    name = team.model()
    number, _ = team.version(name)
    strict = UNSIGNED.dump(builders.policy(model=name, serial=2, max_score=0.2))
    waiting = "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'UPDATE%%'"

    with ThreadPoolExecutor(1) as pool, store.engine.connect() as watcher:
        with store.transaction(name):
            SqlAlchemyStore.set_registered_model_tag(
                store, name, RegisteredModelTag(tags.POLICY, strict)
            )
            alias = pool.submit(store.set_registered_model_alias, name.upper(), "live", number)
            while not (alias.done() or watcher.exec_driver_sql(waiting).scalar()):
                time.sleep(0.01)
        with refused("no better than the limit"):
            alias.result()
