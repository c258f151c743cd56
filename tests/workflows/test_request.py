"""Mistakes in a request that are reported before the data is read, or before it is scored."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy


@pytest.mark.parametrize("name", ["features.parquet", "out/features.h5", "resnet", "typo.npy"])
def test_an_unknown_candidate_is_not_reported_as_missing_images(cli, study, name):
    shutil.rmtree("images")
    Path("out").mkdir()
    Path("out/features.h5").touch()
    study.configure(model=None)
    np.save("e.npy", np.random.default_rng(0).random((96, 3)))

    alone = cli("evaluate", name, "--labels", "nowhere.csv", "--html", "r.html", expect=2)
    first, second = cli("evaluate", "e.npy", name, "--json", "-", expect=2).json["candidates"]

    assert name in alone.out + alone.err
    assert "nowhere" not in alone.out + alone.err
    assert Path(name).name in Path("r.html").read_text()
    assert first["findings"]
    assert name in second["error"]["message"]


def test_validate_refuses_a_file_that_is_no_candidate(cli, study):
    study.configure(candidates=["features.parquet"])

    assert "features.parquet" in cli("validate", "--labels", "nowhere.csv", expect=2).err


@pytest.mark.parametrize("command", ["evaluate", "register"])
def test_too_many_findings_leave_no_policy(cli, study, client, encoders, monkeypatch, command):
    monkeypatch.setattr(tags, "MAX_RECORD_LENGTH", 2_400)
    study.configure(findings=["Red", "Blue", "Hidden"], candidates=[str(encoders.sharp)])

    refused = cli(command, expect=2).err

    assert "3 findings do not fit" in refused
    assert "Embedding" not in refused
    assert not client.search_registered_models()
    assert "at most about 1 " in refused
    cli("register", "--finding", "Red")


def test_negative_is_stored_in_the_policy_and_inherited(cli, study, client):
    study.save(study.table.assign(dx=["a", "b", "b", "other"] * 24))
    study.configure(
        findings={"A": {"column": "dx", "values": "a", "negative": "b"}},
        gate={"max_left_out": None},
    )
    cli("register")
    stored = client.get_registered_model("m").tags
    policy = Policy.parse(tags.policy_text(stored))

    study.configure(findings=["A"])
    cli("register")

    assert (policy.fields()["schema"], policy.findings["A"].negative) == (3, ("b",))
    assert policy.findings["A"].negatives == 48
    assert client.get_registered_model("m").tags == stored
    study.configure(findings={"A": {"column": "dx", "values": "a"}})
    assert "negative: [b] -> not set" in cli("register", "--dry-run").out
