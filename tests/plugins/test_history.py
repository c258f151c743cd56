"""What the guarded server adds to a history, and which changes to one it refuses."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from mlflow import MlflowClient

from candor_mlflow.history_rows import HistoryStore
from candor_registry.gate.history import changes
from candor_registry.gate.history.changes import Change
from candor_registry.gate.history.entries import Basis, make_entry
from candor_registry.gate.history.wording import who
from candor_registry.gate.history.writer import DAMAGED
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.history import APPEND, ENTRY, LINK, entry_tags
from tests.gate import builders
from tests.history.support import history_of, problems, record_scores, story, use_keys
from tests.plugins import servers
from tests.plugins.team import (
    ADMIN,
    CI,
    FAILING,
    STRANGER,
    UNSIGNED,
    Team,
    record_text,
    refused,
    waiver_text,
)


def test_changes_from_the_ui_or_curl_are_recorded_with_what_they_rested_on(team):
    client, name, prod = team.client, team.model(), team.model()
    team.version(name)
    _, place = team.version(name, FAILING, revision="b")
    alias = {"name": name, "alias": "champion"}
    for number, status in (("1", 200), ("01", 200), ("2", 400)):
        answer = team.http("POST", "registered-models/alias", version=number, **alias)
        assert answer.status_code == status
    client.set_model_version_tag(name, "2", "candor.waiver.A", waiver_text(place))
    client.set_registered_model_alias(name, "champion", "2")
    for number in "12":
        client.transition_model_version_stage(name, number, "production", True)
    client.copy_model_version(f"models:/{name}/1", prod)
    client.delete_model_version_tag(name, "2", "candor.waiver.A")
    client.set_registered_model_alias(name, "challenger", "2")
    for _ in range(2):
        client.delete_registered_model_alias(name, "challenger")
    client.delete_model_version(name, "2")
    team.set_policy(name, serial=2, fingerprint="data2")

    assert story(name, "name", "previous") == [
        ("policy", None, None, None),
        ("evaluation", "1", None, None),
        ("evaluation", "2", None, None),
        ("alias", "1", "champion", None),
        ("waiver", "2", "candor.waiver.A", None),
        ("alias", "2", "champion", "1"),
        ("stage", "1", "Production", None),
        ("stage", "1", "Archived", "Production"),
        ("stage", "2", "Production", None),
        ("copy_sent", "1", None, None),
        ("waiver_withdrawn", "2", "candor.waiver.A", None),
        ("alias", "2", "challenger", None),
        ("alias_removed", "2", "challenger", None),
        ("alias_removed", "2", "champion", None),
        ("version_deleted", "2", None, None),
        ("policy", None, None, None),
    ]
    assert story(prod, "other")[1:] == [("copy", "1", f"models:/{name}/1")]
    events = history_of(name).events
    assert {each.entry.via for each in events} == {"server"}
    assert [index for index, each in enumerate(events) if each.is_promotion] == [3, 5, 6, 8, 9]
    waived = events[5]
    assert (waived.entry.verdict, waived.policy.serial) == ("pass", 1)
    assert (waived.record.findings["A"].score, waived.waivers) == (0.61, (events[10].waiver,))


def test_commands_and_the_server_make_one_event_of_each_change(team, cli, monkeypatch, tmp_path):
    """The policy and the record are longer than any model tag, and than one part."""
    many = {f"finding {index} \N{LUNGS}": {} for index in range(14)}
    name = team.model(governed=False)
    team.set_policy(
        name, many, subgroups={"sex": "none_failed"}, values="ABCDEFGHIJKLMNOPQRSTUVWXY"
    )
    sexes = builders.attribute(dict.fromkeys("ABCDEFGHIJKLMNOPQRSTUVWXY", 0.3), tuple(many))
    team.version(name, many, subgroups={"sex": sexes})
    monkeypatch.setenv("GITHUB_TRIGGERING_ACTOR", "ci-bot")
    use_keys(monkeypatch, tmp_path, CI, ADMIN, CI)
    record_scores(name, "1")
    use_keys(monkeypatch, tmp_path, None, ADMIN, CI)

    assert "Warning" not in cli("promote", f"models:/{name}/1", "--alias", "champion").err

    found = history_of(name)
    assert [(each.entry.action, each.by, each.proof) for each in found.events] == [
        ("policy", None, "sealed"),
        ("evaluation", "ci-bot", "signed"),
        ("alias", "ci-bot", "none"),
    ]
    assert (found.problems, len(found.events[-1].record.by_scope())) == ([], 14 * 26)


def test_a_history_cannot_be_edited(team):
    client, name = team.client, team.model()
    history, other = history_of(name).stored_in, team.model(governed=False)

    for write, *arguments in [
        (client.set_prompt_version_tag, history, 1, ENTRY, "{}"),
        (client.delete_prompt_version_tag, history, 1, ENTRY),
        (client.delete_prompt_version, history, "1"),
        (client.delete_prompt_tag, history, "mlflow.prompt.is_prompt"),
        (client.create_prompt_version, history, "no entry"),
        (client.rename_registered_model, other, history + "0"),
        (client.delete_registered_model_tag, name, LINK),
        (client.set_registered_model_tag, name, LINK, history.replace(name, "other")),
        (client.set_registered_model_tag, name, APPEND, "[]"),
    ]:
        with refused("(history|entries)"):
            write(*arguments)
    rename = team.http("POST", "registered-models/rename", name=history, new_name="x" + other)
    delete = team.http("DELETE", "registered-models/delete", name=history)
    assert (rename.status_code, delete.status_code) == (400, 400)
    assert story(name) == [("policy", None)]

    client.delete_registered_model(name)
    assert story(history) == [("policy", None)]
    assert team.http("DELETE", "registered-models/delete", name=history).status_code == 200


@pytest.mark.parametrize("way", ["version", "tag"])
def test_which_entries_a_client_may_add(keyed, way):
    name = keyed.model()
    history = history_of(name).stored_in

    def add(change, signer, *, via="command", owner=name, **fields):
        entry, _ = make_entry(history, owner, change, Basis(), via, "someone")
        stored = entry_tags(signer.dump(entry.model_copy(update=fields)), change.changes, [])
        if way == "tag":
            keyed.client.set_registered_model_tag(owner, APPEND, json.dumps(stored))
        else:
            keyed.client.create_prompt_version(history, "text", tags=stored)

    promotion = changes.alias_set("champion", "1")
    for why, change, signer, options in [
        ("trusted key", promotion, UNSIGNED, {}),
        ("trusted key", promotion, STRANGER, {}),
        ("trusted key", promotion, UNSIGNED, {"via": "found"}),
        ("trusted key", Change("resigned"), UNSIGNED, {}),
        ("own name", promotion, ADMIN, {"via": "server"}),
        ("admin key", Change("policy"), CI, {}),
        ("follows another", promotion, CI, {"follows": {1: "0" * 32}}),
        ("follows another", promotion, CI, {"follows": {1: DAMAGED}}),
        ("follows another", promotion, CI, {"follows": {2: DAMAGED}}),
        ("another model|its model", promotion, CI, {"owner": keyed.model()}),
    ]:
        with refused(f"({why})"):
            add(change, signer, **options)
    add(Change("evaluation"), UNSIGNED)
    assert story(name) == [("policy", None), ("evaluation", None)]
    assert APPEND not in keyed.client.get_registered_model(name).tags

    MlflowClient(keyed.address, keyed.address).set_prompt_version_tag(history, 2, ENTRY, "{")
    add(Change("resigned"), CI, follows={2: DAMAGED})
    assert problems(name) == [("edited", 2)]


def test_a_change_whose_entry_cannot_be_stored_is_undone(keyed, monkeypatch):
    name = keyed.model()
    keyed.version(name)
    monkeypatch.setattr(HistoryStore, "add_entry", lambda *_, **__: 1 / 0)

    with pytest.raises(Exception, match="division by zero"):
        keyed.client.set_registered_model_alias(name, "champion", "1")

    assert keyed.client.get_registered_model(name).aliases == {}


def test_what_was_stored_without_the_server_is_kept_before_it_is_replaced(keyed):
    stock = Team(keyed.address)
    name = stock.model()
    _, place = stock.version(name)
    stock.client.transition_model_version_stage(name, "1", "Staging")

    newer = record_text(place, FAILING, minute=1)
    keyed.client.set_model_version_tag(name, "1", tags.RECORD, newer)

    assert story(name, "via", "verdict") == [
        ("policy", None, "found", None),
        ("evaluation", "1", "found", "pass"),
        ("stage", "1", "found", "pass"),
        ("evaluation", "1", "server", "blocked"),
    ]


def test_a_model_without_a_policy_gets_no_history(keyed):
    name = keyed.model(governed=False)
    keyed.assert_promotable(name, keyed.version(name)[0])
    keyed.client.copy_model_version(f"models:/{name}/1", name)
    keyed.client.delete_model_version(name, "1")

    assert list(keyed.client.search_prompts()) == []


@pytest.mark.slow
def test_writers_at_once_lose_no_entry(team):
    one, two = team.model(), team.model()
    for name in (one, two):
        team.version(name)

    def write(index):
        source, target = (one, two) if index % 2 else (two, one)
        team.client.set_registered_model_alias(source, f"alias{index}", "1")
        team.client.create_model_version(
            target,
            f"models:/{source}/1",
            tags=team.client.get_model_version(source, "1").tags,
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(8)))

    for name in (one, two):
        later = story(name, "via")[2:]
        assert sorted(each[::2] for each in later) == [
            (action, "server") for action in ("alias", "copy", "copy_sent") for _ in range(4)
        ]


@pytest.mark.slow
def test_basic_auth_names_the_account_and_the_right_to_edit_the_model_is_enough(
    cli, client, monkeypatch, tmp_path
):
    from mlflow.server.auth.client import AuthServiceClient

    password = "a-password-for-this-test"
    command = [*servers.CANDOR_SERVER, "--app-name", "basic-auth"]
    command += ["--backend-store-uri", client.tracking_uri]
    secrets = {"MLFLOW_FLASK_SERVER_SECRET_KEY": "test", "MLFLOW_AUTH_ADMIN_PASSWORD": password}
    with servers.mlflow_server(command, tmp_path, **secrets) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        team, accounts = Team(address), AuthServiceClient(address)
        name = team.model()
        team.version(name)
        accounts.create_user("pipeline", password)
        accounts.grant_user_permission("pipeline", "registered_model", name, "EDIT")
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "pipeline")
        monkeypatch.setenv("GITHUB_TRIGGERING_ACTOR", "ci-bot")

        assert "Warning" not in cli("promote", f"models:/{name}/1", "--alias", "champion").err
        Team(address).client.set_registered_model_alias(name, "live", "1")

        assert [who(each) for each in history_of(name).events] == [
            "admin",
            "admin",
            "ci-bot (as pipeline)",
            "pipeline",
        ]
