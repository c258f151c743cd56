"""`embed` and `evaluate --per-case`."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from candor_registry import candor_score
from candor_registry.encoders.encoder import Encoder


def scores(finished):
    return [
        {name: (f["score"], f["upper"], f["positives"]) for name, f in each["findings"].items()}
        for each in finished.json["candidates"]
    ]


def as_slides(study):
    """Make cases of two rows that lie far apart, each with labels of its own."""
    table = study.table.assign(slide=[f"{row % 48:03}" for row in range(96)])
    for column in ("patient_id", "Red", "Blue", "Hidden"):
        table[column] = [*table[column][:48]] * 2
    study.save(table)
    return {"labels": "labels.csv", "patient": "patient_id", "case": "slide"}


def test_the_file_holds_the_vectors_that_were_scored(cli, study, encoders, monkeypatch):
    study.configure(model=None, findings=["Hidden"])
    scored = cli("evaluate", encoders.sharp, "--json=-", "--per-case=cases.csv", expect=1)
    study.configure(findings=["Absent"], data={"labels": "labels.csv"})
    monkeypatch.setattr(Encoder, "__init__", None)  # the cache has them all

    cli("embed", encoders.sharp, "--out", "new/vectors.parquet")

    table, cases = pd.read_parquet("new/vectors.parquet"), pd.read_csv("cases.csv")
    assert list(table.columns) == ["path", "embedding"]
    assert [*table.path] == [*study.table.path] == [*cases["case"]]
    vectors = np.stack(table.embedding)
    score = candor_score(vectors, study.table.Hidden, patients=study.table.patient_id).score
    assert (vectors.dtype, score) == (np.float32, pytest.approx(scores(scored)[0]["Hidden"][0]))
    assert ([*cases.row], [*cases.label]) == ([*range(2, 98)], [*study.table.Hidden])
    by_patient = cases.groupby(["label", study.table.patient_id]).discordance.mean()
    assert by_patient.groupby("label").mean().mean() == pytest.approx(score)
    assert sorted(path.name for path in Path("new").iterdir()) == ["vectors.parquet"]


def test_test_sets_with_keys_of_their_own_read_back(cli, study, encoders):
    slides = as_slides(study)
    study.grow(48)
    study.table[96:].drop(columns="slide").to_csv("flat.csv", index=False)
    study.save(study.table[:96])
    flat = {"name": "B", "labels": "flat.csv", "patient": "patient_id"}
    study.configure(model=None, findings=["Hidden"], data=[{"name": "A", **slides}, flat])

    cli("embed", encoders.sharp, "--aggregate=max", "--out=v.parquet")
    both = encoders.sharp, "v.parquet", "--aggregate=max"
    ours, read_back = scores(cli("evaluate", *both, "--json=-", "--per-case=c.csv", expect=1))

    assert ours == read_back
    table, cases = pd.read_parquet("v.parquet"), pd.read_csv("c.csv", dtype=str)
    assert [*table.data_set] * 2 == [*cases.data_set] == (["A"] * 48 + ["B"] * 48) * 2
    assert [*table.id] * 2 == [*cases["case"]]
    assert (table.id[7], table.id[48]) == ("007", "images/096.png")


@pytest.mark.slow
def test_a_version_is_embedded_and_scored_with_its_own_aggregate(cli, study, encoders, client):
    study.configure(data=as_slides(study), findings=["Hidden"])
    both = "--aggregate=mean", "--aggregate=max"
    first = cli("evaluate", encoders.sharp, *both, "--json=-", "--per-case=c.csv", expect=1)

    again = cli("evaluate", "models:/m/2", "--json=-", expect=1)
    cli("embed", "models:/m/2", "--out=version.parquet")
    cli("embed", encoders.sharp, "--aggregate=max", "--out=encoder.parquet")

    assert scores(first)[0] != scores(first)[1] == scores(again)[0]
    version, encoder = (pd.read_parquet(f"{name}.parquet") for name in ("version", "encoder"))
    assert [*version.slide] == [*study.table.slide[:48]]
    np.testing.assert_array_equal(np.stack(version.embedding), np.stack(encoder.embedding))


def test_text_stays_text_and_unknown_labels_stay_empty(cli, study):
    table = study.table.rename(columns={"Blue": "@Blé"}).astype({"@Blé": object})
    table.loc[0, ["path", "@Blé"]] = '=HYPERLINK("x",1).png', "?"
    study.save(table)
    np.save("+v.npy", np.c_[study.table.index % 5 < 2, np.ones(96)])
    data = {"labels": "labels.csv", "patient": "patient_id", "unknown": ["?"]}
    study.configure(model=None, findings=["@Blé"], data=data)

    for _ in range(2):
        cli("evaluate", "+v.npy", "--per-case", "cases.csv")

    with Path("cases.csv").open(encoding="utf-8-sig", newline="") as opened:
        lines = list(csv.reader(opened))
    assert len(lines) == 97
    assert lines[1] == ["'+v.npy", "", "2", '\'=HYPERLINK("x",1).png', "'@Blé", "", ""]
    assert lines[2][3:] == ["images/001.png", "'@Blé", "1", "0.0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate a/b --per-case labels.csv", "which is an input"),
        ("evaluate a/b --per-case link.csv", "which is an input"),
        ("evaluate a/b --per-case reviewed.csv", "which it did not write"),
        ("evaluate a/b --per-case labels.csv/x.csv", "cannot write"),
        ("evaluate a/b --per-case folder.csv", "cannot write"),
        ("evaluate a/b --per-case -", "ends in .csv"),
        ("embed theirs.parquet --out theirs.parquet", "which is an input"),
        ("embed a/b --out theirs.parquet", "which it did not write"),
        ("embed a/b --out v.npy", "ends in .parquet"),
        ("embed --out v.parquet", "Name the candidate"),
        ("embed gone.npz --out v.parquet", "no such file"),
        ("embed a/b --pooling cls --pooling mean --out v.parquet", "one candidate's vectors"),
    ],
)
def test_a_mistake_is_refused_before_the_data_is_read(cli, arguments, message):
    contents = {
        "candor.yaml": "data: {labels: labels.csv}",
        "labels.csv": "candidate,data_set,row,case,finding,label,discordance\n",
        "reviewed.csv": "candidate,data_set,row,case,finding,label,discordance,remark\n",
        "theirs.parquet": "PAR1",
    }
    for name, text in contents.items():
        Path(name).write_text(text)
    Path("link.csv").symlink_to("labels.csv")
    Path("folder.csv").mkdir()

    assert message in cli(*arguments.split(), expect=2).err
    assert {name: Path(name).read_text() for name in contents} == contents


def test_a_failed_write_keeps_the_earlier_file(cli, study, monkeypatch):
    np.save("v.npy", np.ones((96, 2)))
    cli("embed", "v.npy", "--out=v.parquet")
    before = sorted(Path().glob("*.par*")), Path("v.parquet").read_bytes()

    def full(table, opened, **_):
        opened.write(b"PAR1")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pyarrow.parquet.write_table", full)

    assert "v.parquet" in cli("embed", "v.npy", "--out=v.parquet", expect=3).err
    assert (sorted(Path().glob("*.par*")), Path("v.parquet").read_bytes()) == before
