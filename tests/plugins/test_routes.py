"""Every way to promote, against the guarded store in this process and against real servers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry.gate.schema import tags
from tests.plugins.team import ADMIN, FAILING, record_text, refused, waiver_text


def test_blocked_unscored_and_stale_versions_are_refused(team):
    name = team.model()

    team.assert_unpromotable(name, team.version(name, FAILING)[0], "A scores 0.610.*Try another")
    team.assert_unpromotable(name, team.version(name, scored=False)[0], "not been scored.*evaluate")
    team.assert_unpromotable(name, team.version(name, data="data0")[0], "other data")


def test_passing_and_waived_versions_go_through(team):
    name = team.model()
    team.assert_promotable(name, team.version(name)[0])

    number, location = team.version(name, FAILING)
    team.client.set_model_version_tag(name, number, "candor.waiver.A", waiver_text(location))
    team.assert_promotable(name, number)


def test_what_is_not_a_promotion_is_free(team):
    name = team.model()
    number, _ = team.version(name, FAILING)

    for alias in ("candidate", "Challenger"):
        team.client.set_registered_model_alias(name, alias, number)
    team.client.transition_model_version_stage(name, number, "Archived")
    team.client.set_model_version_tag(name, number, "owner", "imaging")
    team.client.set_registered_model_tag(name, "owner", "imaging")
    team.client.delete_registered_model_tag(name, "owner")

    stored = team.client.get_model_version(name, number)
    assert (sorted(stored.aliases), stored.current_stage) == (
        ["Challenger", "candidate"],
        "Archived",
    )


def test_a_model_without_a_policy_is_untouched(team):
    name = team.model(governed=False)
    number, _ = team.version(name, scored=False)

    team.client.set_model_version_tag(name, number, tags.RECORD, "anything")
    team.assert_promotable(name, number)
    team.client.rename_registered_model(name, f"{name}-renamed")
    team.client.delete_registered_model(f"{name}-renamed")

    missing = team.http("POST", "registered-models/alias", name=name, alias="a", version="1")
    assert (missing.status_code, missing.json()["error_code"]) == (404, "RESOURCE_DOES_NOT_EXIST")


def test_a_copy_must_pass_the_policy_of_its_new_model_too(team):
    name, strict = team.model(), team.model(max_score=0.2)
    number, _ = team.version(name)

    with refused("no better than the limit"):
        team.client.copy_model_version(f"models:/{name}/{number}", strict)
    copy = team.client.copy_model_version(f"models:/{name}/{number}", team.model())
    assert int(copy.version) == 1


def test_a_blocked_version_may_be_copied_within_its_model_and_stays_blocked(team):
    name = team.model()
    number, _ = team.version(name, FAILING)

    copy = team.client.copy_model_version(f"models:/{name}/{number}", name)

    team.assert_unpromotable(name, copy.version, "A scores 0.610")


def test_admit_passing_makes_latest_safe(team):
    name = team.model(admit="passing")

    assert team.version(name)[0] == "1"
    for options in ({"findings": FAILING}, {"scored": False}):
        with refused("only if it passes"):
            team.version(name, **options)
    assert team.version(name)[0] == "2"


def test_a_refusal_fits_a_dialog_however_many_findings_block(team):
    findings = {f"Finding {index}": {} for index in range(40)}
    name = team.model(findings=findings)
    number, _ = team.version(name, dict.fromkeys(findings, FAILING["A"]))

    response = team.http("POST", "registered-models/alias", name=name, alias="a", version=number)

    assert "37 more findings" in response.json()["message"]
    assert len(response.json()["message"]) < 500


def test_of_racing_records_the_newest_stays(team):
    name = team.model()
    number, location = team.version(name)
    records = [record_text(location, minute=minute) for minute in range(8, 0, -1)]

    def write(text):
        body = {"name": name, "version": number, "key": tags.RECORD, "value": text}
        return team.http("POST", "model-versions/set-tag", **body).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write, records)) <= {200, 400}

    assert team.client.get_model_version(name, number).tags[tags.RECORD] == records[0]


@pytest.mark.slow
@pytest.mark.xdist_group("postgresql")
@pytest.mark.parametrize("team", ["postgresql"], indirect=True)  # SQLite ignores a tag's length
def test_two_hundred_findings_and_an_update_that_is_cut_off(
    cli, study, encoders, team, monkeypatch
):
    names = ["Nodule (calcified), <5 mm", "Пневмоторакс", *(f"Finding {i}" for i in range(198))]
    name = team.model(governed=False)
    findings = {each: {"column": "Red"} for each in names}
    monkeypatch.setenv("CANDOR_SIGNING_KEY", ADMIN.key.text())
    study.configure(model=name, findings=findings)
    cli("evaluate", encoders.sharp, "--promote", "champion")
    parts = len(team.client.get_registered_model(name).tags)
    assert parts > 5
    assert "candor.score.Пневмоторакс" in team.client.get_model_version(name, "1").tags

    write, written = MlflowClient.set_registered_model_tag, []

    def cut_off(*arguments):
        if len(written) == 3:
            raise MlflowException("connection lost")
        written.append(write(*arguments))

    study.configure(model=name, findings=findings, gate={"min_patients": 50})
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "set_registered_model_tag", cut_off)
        cli("register", expect=3)
    assert (
        list(cli("gate", f"models:/{name}/1", "--json", "-").json["candidates"][0]["findings"])
        == names
    )
    team.client.set_registered_model_alias(name, "still-passes", "1")
    part = min(key for key in team.client.get_registered_model(name).tags if ".1-" in key)
    with refused("keeps its policy"):
        team.client.delete_registered_model_tag(name, part)

    study.configure(model=name, findings=findings, gate={"min_patients": 60})
    cli("register")
    assert len(team.client.get_registered_model(name).tags) == parts
    with refused(r"Nodule \(calcified\), <5 mm has 8 positive"):
        team.client.set_registered_model_alias(name, "later", "1")


@pytest.mark.parametrize("spelling", ["+1", "01", 1])
def test_without_keys_the_gate_stops_mistakes(keyless, spelling):
    name = keyless.model()
    keyless.version(name, FAILING)
    keyless.client.set_model_version_tag(name, "1", tags.VERDICT, "pass")

    keyless.assert_unpromotable(name, "1", "A scores 0.610")
    with refused("version 1 cannot"):
        keyless.client.set_registered_model_alias(name, "champion", spelling)
    with refused("cannot be deleted"):
        keyless.client.delete_registered_model_tag(name, tags.POLICY)
    keyless.version(name)
    keyless.client.rename_registered_model(name, "renamed")
    keyless.assert_promotable("renamed", "2")


def test_real_prompts_are_untouched(keyless):
    keyless.client.register_prompt("greeting", "Hello {{name}}")
    keyless.client.set_prompt_alias("greeting", "production", 1)

    assert keyless.client.load_prompt("prompts:/greeting@production").template == "Hello {{name}}"
