"""The dossier, through the commands."""

import html
import re
import shutil
from pathlib import Path

import pytest
import yaml

from candor_registry.config import Config
from candor_registry.data.filter_wording import filter_phrases
from candor_registry.gate.subgroup_tables import subgroup_tables
from candor_registry.report.subgroup_summary import summaries
from candor_registry.workflows.gate import gate
from candor_registry.workflows.loading import load_data
from tests.gate.builders import attribute
from tests.plugins.team import Team
from tests.workflows.test_features_of import Lab, add_version, features

MARKUP = "<script>alert(1)</script>"


def sections(cli, uri):
    """Write the dossier, and return the text of its head and of each section by id."""
    cli("dossier", uri, "--html", "dossier.html")
    page = Path("dossier.html").read_text()
    assert not re.search("secret|<img|<script", page)
    head, *parts = re.split(r'<section id="(\w+)">', page.partition("<main>")[2])
    texts = [html.unescape(re.sub(r"<[^>]+>", " ", each)) for each in (head, *parts[1::2])]
    return dict(zip(["head", *parts[::2]], (" ".join(t.split()) for t in texts), strict=True))


@pytest.mark.slow
def test_it_still_shows_what_the_first_champion_was_promoted_on(cli, client, study, encoders):
    def configure():
        wards = [MARKUP if index % 24 < 12 else "south" for index in range(len(study.table))]
        study.save(study.table.assign(ward=wards))
        where = {"patient_id": {"not": ["secret001"]}}
        data = {"labels": "labels.csv", "patient": "patient_id", "where": where}
        study.configure(data={**data, "subgroups": ["ward"]})

    configure()
    arguments = (encoders.sharp, encoders.blind, "--promote", "champion", "--json", "-")
    first = cli("evaluate", *arguments).json["candidates"][0]
    before = sections(cli, "models:/m@champion")

    assert "Pass: sharp" in before["head"]
    assert "training_unchecked" in before["head"]
    assert MARKUP in before["findings"]
    assert (
        "Rows in the label file 96 Left out by the filter where 2 Cases scored 94"
        in before["cohort"]
    )
    assert re.search(r"blind \S+ 0\.500 blocked by Red", before["others"])
    assert "those are the scores on this page" in before["promotions"]
    config = re.search(r'id="config">(.*)</pre>', Path("dossier.html").read_text(), re.S)[1]
    assert list(Config.parse(yaml.safe_load(html.unescape(config))).data.subgroups) == ["ward"]

    study.grow(48)
    configure()
    cli("register")
    assert "Blocked: sharp" in sections(cli, "models:/m/1")["head"]
    cli("evaluate", "models:/m/1")
    cli(
        "waive",
        "models:/m/1",
        "--finding",
        "Blue",
        "--finding",
        "Red",
        "--by",
        MARKUP,
        "--reason",
        "ok",
        "--until",
        "2999-01-01",
    )
    after = sections(cli, "models:/m/1")

    assert "Cases scored 142" in after["cohort"]
    assert (
        f"94 cases, 47 patients, 1 site, with the fingerprint {first['fingerprint']}"
        in after["promotions"]
    )
    assert f"{first['findings']['Red']['upper']:.3f} 8 / 47" in after["promotions"]
    assert "on other data" in after["others"]
    assert f"Blue, Red ok {MARKUP}" in after["waivers"]
    assert after["history"].count("got a waiver") == 1
    assert "The same command waived Blue." in after["history"]


@pytest.mark.slow
def test_a_copy_names_its_rivals_and_lost_files_block(cli, client, study, encoders):
    cli("evaluate", encoders.sharp, encoders.blind, expect=1)
    cli("register", "--model", "prod", "--from", "m")
    cli("promote", "models:/m/1", "--to", "prod", "--alias", "champion")

    copy = sections(cli, "models:/prod/1")

    assert "blind" in copy["others"]
    assert "Cases scored 96" in copy["cohort"]

    for folder in Path().glob("**/artifacts"):
        shutil.rmtree(folder, ignore_errors=True)
    bare = sections(cli, "models:/prod/1")

    assert "Blocked" in bare["head"]
    assert "not on record" in bare["cohort"]


def test_a_large_table_has_a_row_for_each_subgroup_and_names_every_failure(cli, client):
    findings = {f"F{n}": {} for n in range(14)}
    values = [f"v{n}" for n in range(5)]
    team = Team(client.tracking_uri)
    rule = {"subgroups": {"ward": "none_failed"}, "values": values}
    model = team.model(findings=findings, **rule)
    scores = attribute(dict.fromkeys(values, 0.2) | {"v3": 0.6}, list(findings))
    team.version(model, findings, subgroups={"ward": scores})

    [table] = subgroup_tables(gate(f"models:/{model}/1").candidates[0].findings, 16)
    rows = {each.value: each for each in summaries(table)}

    assert [value for value in values if rows[value].rest] == ["v3"]
    assert rows["v3"].weakest[0] == "F0"
    assert rows["v3"].rest == f"The others: failed (blocks): {', '.join([*findings][1:])}."


def test_it_says_when_no_encoder_was_run_and_what_a_waiver_covers(cli, client):
    add_version(client, "first")
    add_version(client, "unscored")
    Lab().configure(features("good"))
    cli("evaluate")
    cli("waive", "models:/m/2", "--all", "--reason", "ok", "--until", "2999-01-01")

    from_file, waived = sections(cli, "models:/m/1"), sections(cli, "models:/m/2")

    assert "the vectors that were given for it are shown" in from_file["head"]
    assert "Encoder Not run." in from_file["repeat"]
    assert "Vectors good.parquet, digest" in from_file["repeat"]
    assert "this would block it. It has not been scored." in waived["head"]
    assert "good.parquet" in waived["others"]
    assert "on other data" not in waived["others"]


def test_a_failure_leaves_no_earlier_page(cli, client):
    Path("dossier.html").write_text("Pass")

    cli("dossier", "models:/absent/1", "--html", "dossier.html", expect=2)

    assert "no registered model" in Path("dossier.html").read_text()


@pytest.mark.parametrize(
    ("where", "phrase"),
    [
        ({"split": "test"}, "split is test"),
        ({"age": {"min": 18, "max": 60}}, "age is at least 18 and at most 60"),
        ({"number": {"min": 7010}}, "number is in a range"),
        ({"note": [f"n{n}" for n in range(30)]}, "note is one of 30 listed values"),
        ({"patient_id": {"not": "secret001"}}, "patient_id is none of 1 listed value"),
    ],
)
def test_a_filter_is_spelt_out_unless_it_could_name_a_patient(study, where, phrase):
    patient = study.table.index // 2
    columns = {
        "age": 10 + patient % 8 * 10,
        "number": 7000 + patient,
        "note": [f"n{n}" for n in patient],
    }
    study.save(study.table.assign(split=["test", "train"] * 48, **columns))
    study.configure(data={"labels": "labels.csv", "patient": "patient_id", "where": where})

    dataset = load_data(Config.load(Path("candor.yaml")), needs_images=False)

    assert filter_phrases(dataset) == [phrase]
