"""An encoder that was trained on the evaluation's patients is blocked."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from candor_registry import InputError
from candor_registry.data.settings import DataSettings
from candor_registry.data.validation.training_patients import count_training_overlap
from candor_registry.encoders.settings import Candidate
from candor_registry.gate.decision import decide
from candor_registry.workflows.training_lists import lists_for, lists_of_absent
from tests.gate.builders import FILES, policy, record, waiver


def overlap(content, ids=("007", "007", "p-12", "30")):
    dataset = SimpleNamespace(
        test_sets={},
        patient_ids=ids,
        settings=DataSettings(patient="patient_id"),
        fingerprint="data1",
    )
    Path("train.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return count_training_overlap(Path("train.csv"), dataset)


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("007\n8\nP-12\n", 2),
        ("007", 1),
        ("8\n9\n", 0),
        ("Patient_ID\r\n 7 \r\n\r\n30.0\r\n7\r\n", 2),
        ("007\n30\n".encode("utf-16"), 2),
        ("age;patient_id\n30;8\n41;7\n", 1),
    ],
)
def test_forms_of_the_list(content, count):
    assert overlap(content) == count


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no training patient"),
        ("patient_id\n", "lists no training patient"),
        ("secret1,secret2", "one id a line"),
        ("secret1,a\nsecret2,b\n", "exactly one must be named 'patient_id'"),
        ("secret007\nsecret030\n", "written in another form"),
        ("8\n1.2E+11\n", "a spreadsheet has rounded"),
    ],
)
def test_a_list_that_could_hide_an_overlap_is_an_error(content, message):
    with pytest.raises(InputError, match=message) as raised:
        overlap(content)

    assert "secret" not in str(raised.value)


def test_a_list_needs_a_patient_column():
    with pytest.raises(InputError, match="no patient column"):
        overlap("007\n", ids=None)


@pytest.mark.parametrize(
    ("training", "waivers", "passes"),
    [
        ({"overlap": 0, "data": "data1"}, [], True),
        ({"overlap": 0, "data": "data0"}, [], False),
        ({"overlap": 1, "data": "data1"}, [], False),
        ({"overlap": 1, "data": "data1"}, [waiver("A")], False),
        ({"overlap": 1, "data": "data1"}, [waiver(None)], True),
    ],
)
def test_the_decision(training, waivers, passes):
    decision = decide(policy(), record(training=training), waivers, location=FILES.location)

    assert decision.passed == passes


@pytest.mark.slow
def test_an_overlap_blocks_and_outlives_the_list(cli, study, encoders, client):
    Path("train.txt").write_text("SECRET003\nsecret040\nsecret900\n")
    encoder = str(encoders.sharp)
    study.configure(candidates=[{"encoder": encoder, "training_patients": "train.txt"}])

    finished = cli(
        "evaluate", f"{encoder}/../sharp/", "--promote", "champion", "--json", "-", expect=1
    )

    assert "trained on 2 patients of the evaluation data" in finished.err
    assert finished.json["candidates"][0]["training_overlap"] == 2
    stored = [study.folder / "registry.db", *Path("mlruns").rglob("*.*")]
    logged = b"".join(file.read_bytes() for file in stored) + (finished.out + finished.err).encode()
    assert b"secret0" not in logged.lower()

    study.configure(candidates=[encoder, "models:/m/1", {"encoder": encoder, "resize": "pad"}])
    again = cli("evaluate", "--json", "-", expect=1).json["candidates"]
    assert [(each["version"], each["training_overlap"]) for each in again] == [
        ("1", 2),
        ("1", 2),
        ("2", 2),
    ]
    assert "trained on 2 patients" in cli("gate", "models:/m/1", expect=1).out


@pytest.mark.slow
def test_an_earlier_version_of_the_same_weights_is_blocked(cli, study, encoders, client):
    cli("evaluate", encoders.sharp, "--promote", "champion")
    Path("train.txt").write_text("secret003\n")
    listed = {"encoder": str(encoders.sharp), "resize": "pad", "training_patients": "train.txt"}
    study.configure(candidates=[listed])

    assert cli("evaluate", expect=1).notice("blocked_but_promoted").subject == "models:/m/1"
    assert client.get_model_version("m", "1").tags["candor.gate"] == "blocked"
    gated = cli("gate", "models:/m/1", "--json", "-", expect=1)
    assert gated.json["candidates"][0]["training_overlap"] == 1


@pytest.mark.slow
def test_a_clean_list_must_be_given_again_for_new_data(cli, study, encoders, client):
    Path("train.txt").write_text("secret049\nsecret900\n")
    listed = [{"encoder": str(encoders.sharp), "training_patients": "train.txt"}]
    study.configure(candidates=listed)
    assert cli("evaluate").notice("training_clear")

    study.grow(4)
    cli("register")
    study.configure()

    assert "with its `training_patients`" in cli("evaluate", "models:/m/1", expect=1).out
    study.configure(candidates=listed)
    assert "trained on 1 patient " in cli("evaluate", expect=1).out


def test_an_absent_hub_entry_lends_its_list_to_its_repository_without_a_download():
    entries = [
        Candidate(encoder="Owner/Name", training_patients="any.csv"),
        Candidate(encoder="owner/name@c0ffee", training_patients="pinned.csv"),
    ]
    lists = lists_of_absent(entries, None)

    def files(name, revision, *, on_hub=True):
        source = SimpleNamespace(encoder=SimpleNamespace(name=name, on_hub=on_hub))
        return [file.name for file in lists_for(lists, [revision], source)]

    assert files("owner/name", "c0ffee") == ["pinned.csv"]
    assert files("owner/name", "decade") == ["any.csv", "pinned.csv"]
    assert files("owner/other", "decade") == files("owner/name", "decade", on_hub=False) == []
