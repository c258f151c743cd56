"""`waive`, `audit`, `promote --to`, `register --rescore`, `keygen`, `resign` and `doctor`."""

import json
import shutil
import stat
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

WHY = ["--reason", "Agreed with [b]radiology[/b]", "--until", "2999-01-01"]


def files_of(client, number):
    return Path(client.get_model_version_download_uri("m", number).removeprefix("file://"))


def test_a_waiver_lets_one_finding_through_and_shows_in_every_report(cli, study, encoders, client):
    study.configure(findings={"Red": None, "Blue": {"gate": True}})
    cli("evaluate", encoders.blind, expect=1)

    assert "Blocked by Blue" in cli("waive", "models:/m/1", "--finding", "red", *WHY).out
    cli("waive", "models:/m/1", "--finding", "Blue", *WHY)

    for command in (
        ["promote", "models:/m/1", "--alias", "champion"],
        ["gate", "models:/m/1"],
        ["evaluate", encoders.blind],
    ):
        finished = cli(*command)
        until = {n.subject: str(n.values["until"]) for n in finished.notices if n.code == "waived"}
        assert until == {"Blue": "2999-01-01", "Red": "2999-01-01"}
        assert all(each in finished.out for each in finished.notices)
    assert "Waived until 2999-01-01: Red (Agreed with [b]radiology[/b])" in cli("audit").out
    assert client.get_model_version("m", "1").tags["candor.gate"] == "pass"

    waiver = client.get_model_version("m", "1").tags["candor.waiver.Red"]
    client.set_model_version_tag("m", "1", "candor.waiver.Red", waiver.replace("2999", "2020"))
    assert "expired" in cli("audit", expect=1).out


def test_only_a_whole_waiver_lets_a_stale_version_through(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.grow(4)
    cli("register")

    cli("waive", "models:/m/1", "--finding", "Red", *WHY)
    cli("gate", "models:/m/1", expect=1)
    cli("waive", "models:/m/1", "--all", *WHY)
    notices = cli("promote", "models:/m/1", "--alias", "champion").notices
    assert {each.subject for each in notices if each.code == "waived"} == {None, "Red"}


def test_wrong_waivers_write_nothing(cli, study, client):
    cli("register")
    client.create_model_version("m", "s3://bucket/model")

    for arguments, message in [
        (WHY, "either --finding NAME or --all"),
        (["--finding", "Red", "--finding", "Blu", *WHY], "Did you mean 'Blue'"),
        (["--all", "--reason", " ", "--until", "2999-01-01"], "must say why"),
        (["--all", "--reason", "x", "--until", "2020-01-01"], "has passed"),
        (["--all", "--reason", "x", "--until", "01/02/2999"], "does not match"),
    ]:
        assert message in cli("waive", "models:/m/1", *arguments, expect=2).err
    assert client.get_model_version("m", "1").tags == {}


def test_audit_finds_what_would_not_pass_today(cli, study, encoders, client):
    assert "No model has a policy" in cli("audit", expect=2).err
    cli("evaluate", encoders.sharp, encoders.keen, encoders.blind, expect=1)
    client.set_registered_model_alias("m", "champion", "1")
    client.transition_model_version_stage("m", "2", "Staging")
    client.set_registered_model_alias("m", "candidate", "3")
    assert "signatures unchecked" in cli("audit").out

    client.set_registered_model_alias("m", "sneaked-in", "3")
    (files_of(client, "1") / "data/encoder/weights/config.json").write_text("{}")
    shutil.rmtree(files_of(client, "2"))

    found = cli("audit", "--model", "m", "--json", "-", expect=1).json
    assert [(each["holds"], each["reasons"]) for each in found["candidates"]] == [
        (["@champion"], ["The version's files changed after it was scored."]),
        (["Staging"], ["The version's files are gone."]),
        (["@sneaked-in"], ["Red scores 0.500, no better than chance (0.5)."]),
    ]


def test_a_copy_is_judged_by_both_policies_and_made_once(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.configure(gate={"min_patients": 9})
    cli("register", "--model", "strict")
    cli("register", "--model", "prod", "--from", "m", "--admit", "passing")
    command = ["promote", "models:/m/1", "--alias", "champion", "--to"]

    assert "Under the policy of strict" in cli(*command, "strict", expect=1).out
    for _ in range(2):
        assert "models:/prod@champion is now version 1" in cli(*command, "prod").out
    assert cli(*command, "unguarded").notice("target_unguarded").subject == "unguarded"

    study.configure()
    assert cli("evaluate", encoders.blind, "--model", "prod", expect=1).notice("run_only")
    assert len(client.search_model_versions()) == 3


def test_rescore_takes_holders_and_what_passed_even_after_a_plain_register(
    cli, study, encoders, client
):
    cli("evaluate", encoders.sharp, encoders.blind, encoders.keen, expect=1)
    (files_of(client, "3") / "requirements.txt").write_text("changed")
    study.grow(12)
    cli("register")

    def scored_on_new_data(number):
        record = json.loads(client.get_model_version("m", number).tags["candor.record"])
        return record["findings"]["Red"]["positives"] == 9

    assert "no longer has the files" in cli("register", "--rescore").err
    assert [scored_on_new_data(number) for number in "123"] == [True, False, False]
    client.set_registered_model_alias("m", "challenger", "2")
    cli("register", "--rescore")
    assert scored_on_new_data("2")


def test_keys_can_be_switched_on_for_an_existing_registry(
    cli, study, encoders, client, monkeypatch
):
    cli("evaluate", encoders.sharp, "--promote", "champion")
    printed = cli("keygen", "--out", "keys").out
    secret = Path("keys/candor.key").read_text()
    assert secret.strip() not in printed
    assert stat.S_IMODE(Path("keys/candor.key").stat().st_mode) == 0o600
    assert "already holds a key" in cli("keygen", "--out", "keys", expect=2).err

    monkeypatch.setenv("CANDOR_TRUSTED_KEYS", "keys/candor.pub")
    assert "policy is not signed" in cli("audit", expect=1).out
    assert "CANDOR_SIGNING_KEY" in cli("register", expect=2).err
    monkeypatch.setenv("CANDOR_SIGNING_KEY", secret)
    assert "Signed 0 documents" in cli("resign").out

    cli("register", "--rescore")
    assert "signatures unchecked" not in cli("audit").out


@pytest.mark.parametrize("key", ["candor-private-key:1:admin:c2VjcmV0", "c2VjcmV0", "\x01c2VjcmV0"])
def test_a_mangled_key_is_not_echoed(cli, study, client, monkeypatch, key):
    monkeypatch.setenv("CANDOR_SIGNING_KEY", key)

    assert "c2VjcmV0" not in cli("register", expect=2).err


def test_doctor_reports_every_check(cli, study, encoders, client):
    candidates = ["timm/resnet18.a1_in1k", encoders.sharp, "timm/no-such-encoder"]

    checks = cli("doctor", *candidates, "--device", "cpu", "--json", "-", expect=2).json["checks"]

    by_name = {each["check"]: each for each in checks}
    assert "Not enforced" in by_name["gate"]["detail"]
    assert "run on cpu" in by_name["device"]["detail"]
    assert [by_name[str(each)]["state"] for each in candidates] == ["ok", "ok", "error"]


def test_a_copy_follows_what_is_learnt_about_its_files(cli, study, encoders, keyless):
    def with_training_patients(*ids):
        Path("train.txt").write_text("\n".join(ids))
        study.configure(candidates=[{"encoder": "models:/m/1", "training_patients": "train.txt"}])

    cli("evaluate", encoders.sharp)
    with_training_patients("secret900", "secret901")
    cli("evaluate")
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/1", "--to", "prod", "--alias", "champion")

    study.grow(4)
    cli("register", "--rescore")
    cli("register", "--model", "prod", "--from", "m", "--rescore")
    cli("audit")

    with_training_patients("secret001", "secret901")
    cli("evaluate", expect=1)
    assert "trained on 1 patient" in cli("audit", "--model", "prod", expect=1).out
    cli("promote", "models:/prod/1", "--alias", "live", expect=1)
    cli("evaluate", "models:/prod/1", "--model", "prod", expect=1)


def test_an_overlap_in_a_copy_with_fewer_findings_blocks_the_original(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.configure(model="prod", findings=["Red"])
    cli("register")
    cli("promote", "models:/m/1", "--to", "prod", "--alias", "champion")
    Path("train.txt").write_text("secret001")
    candidate = {"encoder": "models:/prod/1", "training_patients": "train.txt"}
    study.configure(model="prod", findings=["Red"], candidates=[candidate])
    cli("evaluate", expect=1)

    assert "trained on 1 patient" in cli("gate", "models:/m/1", expect=1).out

    client.set_model_version_tag("m", "1", "candor.record", "damaged")
    study.configure()
    assert "trained on 1 patient" in cli("evaluate", "models:/m/1", expect=1).out


def test_another_models_config_does_not_loosen_production(cli, study, encoders, client):
    study.configure(gate={"admit": "any", "free_aliases": ["live"]})
    cli("register")
    study.configure(model="prod", gate={"admit": "passing", "free_aliases": []})
    cli("register", "--from", "m")
    study.configure(gate={"admit": "any", "free_aliases": ["live"]})

    assert (
        "admit passing; free aliases: none" in cli("register", "--model", "prod", "--from", "m").out
    )


def test_register_shows_waivers_and_a_blocked_latest(cli, study, encoders, client):
    cli("evaluate", encoders.blind, expect=1)

    assert "holds latest but does not pass" in cli("register", "--admit", "passing").out
    cli("waive", "models:/m/1", "--all", *WHY)
    assert "Waived until 2999-01-01" in cli("register").out


def test_a_champion_whose_files_are_gone_is_replaced(cli, study, encoders, client):
    cli("evaluate", encoders.sharp, "--promote", "champion")
    shutil.rmtree(files_of(client, "1"))

    assert "is now version 2" in cli("evaluate", encoders.sharp, "--promote", "champion").out


def test_a_record_from_a_clock_that_is_ahead_can_be_replaced(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    record = json.loads(client.get_model_version("m", "1").tags["candor.record"])
    record["scored_at"] = "2999-01-01T00:00:00Z"
    client.set_model_version_tag("m", "1", "candor.record", json.dumps(record))

    cli("evaluate", encoders.sharp)

    replaced = json.loads(client.get_model_version("m", "1").tags["candor.record"])
    assert replaced["scored_at"].startswith("2999-01-01T00:00:00.001")
