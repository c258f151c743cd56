"""`validate`, `register`, `gate` and `promote`."""

import json
import re
from pathlib import Path

import pytest


def stored_policy(client):
    return json.loads(client.get_registered_model("m").tags["candor.policy"])


def gated(client):
    return [
        name for name, each in stored_policy(client)["findings"].items() if each["gated_because"]
    ]


def test_validate_shows_what_each_finding_can_use(cli, study):
    study.save(study.table.assign(Few=[1, 0, 1, 0, 1] + [0] * 91))

    printed = cli("validate", "--finding", "Red", "--finding", "Few").out

    assert re.search(r"Red +8 +8.3% +yes: rare +8/48 +1/1 +enough", printed)
    assert re.search(r"Few +3 .* too few", printed)


def test_validate_lists_every_image_that_does_not_decode(cli, study):
    for name in ("images/001.png", "images/050.png"):
        Path(name).write_bytes(Path(name).read_bytes()[:100])

    assert re.search(r"001.png .* damaged.*050.png .* damaged", cli("validate", expect=2).err)


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        (["Red", "Blue"], ["Red"]),
        ({"Red": {"gate": False}, "Blue": {"gate": True}, "Hidden": None}, ["Blue"]),
        (["Blue", "Hidden"], ["Blue", "Hidden"]),
        ({"Blue": None, "Hidden": {"gate": False}}, ["Blue"]),
    ],
)
def test_which_findings_are_gated(cli, study, client, findings, expected):
    study.configure(findings=findings)

    printed = cli("register").out

    assert gated(client) == expected
    assert ("No finding is rare" in printed) == ("Red" not in findings)


def test_a_gate_with_nothing_to_check_is_an_error(cli, study, client):
    study.configure(findings={"Red": {"gate": False}})

    assert "nothing to check" in cli("register", expect=2).err


def test_only_gate_false_ungates_a_finding(cli, study, client):
    study.configure(findings={"Red": None, "Blue": {"gate": True}})
    cli("register")
    study.save(study.table.assign(Red=study.table.Hidden))

    cli("register")
    assert gated(client) == ["Red", "Blue"]

    study.configure(findings={"Red": {"gate": False}, "Blue": None})
    cli("register")
    assert gated(client) == ["Blue"]


def test_registering_twice_changes_nothing(cli, study, client):
    cli("register")

    assert "unchanged" in cli("register").out
    assert stored_policy(client)["serial"] == 1


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (lambda study: study.grow(4), "images: 96 -> 100"),
        (lambda study: study.configure(findings=["Blue"]), "finding Red: removed"),
        (lambda study: study.configure(gate={"confidence": 0.5}), "confidence: 0.95 -> 0.5"),
        (
            lambda study: study.configure(findings={"Red": {"gate": False}, "Blue": None}),
            "finding Red: gated: true -> false",
        ),
        (
            lambda study: study.save(study.table.assign(Red=study.table.Red[::-1].to_numpy())),
            "finding Red: other images are positive",
        ),
        (
            lambda study: study.configure(data={"labels": "labels.csv", "patient": "none"}),
            "data.patient: patient_id -> none",
        ),
    ],
)
def test_evaluate_refuses_what_differs_from_the_policy(
    cli, study, encoders, client, change, difference
):
    cli("register")
    change(study)

    message = cli("evaluate", encoders.sharp, expect=2).err

    assert difference in message
    assert "candor-registry register" in message
    assert client.search_model_versions() == []


@pytest.mark.slow
def test_gate_follows_todays_policy_without_data(cli, study, encoders, client):
    cli("evaluate", encoders.sharp, "--promote", "champion")
    study.configure(gate={"min_patients": 9})
    assert "Dry run" in cli("register", "--dry-run").out
    cli("gate", "models:/m@champion")

    assert "Version 1 holds @champion but does not pass" in cli("register").out
    alarm = cli("evaluate", encoders.sharp, expect=1).notice("blocked_but_promoted")
    assert alarm.values == {"holds": ["@champion"]}
    Path("candor.yaml").write_text("[")
    study.labels.unlink()

    (candidate,) = cli("gate", "models:/m/latest", "--json", "-", expect=1).json["candidates"]
    assert candidate["findings"]["Red"]["status"] == "too_few"
    assert client.get_model_version("m", "1").tags["candor.gate"] == "blocked"


@pytest.mark.slow
def test_new_data_makes_a_version_stale_until_it_is_scored_again(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.grow(12)
    cli("register")

    printed = cli("gate", "models:/m/1", expect=1).out
    assert "scored on other data" in printed
    assert "candor-registry evaluate models:/m/1" in printed
    assert "candor.score.Red" not in client.get_model_version("m", "1").tags

    cli("evaluate", "models:/m/1")
    cli("gate", "models:/m/1")
    run = client.get_run(client.get_model_version("m", "1").run_id)
    assert run.data.tags["candor.fingerprint"] == stored_policy(client)["data"]["fingerprint"]


@pytest.mark.slow
def test_promote_takes_only_what_passes(cli, study, encoders, client):
    cli("evaluate", encoders.sharp, encoders.blind, expect=1)
    passing_tags = client.get_model_version("m", "1").tags
    client.set_model_version_tag("m", "2", "candor.gate", "pass")
    client.create_model_version("m", "s3://bucket/unscored", tags={"candor.gate": "pass"})
    client.create_model_version("m", "s3://bucket/borrowed", tags=passing_tags)

    for number, reason in {
        2: "no better than chance",
        3: "not been scored",
        4: "other files",
    }.items():
        assert reason in cli("promote", f"models:/m/{number}", "--alias", "champion", expect=1).out
    assert client.get_registered_model("m").aliases == {}

    cli("promote", "models:/m/1", "--alias", "champion")
    assert int(client.get_model_version_by_alias("m", "champion").version) == 1
    assert "version 1" in cli("evaluate", encoders.sharp).out


def test_a_model_without_a_policy_never_passes(cli, client):
    client.create_registered_model("other")
    client.create_model_version("other", "s3://bucket/model")

    assert "no policy" in cli("gate", "models:/other/1", expect=1).out


@pytest.mark.parametrize(
    "uri", ["m/1", "models:/m", "models:/m/9", "models:/m@none", "models:/x/1"]
)
def test_a_version_that_is_not_there_is_the_users_error(cli, study, client, uri):
    cli("register")

    assert cli("gate", uri, "--json", "-", expect=2).json["verdict"] == "error"
