"""The history that the commands write, on stock MLflow and through the guarded store."""

import json
from collections import OrderedDict
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import PERMISSION_DENIED

from candor_registry.gate.schema import tags
from tests.compatibility import project
from tests.compatibility.storage import RELEASES, read_json, restore
from tests.faults.support import writes_through
from tests.formats.portable import pin_timm_release
from tests.history.support import history_of, story
from tests.plugins.team import FAILING, UNSIGNED, Team, record_text
from tests.registry.conftest import mlflow  # noqa: F401

WAIVE = ("waive", "models:/m/1", "--all", "--reason", "[b]rollback", "--until", "2999-01-01")


def artifact(client, run_id, path):
    return Path(client.download_artifacts(run_id, path)).read_text()


@pytest.mark.slow
def test_the_first_promotion_outlives_new_data_and_new_scores(
    cli,
    study,
    encoders,
    mlflow,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setenv("GITHUB_TRIGGERING_ACTOR", "ci-bot")
    first = cli("evaluate", encoders.sharp, "--promote", "champion", "--json", "-").json
    scored = mlflow.stock.get_model_version("m", "1")
    study.grow(12)
    cli("register", "--rescore")
    cli(*WAIVE, "--by", "board")

    shown, document = cli("history", "--model", "m"), cli("history", "--model", "m", "--json", "-")

    events = document.json["events"]
    assert [(each["action"], each["by"], each["via"]) for each in events] == [
        (action, "ci-bot", "command")
        for action in ("policy", "evaluation", "alias", "policy", "evaluation", "waiver")
    ]
    assert {len(each["entries"]) for each in events} == {2 if mlflow.is_guarded else 1}
    _, old, promotion, _, new, waiver = events
    assert (promotion["verdict"], promotion["policy"]["serial"]) == ("pass", 1)
    assert promotion["record"] == json.loads(scored.tags[tags.RECORD]) != new["record"]
    assert (waiver["waiver"]["by"], document.json["from_creation"]) == ("board", True)
    for text in ("with its first policy", "Version 1 became @champion", '"[b]rollback"'):
        assert text in shown.out

    def logged(folder, name):
        return artifact(mlflow.stock, scored.run_id, f"{folder}/{name}")

    kept = json.loads(logged(old["folder"], "result.json"))
    assert kept["candidates"][0]["findings"] == first["candidates"][0]["findings"]
    for name in ("result.json", "report.html", "data_checks.json"):
        assert logged(old["folder"], name) != logged(new["folder"], name) == logged("candor", name)


@pytest.mark.slow
@pytest.mark.parametrize("store", ["stock", "guarded"])
def test_a_model_of_the_last_release_keeps_what_its_champion_rested_on(
    cli, empty_database, monkeypatch, tmp_path, store
):
    restore(RELEASES[0], empty_database)
    # MLflow remembers each run's folder by its id, and other tests restore the same runs.
    monkeypatch.setattr(
        "mlflow.tracking._tracking_service.utils._artifact_repos_cache", OrderedDict()
    )
    project.connect(monkeypatch)
    pin_timm_release(
        monkeypatch, tmp_path / "site", read_json(RELEASES[0] / "expected.json")["timm"]
    )
    if store == "stock":
        monkeypatch.delenv("MLFLOW_REGISTRY_URI")
    project.add_key("admin")
    monkeypatch.setenv("CANDOR_SIGNING_KEY", "admin/candor.key")
    name = project.MODEL
    assert "only what it holds now" in cli("history", "--model", name).out
    before = history_of(name)
    [held] = [each for each in before.events if each.entry.name == "champion"]
    assert (before.started_at, held.numbers, held.entry.verdict) == (None, (), "pass")

    cli("register", "--admit", "passing")
    cli("evaluate", f"models:/{name}/1")

    after = history_of(name)
    [kept] = [each for each in after.events if each.entry.name == "champion"]
    assert (kept.policy, kept.record, kept.entry.verdict) == (held.policy, held.record, "pass")
    assert (kept.entry.via, kept.proof, kept.at, after.problems) == ("found", "signed", None, [])
    scorings = [each.record for each in after.of_version("1") if each.entry.action == "evaluation"]
    assert (len(scorings), scorings[0]) == (2, held.record)
    assert sum(each.entry.action == "waiver" for each in after.events) == 2
    assert "Of the time before" in cli("history", "--model", name).out
    version = project.versions()[f"{name}/1"]
    earlier = artifact(MlflowClient(), version.run_id, "candor/evaluations/earlier/result.json")
    assert earlier != artifact(MlflowClient(), version.run_id, "candor/result.json")


@pytest.fixture
def stock(client):
    """Stock MLflow with the model `m`, whose two passing versions no command has seen."""
    team = Team(client.tracking_uri)
    client.create_registered_model("m")
    team.set_policy("m", signer=UNSIGNED)
    team.places = [team.version("m", signer=UNSIGNED, revision=each)[1] for each in "ab"]
    return team


def test_changes_made_around_the_commands_show_as_found(cli, stock):
    cli("promote", "models:/m/1", "--alias", "champion")
    stock.client.set_registered_model_alias("m", "champion", "2")
    assert story("m", "via")[-1] == ("alias", "2", "found")

    cli("promote", "models:/m/1", "--alias", "champion")
    cli("promote", "models:/m/1", "--alias", "champion")
    stock.client.delete_registered_model_alias("m", "champion")

    assert [each for each in story("m", "via", "previous") if "alias" in each[0]] == [
        ("alias", "1", "command", None),
        ("alias", "2", "found", None),
        ("alias", "1", "command", "2"),
        ("alias_removed", "1", "found", None),
    ]


def test_a_copy_shows_in_both_models(cli, stock):
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/2", "--to", "prod", "--alias", "live")

    assert ("copy_sent", "2", "models:/prod/1") in story("m", "other")
    assert story("prod", "other")[1:] == [("copy", "1", "models:/m/2"), ("alias", "1", None)]


def failing(write_name, error):
    def hook(name, arguments, write):
        if name == write_name:
            raise error
        return write()

    return writes_through(hook)


def test_a_promotion_that_fails_leaves_no_entry_and_one_without_its_entry_is_found(cli, stock):
    with failing("set_registered_model_alias", MlflowException("The write failed.")):
        cli("promote", "models:/m/1", "--alias", "champion", expect=3)
    assert "alias" not in dict(story())

    with failing("create_prompt_version", MlflowException("The write failed.")):
        promoted = cli("promote", "models:/m/1", "--alias", "champion")

    assert "Could not add this to the history" in promoted.err
    assert story("m", "via")[-1] == ("alias", "1", "found")


def test_an_entry_whose_reply_is_lost_counts_once(cli, stock):
    cli("promote", "models:/m/1", "--alias", "champion")
    lost = [MlflowException("The reply was lost.")]

    def hook(name, arguments, write):
        written = write()
        if name == "create_prompt_version" and lost:
            raise lost.pop()
        return written

    with writes_through(hook):
        cli("promote", "models:/m/2", "--alias", "champion")

    assert [each.numbers for each in history_of().events if each.is_promotion] == [(2,), (3, 4)]


def test_nothing_is_replaced_while_it_cannot_be_kept_unless_that_never_works(cli, stock):
    stock.client.set_registered_model_alias("m", "champion", "1")
    with failing("create_prompt_version", MlflowException("The write failed.")):
        cli("promote", "models:/m/2", "--alias", "champion", expect=3)
    assert stock.client.get_registered_model("m").aliases == {"champion": 1}

    with failing("create_prompt_version", MlflowException("No.", PERMISSION_DENIED)):
        promoted = cli("promote", "models:/m/2", "--alias", "champion")
    assert "Could not keep the earlier state" in promoted.err


def test_what_is_removed_by_hand_shows(cli, stock, monkeypatch):
    monkeypatch.setattr("candor_registry.workflows.waive.current_digest", lambda _: "d1")
    text = record_text(stock.places[0], FAILING, signer=UNSIGNED, revision="a")
    stock.client.set_model_version_tag("m", "1", tags.RECORD, text)
    cli(*WAIVE)
    cli("promote", "models:/m/1", "--alias", "champion")
    cli("promote", "models:/m/2", "--alias", "next")
    stock.client.delete_model_version_tag("m", "1", tags.WAIVER)
    stock.client.delete_model_version("m", 2)

    shown = cli("history", "--model", "m").out

    assert "Version 1 lost its waiver for the whole version" in shown
    assert {("version_deleted", "2"), ("alias_removed", "2")} < set(story())
    promotion = next(each for each in history_of().events if each.is_promotion)
    assert [each.reason for each in promotion.waivers] == ["[b]rollback"]
    assert (promotion.decision.passed, promotion.decision.findings["A"].score) == (True, 0.61)


def test_a_history_follows_a_rename_and_outlives_its_model(cli, stock):
    cli("promote", "models:/m/1", "--alias", "champion")
    stock.client.rename_registered_model("m", "it's new")
    kept = history_of("it's new")
    assert ("alias", "1", "command") in story("it's new", "via")
    assert [each.name for each in stock.client.search_registered_models()] == ["it's new"]

    old_tags = stock.client.get_registered_model("it's new").tags
    stock.client.delete_registered_model("it's new")
    stock.client.create_registered_model("m", old_tags)

    assert story("m", "via") == [("policy", None, "found")]
    assert story(kept.stored_in) == [("policy", None), ("alias", "1")]


def test_a_model_without_a_history_is_an_error(cli, client):
    assert "no registered model" in cli("history", "--model", "m", expect=2).err
    client.create_registered_model("m")
    assert "no history" in cli("history", "--model", "m", expect=2).err
