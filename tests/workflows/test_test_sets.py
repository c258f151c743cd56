"""Several test sets on one model."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from candor_registry import Config, InputError
from candor_registry.workflows.loading import load_data
from candor_registry.workflows.policy_draft import complete_config, draft_policy
from tests.shared_data import shared

HOME = {"name": "home", "labels": "labels.csv", "patient": "patient_id"}
LISTS = {name: {"column": "seen", "values": [name]} for name in ("Red", "Blue")}
AWAY = {"name": "away", "labels": "away.csv", "patient": "who", "findings": LISTS}


@pytest.fixture
def away(study):
    """A second hospital's table, in another layout. Its ids are of another form."""
    study.grow(96)
    rows = study.table[96:]
    study.save(study.table[:96])
    seen = ["|".join(f for f in ("Red", "Blue") if row[f]) or "clear" for _, row in rows.iterrows()]
    who = rows.patient_id.str.replace("secret", "secret-")
    table = pd.DataFrame({"file": rows.path, "who": who, "seen": seen})
    table.to_csv("away.csv", index=False)
    study.configure(data=[HOME, AWAY])
    return table.reset_index(drop=True)


def load(*sets, findings=("Red", "Blue"), **more):
    config = complete_config(Config.parse({"data": sets, "findings": findings, **more}), None)
    dataset = load_data(config)
    return dataset, draft_policy(config, dataset, None)


def error(*sets, **more):
    with pytest.raises(InputError) as raised:
        load(*sets, **more)
    assert "secret" not in str(raised.value)
    return str(raised.value)


def plain(test_set):
    return {key: value for key, value in test_set.items() if key not in ("name", "findings")}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (HOME, "data.name: this key is for a test set"),
        ([], "data: the list has no test set"),
        ([plain(HOME)], "data.0.name: this key is required"),
        ([HOME, {**AWAY, "name": "Home"}], "two test sets are named home"),
        ([{"name": "a"}], "test set a has no `labels`"),
        ([HOME, {**AWAY, "patent": "x"}], "data.1.patent: unknown key. Did you mean 'patient'"),
        ([{**HOME, "findings": {"Red": {"gate": False}}}], "move `gate` of Red"),
        ([{**HOME, "findings": {"Red": "red"}}], "write Red: {column: NAME}"),
        ([{**HOME, "findings": {"Red": {"colum": "x"}}}], "Did you mean 'column'"),
    ],
)
def test_mistakes_in_the_list(data, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Config.parse({"data": data})


def test_flags_apply_to_every_set_unless_they_name_a_file():
    config = Config.parse({"data": [HOME, AWAY]})

    flagged = config.overridden({"data": {"site": "view"}, "findings": ["red"]})

    assert [str(each.site[0]) for each in flagged.test_sets] == ["view", "view"]
    assert list(flagged.test_sets[1].findings) == ["Red"]
    with pytest.raises(InputError, match="--labels is for one test set"):
        config.overridden({"data": {"labels": "other.csv"}})


def test_neither_order_nor_names_change_the_fingerprint(away):
    _, policy = load(HOME, AWAY)
    renamed = load(HOME, {**AWAY, "name": "abroad"})[1]

    assert load(AWAY, HOME)[1] == policy
    assert (renamed.data.fingerprint, renamed.findings) == (
        policy.data.fingerprint,
        policy.findings,
    )
    assert renamed.data.subgroups != policy.data.subgroups


def test_sites_and_patients_do_not_cross_sets(away, study):
    study.save(study.table.assign(view="PA"))
    away.assign(who=study.table.patient_id, view="PA").to_csv("away.csv", index=False)

    dataset, policy = load({**HOME, "site": "view"}, {**AWAY, "site": "view"})

    assert (policy.data.patients, dataset.site_names) == (96, ["home: PA", "away: PA"])
    (shared,) = (note for note in dataset.notes if "test_sets" in note.values)
    assert (shared.values["count"], "secret" in shared) == (48, False)
    assert dataset.name_image(96) == "images/096.png (row 2) of test set away"


def test_a_finding_that_a_set_lacks_is_unknown_there_once_the_config_says_so(away):
    findings = ["Red", "Hidden"]
    assert "Test set away: It has no column for Hidden" in error(HOME, AWAY, findings=findings)

    without = {**AWAY, "findings": {**LISTS, "hidden": "none"}}
    dataset, _ = load(HOME, without, findings=findings)

    assert list(dataset.labels) == ["Red", "Hidden", "Blue"]
    assert np.isnan(dataset.labels["Hidden"]).tolist() == [False] * 96 + [True] * 96
    assert [n.values for n in dataset.notes if n.code == "set_lacks"] == [
        {"findings": ["Hidden"], "test_set": "away"}
    ]


def test_all_takes_each_sets_own_findings(away):
    found = {**AWAY, "findings": {"all": {"column": "seen"}}}

    dataset, _ = load(HOME, found, findings="all")
    named, _ = load(HOME, found, findings=["Red"])

    assert {name: list(part.labels) for name, part in dataset.test_sets.items()} == {
        "home": ["Red", "Blue", "Hidden"],
        "away": ["Red", "Blue", "clear"],
    }
    assert named.label_digests == {"Red": load(HOME, AWAY)[0].label_digests["Red"]}
    assert "No test set labels Rde" in error(
        {**HOME, "findings": "all"}, found, findings=["Red", "Rde"]
    )


def test_what_is_rare_in_one_set_is_gated(away, study):
    study.save(study.table.assign(Few=[1, 0] * 4 + [0] * 88))
    away.assign(seen=away.seen + ["|Red", ""] * 48, Few=[1] * 6 + [0] * 90).to_csv("away.csv")

    _, policy = load(HOME, AWAY, findings=["Red", "Blue", "Few"])

    assert policy.findings["Red"].prevalence > 0.25
    assert policy.gated == ["Red", "Few"]


def test_a_set_without_a_rare_finding_gates_all_of_its_own(away):
    _, policy = load(HOME, {**AWAY, "findings": {**LISTS, "Red": "none"}})

    assert load(HOME, AWAY)[1].gated == ["Red"]
    assert policy.gated == ["Red", "Blue"]


def test_subgroups_are_joined_by_name(away, study):
    study.save(study.table.assign(sex=["F", "M"] * 48, age=[50, 70] * 48, arm=["x", "y"] * 48))
    away.assign(Gender=["f", "m"] * 48, age=[9, 50] * 48).to_csv("away.csv", index=False)
    age = {"age": {"bins": [10, 65]}}
    home = {**HOME, "subgroups": ["sex", "arm", age]}

    dataset, _ = load(home, {**AWAY, "subgroups": {"Sex": "Gender", **age}})

    assert {name: list(each.sizes.items()) for name, each in dataset.subgroups.items()} == {
        "data_set": [("away", 96), ("home", 96)],
        "Sex": [("F", 96), ("M", 96)],
        "age": [("under 10", 48), ("10 to under 65", 96), ("65 and over", 48)],
        "arm": [("x", 48), ("y", 48), ("(no value)", 96)],
    }
    assert "different `bins`" in error(home, {**AWAY, "subgroups": {"age": {"bins": [40]}}})


def test_nothing_counts_twice(away, study):
    assert "same rows of one file" in error(HOME, {**HOME, "name": "again"})

    study.save(study.table.assign(view=["PA", "AP"] * 48))
    by_view = [{**HOME, "name": view, "where": {"view": view}} for view in ("PA", "AP")]
    assert "share patients of one file" in error(*by_view)

    Image.open("images/005.png").save("copy.bmp")
    away.loc[[3, 7], "file"] = ["copy.bmp", "images/001.png"]
    away.to_csv("away.csv", index=False)
    assert "rows 3, 7 of home, and rows 5, 9 of away" in error(HOME, AWAY)


def test_every_sets_errors_are_listed_under_its_name(away):
    message = error({**HOME, "site": "ward"}, {**AWAY, "patient": "whom"})

    assert re.search(r"Test set home: .*ward.*Test set away: .*whom", message, re.S)


def test_a_model_takes_the_one_decoding_that_suits_every_set(away, study):
    from candor_registry.data.images.corrections import model_decoding

    def deepen(names, bits):
        for name in names:
            grey = np.asarray(Image.open(name).convert("L"), np.uint16)
            Image.fromarray(grey * 3 % 256 << bits - 8).save(name)

    deepen(away.file, 12)
    assert model_decoding(load(HOME, {**AWAY, "bits": 12}, model="m")[0]).bits == 12

    deepen(study.table.path, 14)
    sets = {**HOME, "bits": 14}, {**AWAY, "bits": 12}
    assert re.search(r"home: bits 14.*away: bits 12", error(*sets, model="m"), re.S)
    assert [image.decoding.bits for image in load(*sets)[0].images] == [14] * 96 + [12] * 96


def test_training_patients_are_compared_with_each_set(away):
    from candor_registry.data.validation.training_patients import count_training_overlap

    def overlap(text, dataset=None):
        Path("train.csv").write_text(text)
        return count_training_overlap(Path("train.csv"), dataset or both)

    both, nameless = load(HOME, AWAY)[0], load(HOME, {**AWAY, "patient": "none"})[0]

    assert overlap("secret001\nsecret-050\nsecret-051\nsecret-999\n") == 3
    assert overlap("data_set,id\nhome,secret001\nHome,secret900\n", nameless) == 1
    for text, dataset, message in [
        ("secret900\nsecret901\n", both, "Test set away: .* another form .* `data_set`"),
        ("secret900\nsecret901\n", nameless, "Test set away: .* no patient column"),
        ("data_set,id\nhouse,secret001\n", both, "row 2 .* names no test set"),
    ]:
        with pytest.raises(InputError, match=message):
            overlap(text, dataset)


def test_validate_accounts_for_each_set(cli, away, study):
    study.configure(data=[HOME, {**AWAY, "patient": "none", "findings": {**LISTS, "Red": "none"}}])

    done = cli("validate", "--json", "result.json", "--html", "checks.html")

    result = json.loads(Path("result.json").read_text())
    assert [list(each["findings"]) for each in result["test_sets"].values()] == [
        ["Red", "Blue"],
        ["Blue"],
    ]
    assert result["data"]["patients"] is None
    assert "too few cases in away, so that set cannot block an encoder on them: Red" in done.out
    assert re.findall("<h2>Test set (.*?)<", Path("checks.html").read_text()) == ["home", "away"]


@pytest.mark.slow
def test_a_set_that_fails_blocks_by_name(cli, away, study, client, encoders):
    """Blue shows at home. Away, it is the label of images that do not show it."""
    hidden = [(index % 4 < 2) != (index % 8 < 4) != (index % 2 == 1) for index in range(96)]
    away.assign(Blue=np.array(hidden, int)).to_csv("away.csv", index=False)
    findings = {"Blue": {"gate": True, "max_score": 0.4}}
    sets = [HOME, {**AWAY, "findings": ["Blue"]}]
    study.configure(data=sets, findings=findings)

    result = cli("evaluate", encoders.sharp, "--json", "-", expect=1).json["candidates"][0]

    blue = result["findings"]["Blue"]
    assert blue["status"] == "supported"
    assert {name: each["status"] for name, each in blue["subgroups"]["data_set"].items()} == {
        "home": "supported",
        "away": "failed",
    }
    assert "away" in result["reasons"][0]

    study.configure(data=[HOME, {**sets[1], "name": "abroad"}], findings=findings)
    renamed = cli("register", "--dry-run").out
    assert "test set away: renamed to abroad" in renamed
    assert "drop" not in renamed

    study.configure(data=[HOME], findings=findings)
    assert "no longer judges test set away" in cli("evaluate", encoders.sharp, expect=2).err
    assert re.search(r"drops test set away.*may pass.*version 1 ", cli("register").out, re.S)


def test_later_runs_take_each_sets_findings_from_the_policy(cli, away, study, client, encoders):
    from candor_registry.report.html.reproducibility import config_text

    study.configure(data=[HOME, {**AWAY, "findings": {"all": {"column": "seen"}}}], findings="all")
    spelt_out = config_text(complete_config(Config.load(Path("candor.yaml")), None), [])
    cli("register")

    study.configure(data=[{**plain(AWAY), "name": "away"}, HOME], findings=None)
    assert "is unchanged" in cli("register").out
    Path("candor.yaml").write_text(spelt_out)
    assert "is unchanged" in cli("register").out
    assert yaml.safe_load(spelt_out)["data"][1]["findings"]["Hidden"] == "none"


@pytest.mark.slow
def test_a_champion_is_scored_again_when_a_set_is_added(cli, away, study, client, encoders):
    study.configure(data=plain(HOME))
    cli("evaluate", encoders.sharp, "--promote", "champion")
    found = {**AWAY, "findings": {"all": {"column": "seen"}, "Blue": "none"}}
    study.configure(data=[HOME, found])

    done = cli("register", "--rescore")

    assert re.search(r"champion +pass +pass", done.out)
    judged = cli("gate", "models:/m@champion", "--json", "-").json["candidates"][0]["findings"]
    assert list(judged) == ["Red", "Blue"]
    assert judged["Red"]["subgroups"]["data_set"]["away"]["positives"] == 8


def test_a_converted_copy_in_another_set_is_a_caveat(away):
    Path("other").mkdir()
    Image.open("images/005.png").save("other/005.jpg", quality=100)
    Path(away.file[4]).rename("other/006.png")  # only the name is the same
    away.loc[[3, 4], "file"] = ["other/005.jpg", "other/006.png"]
    away.to_csv("away.csv", index=False)

    (note,) = (note for note in load(HOME, AWAY)[0].notes if note.code == "near_copies")

    assert "1 of the 2 compared show the same picture (row 5 of away; row 7 of home)" in note


@pytest.mark.slow
def test_two_real_sets_keep_their_own_scores(cli, encoders):
    chosen = ["Emphysema", "Effusion", "Hernia"]
    visits = shared("data/nih_visits/Data_Entry_2017.csv")
    sets = [
        {
            "name": "cxr",
            "labels": str(shared("data/nih_cxr/labels.csv")),
            "patient": "patient_id",
            "site": "view",
        },
        {
            "name": "visits",
            "labels": str(visits),
            "images": str(visits.parent / "images"),
            "patient": "Patient ID",
            "site": "View Position",
            "findings": {name: {"column": "Finding Labels", "values": name} for name in chosen},
        },
    ]

    def run(data, findings=chosen):
        Path("candor.yaml").write_text(yaml.safe_dump({"data": data, "findings": findings}))
        done = cli("evaluate", encoders.sharp, "--json", "-", expect=1)
        embedded = set(re.findall(r"Embedding.*?/([\d,]+\d)", done.err))
        return done.json["candidates"][0], embedded

    first, embedded_first = run(plain(sets[0]))
    both, embedded_next = run(sets)
    second, embedded_last = run(plain(sets[1]), sets[1]["findings"])

    assert (embedded_first, embedded_next, embedded_last) == ({"621"}, {"1,000"}, set())
    fields = ("score", "lower", "upper", "positive_patients", "negative_patients", "prevalence")
    for name, alone in (("cxr", first), ("visits", second)):
        for finding in chosen:
            own = both["findings"][finding]["subgroups"]["data_set"][name]
            expected = alone["findings"][finding]
            assert [own[f] for f in fields] == pytest.approx([expected[f] for f in fields])
            assert own["status"] == expected["status"]
    # Four X-rays are in both, once as a small JPEG.
    assert any("4 of the 4 compared" in caveat["text"] for caveat in both["caveats"])
