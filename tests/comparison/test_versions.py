import json
import shutil
from pathlib import Path

import pytest

from candor_registry.workflows.compare import compare


def rankings(cli, *arguments):
    found = cli("compare", *arguments, "--json", "-").json
    return [{row["source"]: row for row in data["ranking"]} for data in found["data_sets"]]


def left_out(model):
    notes = compare([], [model], None).notes
    return {note.subject: note for note in notes if note.code == "not_compared"}


@pytest.mark.slow
def test_versions_through_copying_and_scoring_again(cli, study, encoders, client):
    study.grow(48)
    cli("evaluate", encoders.blind, encoders.sharp, "--promote", "champion")
    (rows,) = rankings(cli, "--model", "m")
    assert list(rows) == ["models:/m/2", "models:/m/1"]
    assert rows["models:/m/2"]["aliases"] == ["champion"]
    before = rows["models:/m/1"]["against_baseline"]
    assert before["Red"]["call"] == "worse"

    # A file of shuffled rows, with other ids, is on the same data as the versions.
    table = study.table
    study.save(table.sample(frac=1, random_state=0).assign(patient_id="x" + table.patient_id))
    cli("evaluate", encoders.sharp, "--dry-run", "--json", "a.json")
    (rows,) = rankings(cli, "a.json", "--model", "m", "--baseline", "@champion")
    assert abs(rows["a.json"]["against_baseline"]["Blue"]["upper"]) < 1e-6

    # The copies share their originals' runs, and keep the earlier records.
    for number in (1, 2):
        client.copy_model_version(f"models:/m/{number}", "copies")
    study.save(table)
    study.grow(24)
    cli("register", "--rescore")
    assert [list(rows) for rows in rankings(cli, "--model", "m")] == [
        ["models:/m/1"],
        ["models:/m/2"],
    ]
    (rows,) = rankings(cli, "--model", "copies")
    assert rows["models:/copies/1"]["against_baseline"] == before

    # One version's file in the place of another's is noticed.
    folders = [
        Path(client.get_run(client.get_model_version("m", number).run_id).info.artifact_uri)
        / "candor/pairing"
        for number in "12"
    ]
    (own,) = folders[0].iterdir()
    assert "secret" not in own.read_text()
    for other in folders[1].iterdir():
        shutil.copy(other, own)
        assert "other" in rankings(cli, "--model", "copies")[0]["models:/copies/1"]["unpaired"]

    # As an older release leaves it.
    shutil.rmtree(folders[0])
    (rows,) = rankings(cli, "--model", "copies")
    assert rows["models:/copies/1"]["rank"] == 2
    assert "older release" in rows["models:/copies/1"]["unpaired"]

    # A version without a source run is scored in a run of its own.
    source = client.get_model_version("m", "1")
    client.create_model_version("m", client.get_model_version_download_uri("m", "1"))
    note = left_out("m")["models:/m/3"]
    assert "not been scored" in note
    assert note in cli("compare", "--model", "m").out
    cli("evaluate", "models:/m/3", expect=1)
    rows = rankings(cli, "--model", "m")[1]
    assert rows["models:/m/3"]["against_baseline"]["Red"]["call"] == "worse"

    record = json.loads(source.tags["candor.record"])
    record["training"] = {"overlap": 3, "data": record["data"]}
    client.set_model_version_tag("m", "1", "candor.record", json.dumps(record))
    assert "trained on" in left_out("m")["models:/m/1"]
