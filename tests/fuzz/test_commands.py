"""A damaged or a newer document, through the commands and the guarded store."""

import json
from pathlib import Path

import pytest

from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.schema import tags
from tests.formats import inputs
from tests.formats.frozen import FIRST
from tests.plugins.team import FAILING, UNSIGNED, Team, record_text, refused, waiver_text

NEWER = '{"schema": 9, "score": NaN}'
BROKEN = {
    "damaged": ('{"schema": 1, "score"', "is damaged"),
    "newer": (NEWER, "Upgrade candor-registry"),
}
WAIVER = tags.waiver_tag("A")
REPORTS = ("--json", "r.json", "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")


@pytest.fixture
def plain(client):
    """Past the guard, as a server without it or a later release would write."""
    return Team(client.tracking_uri)


def put(team, name, key, text):
    if key == tags.POLICY:
        team.client.set_registered_model_tag(name, key, text)
    else:
        team.client.set_model_version_tag(name, "1", key, text)


@pytest.mark.parametrize("kind", BROKEN)
@pytest.mark.parametrize("key", [tags.POLICY, tags.RECORD, WAIVER])
def test_it_blocks_everywhere_and_says_why(cli, plain, keyless, key, kind):
    text, reason = BROKEN[kind]
    name = plain.model()
    _, location = plain.version(name, FAILING)
    put(plain, name, WAIVER, waiver_text(location))
    keyless.client.set_registered_model_alias(name, "held", "1")
    put(plain, name, key, text)
    uri = f"models:/{name}/1"

    assert reason in cli("gate", uri, *REPORTS, expect=1).out
    assert all(reason in Path(file).read_text() for file in REPORTS[1::2])
    assert reason in cli("promote", uri, "--alias", "champion", expect=1).out
    assert reason in cli("audit", expect=1).out
    compared = cli("compare", "--model", name, expect=2 if key == tags.RECORD else 0)
    assert reason in compared.err if key == tags.RECORD else "blocked" in compared.out
    with refused(reason):
        keyless.client.set_registered_model_alias(name, "champion", "1")


def test_the_guard_keeps_what_is_newer(plain, keyless):
    name = plain.model()
    _, location = plain.version(name)
    part = f"{tags.POLICY}.2-abc.0"
    plain.client.set_registered_model_tag(name, part, "text")
    for key in (tags.RECORD, WAIVER, tags.POLICY):
        put(plain, name, key, NEWER)

    for write in (
        lambda: put(keyless, name, tags.RECORD, record_text(location)),
        lambda: put(keyless, name, WAIVER, waiver_text(location)),
        lambda: keyless.set_policy(name, serial=9),
        lambda: keyless.client.delete_model_version_tag(name, "1", tags.RECORD),
        lambda: keyless.client.delete_registered_model_tag(name, part),
    ):
        with refused("newer format"):
            write()
    keyless.client.set_registered_model_tag(name, "team", "any other tag may change")


def test_the_commands_keep_what_is_newer_and_replace_what_is_damaged(cli, plain):
    inputs.write_data(Path())
    inputs.write_encoder(Path("first"))
    Path("candor.yaml").write_bytes((FIRST / "candor.yaml").read_bytes())
    cli("evaluate", expect=1)
    uri = "models:/chest/1"

    for key, command, code in (
        (tags.POLICY, ["register"], 0),
        (tags.RECORD, ["evaluate", uri], 1),
        (tags.WAIVER, ["waive", uri, "--all", "--reason", "x", "--until", "2999-01-01"], 0),
    ):
        put(plain, "chest", key, NEWER)
        for arguments in [command, ["evaluate"]][: 1 if key == tags.WAIVER else 2]:
            error = cli(*arguments, expect=3).err
            assert "Upgrade candor-registry" in error
            assert "sets a new one" not in error
        model = plain.client.get_registered_model("chest")
        assert (model.tags | plain.client.get_model_version("chest", "1").tags)[key] == NEWER
        put(plain, "chest", key, "{")
        cli(*command, expect=code)
    assert cli("gate", uri, "--json", "-").json["candidates"][0]["findings"]["Red"]["score"] < 0.1


@pytest.mark.parametrize("kind", BROKEN)
def test_a_pass_does_not_outlive_an_unreadable_record_of_a_copy(cli, plain, kind):
    broken, reason = BROKEN[kind]
    name, run = plain.model(), plain.client.create_run("0").info.run_id
    for text in (record_text("s3://bucket/one", signer=UNSIGNED), broken):
        plain.client.create_model_version(name, "s3://bucket/one", run, {tags.RECORD: text})
        done = cli("gate", f"models:/{name}/1", expect=int(text == broken))

    assert "A related version" in done.out
    assert reason in done.out


@pytest.mark.parametrize("kind", BROKEN)
def test_an_unreadable_status_is_not_a_server_without_the_gate(cli, keyless, monkeypatch, kind):
    text, reason = BROKEN[kind]
    keyless.model()
    monkeypatch.setattr("candor_mlflow.store.status_message", lambda *_, **__: REFUSAL_MARK + text)

    assert reason in cli("audit", expect=3).err


def test_compare_does_not_write_over_a_newer_result(cli):
    Path("later.json").write_text(json.dumps({"schema": 2}))

    cli("compare", FIRST / "result.json", "--json", "later.json", expect=2)

    assert json.loads(Path("later.json").read_text()) == {"schema": 2}
