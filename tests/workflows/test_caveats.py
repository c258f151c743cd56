"""Ordinary use that once gave a pass which claimed too much, with and without the guard."""

import json
import re
import shlex
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch

from candor_registry import InputError, evaluate, module_candidate
from candor_registry.gate.schema import tags
from tests.encoders.test_own_models import COLOURS, PYFUNC, TRANSFORM
from tests.plugins.team import refused
from tests.shared_data import shared

DATA = {"labels": "labels.csv", "patient": "patient_id"}


class Store:
    """The model `m`, in stock MLflow or behind the guard."""

    def __init__(self, cli, is_guarded):
        self.cli, self.is_guarded, self.client = cli, is_guarded, mlflow.MlflowClient()

    def assert_blocked(self, match, number="1"):
        """`promote` refuses it, and so does a guarded store."""
        promote = ("promote", f"models:/m/{number}", "--alias", "new")
        assert re.search(match, self.cli(*promote, expect=1).out)
        if self.is_guarded:
            with refused(match):
                self.client.set_registered_model_alias("m", "new", number)
        assert "new" not in self.client.get_registered_model("m").aliases

    def version(self, number="1"):
        return self.client.get_model_version("m", number)


@pytest.fixture(
    params=[pytest.param("client", marks=pytest.mark.slow), "keyless"], ids=["stock", "guarded"]
)
def store(request, cli, study):
    request.getfixturevalue(request.param)
    return Store(cli, is_guarded=request.param == "keyless")


guarded_only = pytest.mark.parametrize("store", ["keyless"], ids=["guarded"], indirect=True)


def caveats_of(document):
    """Return the texts of the run's caveats and of its only candidate's, by code."""
    (candidate,) = document["candidates"]
    return [{c["code"]: c["text"] for c in each["caveats"]} for each in (document, candidate)]


@pytest.mark.slow
def test_most_positives_left_out(cli, study, encoders, store):
    # After row 31 a site is one patient, and bears its id. "Annex" has three patients.
    row = study.table.index
    site = np.select([row < 30, row < 36], ["Main", "Annex"], study.table.patient_id)
    study.save(study.table.assign(clinic=site))
    study.configure(data=DATA | {"site": "clinic"}, findings=["Blue"])

    done = cli("evaluate", encoders.sharp, "--promote", "champion", "--html", "r.html", expect=1)

    assert "too few: 69% of positives left out" in cli("validate").out
    assert done.out.count("27 of 39 positives left out") == 1
    store.assert_blocked(r"27 of 39 .* 31 sites .*\(Annex, that of row \d+, .* max_left_out")
    logged = [Path("registry.db"), Path("r.html"), *Path("mlruns").rglob("*.*")]
    assert b"secret0" not in b"".join(map(Path.read_bytes, logged)) + done.out.encode()

    study.configure(data=DATA | {"site": "clinic"}, findings=["Blue"], gate={"max_left_out": None})
    assert cli("register").out.startswith("This change lets 1 blocked version pass:\n  - version 1")
    promoted = cli("promote", "models:/m/1", "--alias", "champion", "--json", "-").json
    assert "Annex" in caveats_of(promoted)[0]["sites_left_out"]


def test_the_case_with_80_of_86_positives_left_out(cli):
    case = shared("cases/most-left-out")
    data = ("--labels", case / "labels.csv", "--patient", "patient", "--site", "site")

    done = cli("evaluate", case / "e.npy", *data, "--finding", "Hernia", "--json", "-", expect=1)

    (candidate,) = done.json["candidates"]
    assert candidate["findings"]["Hernia"]["status"] == "too_few"
    assert re.search(r"80 of 86 .* 40 sites .*\(S0, S1", candidate["reasons"][0])


def test_a_stored_policy_keeps_its_rule_and_a_new_one_has_the_default(cli, study, client):
    def rule(model):
        return json.loads(client.get_registered_model(model).tags[tags.POLICY])["rule"]

    study.configure(gate={"max_left_out": None})
    cli("register")  # as a release without the key wrote it
    study.configure()

    assert "unchanged" in cli("register").out
    study.grow(2)
    cli("register")
    cli("register", "--model", "copy", "--from", "m")
    cli("register", "--model", "new")
    assert [rule(name).get("max_left_out") for name in ("m", "copy", "new")] == [None, None, 0.5]


@pytest.mark.slow
def test_a_teams_classifier_says_that_its_training_data_is_unchecked(
    cli, study, store, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))  # loading adds the model's code
    Path("classifier.py").write_text(PYFUNC.format(f"{COLOURS}[:, [0, 2]]"))
    mlflow.pyfunc.save_model(
        "logged", loader_module="classifier", code_paths=["classifier.py"], pip_requirements=[]
    )
    store.client.create_registered_model("m")
    store.client.create_model_version("m", str(Path("logged").absolute()))

    done = cli("evaluate", "models:/m/1", "--promote", "champion", "--json", "-")

    text = caveats_of(done.json)[1]["training_unchecked"]
    assert done.notice("probably_logits") in done.err
    assert cli("audit").out.count(text) == 1
    version = store.version()
    assert "training_unchecked" in version.tags[tags.CAVEATS]
    assert "Training data unchecked" in version.description
    assert (
        store.client.get_run(done.json["candidates"][0]["run_id"]).data.tags[tags.CAVEATS]
        == version.tags[tags.CAVEATS]
    )

    study.configure(gate={"deny": "training_unchecked"})
    cli("register")
    store.assert_blocked("denies `training_unchecked`.*\n?.*`training_patients`")
    assert cli("audit", "--json", "-", expect=1).json["candidates"][0]["denied"] == [
        "training_unchecked"
    ]

    study.configure(candidates=[{"encoder": "models:/m/1", "training_patients": "None"}])
    cli("evaluate", "--promote", "new")
    assert "training_unchecked" not in store.version().tags.get(tags.CAVEATS, "")


@pytest.mark.slow
@guarded_only
def test_declaring_no_training_patients_does_not_clear_a_known_overlap(cli, study, encoders, store):
    Path("train.txt").write_text("secret003\n")
    for given in ("train.txt", "none"):
        study.configure(candidates=[{"encoder": str(encoders.sharp), "training_patients": given}])
        cli("evaluate", expect=1)

    store.assert_blocked("trained on 1 patient")


@pytest.mark.parametrize(("outputs", "declared"), [(2, None), (3, "none")])
def test_a_module_in_memory(study, outputs, declared):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, outputs))
    given = module_candidate(module, TRANSFORM, training_patients=declared)

    (found,) = evaluate(
        {"data": DATA, "findings": ["Red", "Blue"], "candidates": [given]}
    ).candidates

    assert ("training_unchecked" in [each.code for each in found.caveats]) == (declared is None)
    assert ("probably_logits" in [each.code for each in found.notes]) == (outputs == 2)


@pytest.mark.slow
def test_an_ungated_finding_with_four_positives_is_named(cli, study, encoders, store):
    study.save(study.table.assign(Few=(study.table.index % 24 == 0).astype(int)))
    study.configure(findings={"Red": None, "Few": {"gate": False}})

    assert cli("evaluate", encoders.sharp).out.count("Few (too_few)") == 1
    assert "Few (too_few)" in store.version().description

    study.configure(findings={"Red": None, "Few": {"gate": False}}, gate={"deny": "ungated_weak"})
    cli("register")
    store.assert_blocked(r"Few \(too_few\)")


@pytest.mark.slow
@guarded_only
def test_a_denied_waiver(cli, study, encoders, store):
    cli("evaluate", encoders.blind, expect=1)
    waived = cli("waive", "models:/m/1", "--all", "--reason", "urgent", "--until", "2999-01-01")
    assert waived.out.count("Waived until") == 1

    study.configure(gate={"deny": "waived"})
    cli("register")

    store.assert_blocked("denies `waived`")


def test_an_unused_hospital_column(cli, study, encoders, store):
    study.save(study.table.assign(hospital=np.where(study.table.Red == 1, "East", "West")))

    done = cli("evaluate", encoders.sharp, "--json", "-")

    text = caveats_of(done.json)[0]["site_unused"]
    assert ("hospital" in text, done.err.count(text)) == (True, 1)
    assert caveats_of(cli("gate", "models:/m/1", "--json", "-").json)[0] == {"site_unused": text}
    study.configure(gate={"deny": ["site_unused"]})
    cli("register")
    store.assert_blocked("hospital.* denies `site_unused`")


@pytest.mark.slow
def test_a_column_that_all_skipped_stays_a_caveat_until_findings_are_named(
    cli, study, encoders, client
):
    study.save(study.table.drop(columns="Hidden").assign(Opacity=["mild", "none", "severe"] * 32))
    study.configure(findings=[], gate={"deny": "columns_skipped"})
    cli("register", "--finding", "all")

    inheriting = cli("evaluate", encoders.sharp, "--json", "-", expect=1).json

    assert "Opacity" in caveats_of(inheriting)[0]["columns_skipped"]
    cli("evaluate", encoders.sharp, "--finding", "Red", "--finding", "Blue")


def advised_command(message):
    (command,) = re.findall(r"(?m)^  candor-registry (.*)", message)
    return shlex.split(command)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("store", "source"), [("client", "flags"), ("keyless", "file")], indirect=["store"]
)
def test_following_the_advice_to_register_leaves_a_blocked_version_blocked(
    cli, study, encoders, store, source
):
    study.save(study.table.rename(columns={"Hidden": "It's hidden"}))
    Path("candor.yaml").unlink()
    data = ("--model", "m", "--labels", "labels.csv", "--patient", "patient_id")
    cli("evaluate", encoders.sharp, *data, "--finding", "It's hidden", expect=1)
    if source == "file":
        study.configure(findings=["Red"])
        given = ("--config", Path("candor.yaml").rename("my config.yaml"))
    else:
        given = (*data, "--finding", "Red")

    command = advised_command(cli("evaluate", encoders.sharp, *given, expect=2).err)

    assert "This change" not in cli(*command).out
    again = cli("evaluate", encoders.sharp, *command[1:], "--promote", "champion", expect=1)
    assert "Blocked by It's hidden." in again.out
    store.assert_blocked("It's hidden scores")


def test_no_command_is_advised_that_would_ungate_a_finding(study, encoders, client, cli):
    cli("register")
    study.configure(
        findings={"Red": {"gate": False}, "Blue": None}, candidates=[str(encoders.sharp)]
    )

    with pytest.raises(InputError, match="remove `gate: false`") as raised:
        evaluate("candor.yaml")

    assert "\n  candor-registry" not in str(raised.value)


@pytest.mark.slow
@guarded_only
def test_register_says_first_what_it_lets_pass(cli, study, encoders, store):
    study.configure(findings={"Red": None, "Hidden": {"gate": True}})
    cli("evaluate", encoders.sharp, encoders.blind, expect=1)

    def opening(*flags):
        return cli("register", *flags).out.partition("\n\n")[0].splitlines()

    # With Blue added it is stale at first, and would pass at its next evaluation.
    dropped, later, version = opening("--finding", "Red", "--finding", "Blue", "--dry-run")
    assert dropped.startswith("This change would drop 1 gated finding: Hidden.")
    assert "may pass once they are scored again" in later
    assert version.startswith("  - version 1 (sharp), blocked until now: Hidden scores")
    store.assert_blocked("Hidden scores")

    released, version, dropped = opening("--finding", "Red")
    assert released == "This change lets 1 blocked version pass:"
    assert version.startswith("  - version 1 (sharp)")
    assert dropped.startswith("This change drops 1 gated finding: Hidden.")


@pytest.mark.slow
def test_rescoring_keeps_a_declaration_and_mends_a_record_from_before_caveats(
    cli, study, encoders, client
):
    declared = {"encoder": str(encoders.sharp), "training_patients": "none"}
    study.configure(candidates=[declared, str(encoders.keen)])
    cli("evaluate")
    old = json.loads(client.get_model_version("m", "2").tags[tags.RECORD])
    old = {k: v for k, v in old.items() if k not in ("caveats", "tries", "weights_digest")}
    client.set_model_version_tag("m", "2", tags.RECORD, json.dumps(old | {"schema": 1}))

    study.configure(gate={"deny": ["precomputed"]})
    cli("register")
    assert "before caveats" in cli("gate", "models:/m/2", expect=1).out
    cli("register", "--rescore")
    cli("gate", "models:/m/2")

    study.grow(4)
    study.configure(gate={"deny": ["training_unchecked"]})
    cli("register", "--rescore")
    cli("gate", "models:/m/1")
    assert "training_unchecked" in cli("gate", "models:/m/2", expect=1).out


@pytest.mark.slow
def test_rescoring_lifts_a_block_once_the_config_says_what_was_missing(
    cli, study, encoders, client
):
    def rescore(patients, **sections):
        entry = {"encoder": str(encoders.sharp), "training_patients": patients}
        study.configure(candidates=[entry] if patients else [], **sections)
        cli("register", "--rescore")

    cli("evaluate", encoders.sharp)
    rescore(None, gate={"deny": ["training_unchecked"]})
    cli("gate", "models:/m/1", expect=1)
    rescore("none")
    cli("gate", "models:/m/1")

    Path("train.txt").write_text("secret900\n")
    rescore("train.txt")
    cli("evaluate")
    study.grow(4)
    rescore(None)
    cli("gate", "models:/m/1", expect=1)
    rescore("train.txt")
    cli("gate", "models:/m/1")


def useless_encoders(seed, count):
    """Write labels and files of random vectors, and return the files' names."""
    rng, row = np.random.default_rng(seed), np.arange(120)
    pd.DataFrame({"patient_id": row, "Mass": (row < 30).astype(int)}).to_csv(
        "labels.csv", index=False
    )
    for number in range(count):
        np.save(f"{number}.npy", rng.normal(size=(120, 16)))
    return [f"{number}.npy" for number in range(count)]


def test_the_lucky_one_in_a_sweep_of_thirty(cli, study):
    files = useless_encoders(1, 30)
    study.configure(model=None, findings=["Mass"])

    done = cli("evaluate", *files, "--require", "any", "--json", "-")

    passing = [each for each in done.json["candidates"] if each["verdict"] == "pass"]
    assert {"many_tries" in [c["code"] for c in each["caveats"]] for each in passing} == {True}
    assert done.err.count("30 encoders were tried") == len(passing)
    assert done.err.count("Caveat `precomputed`") == 1
    for rule in ({"max_tries": 30}, {"deny": "many_tries"}):
        study.configure(model=None, findings=["Mass"], gate=rule)
        cli("evaluate", *files, "--require", "any", expect=1)


@pytest.mark.slow
def test_a_budget_of_tries_spans_runs_and_can_be_raised(cli, study, encoders, store):
    study.configure(gate={"max_tries": 2})
    cli("evaluate", encoders.sharp, encoders.blind, expect=1)

    assert "max_tries` to 3" in cli("evaluate", encoders.keen, expect=1).out

    store.assert_blocked("number 3 .* max_tries allows 2", "3")
    cli("promote", "models:/m/1", "--alias", "champion")
    study.configure(gate={"max_tries": 3})
    assert "version 3 (keen), blocked until now" in cli("register").out
    cli("promote", "models:/m/3", "--alias", "champion")


@pytest.mark.slow
@guarded_only
def test_later_tries_put_a_narrow_pass_in_doubt(cli, study, encoders, store):
    upper = cli("evaluate", encoders.sharp, "--json", "-").json["candidates"][0]["findings"]["Red"][
        "upper"
    ]
    study.configure(gate={"max_score": upper + 0.001, "deny": "many_tries"})
    cli("register")
    cli("gate", "models:/m/1")

    cli("evaluate", encoders.blind, expect=1)

    store.assert_blocked("2 encoders were tried")


@guarded_only
def test_a_stricter_target_is_not_advised_to_take_the_looser_policy(cli, study, encoders, store):
    cli("evaluate", encoders.sharp)
    study.configure(model="prod", gate={"deny": "training_unchecked"})
    cli("register")

    printed = cli("promote", "models:/m/1", "--alias", "champion", "--to", "prod", expect=1).out

    assert printed.count("Training data unchecked") == 1
    assert "--from" not in printed
    if store.is_guarded:
        with refused("denies `training_unchecked`"):
            store.client.copy_model_version("models:/m/1", "prod")
