"""Every row, column and file is scored, or is named as left out."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from candor_registry import Config, InputError
from tests.data.support import counts, load, load_table, notices

ROWS = np.arange(40)
RARE = (ROWS % 8 == 0).astype(int)


def test_all_names_what_it_passes_over_where_that_could_be_a_finding():
    could = {
        "Tick": np.where(RARE, "x", ""),
        "Exudate": 2 - RARE,
        "Stage": ROWS % 4,
        "Kind": np.where(RARE, "cyst", "solid"),
        "Unread": "NA",
        "Share": ROWS / 39,
    }
    could_not = {
        "sex": RARE,
        "weight": 50 + ROWS,
        "text": [f"a {r}" for r in ROWS],
        "StudyYear": ROWS % 2 + 23,
        "same": "F",
        "done": "checked",
    }

    dataset = load_table({"Mass": RARE, **could, **could_not}, "all")

    note = notices(dataset)["columns_skipped"]
    assert note.values == {"columns": list(could)}
    assert "'Tick' (set `values: [x]`" in note
    assert "cyst" not in note
    uses = {each.name: each.roles or each.unused for each in dataset.accounting.columns}
    assert list(uses) == ["Mass", *could, *could_not]
    assert (uses["Mass"], uses["sex"], uses["weight"]) == (
        ("finding",),
        "other_header",
        "not_labels",
    )
    assert load(["Mass"], False, patient="none").notes == []


@pytest.mark.parametrize("form", ["[0.{}, 0.5]", '{{"Edema": {}, "Mass": 1}}'])
def test_scores_for_each_class_are_passed_over_and_named(form):
    dataset = load_table({"H": RARE, "labels": [form.format(each) for each in RARE]}, "all")

    assert list(dataset.labels) == ["H"]
    assert notices(dataset)["columns_skipped"].values == {"columns": ["labels"]}


@pytest.mark.parametrize("odd", ["NA", "?", "pending review"])
def test_a_column_with_many_odd_cells_is_not_dropped(cli, odd):
    hernia, fracture = np.where(ROWS > 28, odd, RARE), np.where(RARE, "Y", "N")
    table = {"patient": ROWS, "Mass": RARE, "Hernia": hernia, "Fracture": fracture}

    with pytest.raises(InputError, match=r"'Hernia' holds .* in rows 31, .*`unknown"):
        load_table(table, "all", patient="patient")
    dataset = load_table(table, "all", patient="patient", unknown=odd)

    assert counts(dataset) == {"Mass": (5, 35, 0), "Hernia": (4, 25, 11), "Fracture": (5, 35, 0)}
    assert odd in cli("init", "labels.csv").out


def test_a_site_is_pointed_out_only_if_it_parts_the_images_further():
    table = {"H": RARE, "view": ROWS % 4, "projection": ROWS % 2, "Vendor": ROWS % 3, "site": "A"}

    def unused(**settings):
        return [each.subject for each in load_table(table, ["H"], **settings).notes]

    assert unused() == ["view", "projection", "Vendor"]
    assert unused(site="view") == ["Vendor"]
    assert unused(site=["view", "Vendor"]) == []


def test_evaluate_reports_what_is_passed_over(cli):
    pd.DataFrame({"patient": ROWS, "H": RARE, "C": 2 - RARE, "view": ROWS % 2}).to_csv("l.csv")
    np.save("e.npy", np.stack([RARE, 1 - RARE, ROWS / 1000], axis=1))
    flags = ("--labels", "l.csv", "--patient", "patient", "--finding", "all", "--json", "-")

    result = cli("evaluate", "e.npy", *flags).json

    assert {"site_unused", "columns_skipped"} <= {each["code"] for each in result["caveats"]}


def test_validate_accounts_for_the_rows_and_shows_how_cells_are_read(cli):
    rows = [
        f"{n // 2}.png,{n // 2},{'Mass' if n < 2 else 'x' * 99 if n < 6 else 'NA'}"
        for n in range(10)
    ]
    Path("labels.csv").write_text("\n".join(["Export", "path,study,dx", *rows]))
    Path("more.csv").write_text("study,age\n0,30\n1,30\n2,9\n3,30\n9,30")
    Path("candor.yaml").write_text(
        "data: {labels: labels.csv, join: {table: more.csv, on: study}, merge: any, unknown: NA,\n"
        "  skip: [unmatched, bad_image], where: {age: {min: 18}}, patient: {dicom: PatientID}}\n"
        "findings: {Mass: {column: dx, values: Mass}}"
    )

    printed = cli("validate", "--no-images", "--json", "out.json").out
    found = pd.read_json("out.json", typ="series")

    assert found["accounting"]["rows"] == {
        "in_file": 10,
        "added_by_join": 0,
        "left_out": {"skip: unmatched": 2, "where": 2},
        "merged": 3,
        "scored": 3,
        "titles": 1,
        "unused_in_joined_tables": 1,
    }
    assert found["accounting"]["labels"]["Mass"] == {
        label: {"rows": 2, "values": [{"value": value, "rows": 2}]}
        for label, value in (
            ("positive", "Mass"),
            ("negative", "x" * 60 + "..."),
            ("unknown", "NA"),
        )
    }
    assert all(each in printed for each in ("Mass (2)", "NA (2)", "data.patient, data.skip"))


@pytest.mark.parametrize(
    ("cells", "written", "expected"),
    [
        (["['a']", "['a', ' b']", "['normal']", "nan"], {"unknown": ("nan",)}, {"a": 2, "b": 1}),
        (["a", "b", "todo", "N/A"], {"unknown": ("todo", "N/A")}, {"a": 1, "b": 1}),
        (["3", "3 1", "1", "1"], {"separator": " "}, {"label 1": 3, "label 3": 2}),
        (["a", "b", "a; b", "b"], {"separator": ";"}, {"a": 2, "b": 3}),
        (["a", '{"choices": ["a", "b"]}', "Normal", "b"], {}, {"a": 2, "b": 2}),
        (["[1, 0]", "[0, 1]", "[0, 1]", "[0, 0]"], {}, {"label 0": 1, "label 1": 2}),
        (["1,0,0", "0,1,1"] * 2, {"separator": ","}, {"label 0": 2, "label 1": 2, "label 2": 2}),
        (["Y", "N", "N", "N"], {}, {"label": 1}),
        (["Positive", "Negative"] * 2, {}, {"Positive": 2}),
    ],
)
def test_init_writes_what_the_cells_need(cli, cells, written, expected):
    pd.DataFrame({"patient": range(4), "label": cells}).to_csv("labels.csv", index=False)

    cli("init", "labels.csv")

    assert written.items() <= Config.load(Path("candor.yaml")).data.given().items()
    found = cli("validate", "--no-images", "--json", "-").json["findings"]
    assert {name: each["positives"] for name, each in found.items()} == expected


def test_validate_counts_the_images_that_no_row_names(cli):
    Path("scans/more").mkdir(parents=True)
    for shade, name in enumerate(["a", "b", "filtered", "stray", "more/stray"]):
        Image.new("L", (8, 8), shade).save(f"scans/{name}.png")
    Path("scans/notes.txt").touch()
    Path("labels.csv").write_text("id,H,split\na,1,test\nB.png,0,test\nfiltered,0,train")
    Path("candor.yaml").write_text(
        "data: {labels: labels.csv, images: scans, path: id, where: {split: test}}\nfindings: [H]"
    )

    assert "2 files left out (not listed)" in cli("validate", "--json", "out.json").out

    found = pd.read_json("out.json", typ="series")["accounting"]["files_left_out"]
    assert found == {"not_listed": ["more/stray.png", "stray.png"]}
    assert not load(["H"], images="scans", path="id", patient="none").accounting.unread.files


def write_classes(mask, classes=("benign", "malignant")):
    rng = np.random.default_rng(0)
    for folder in classes:
        for stem in ("case (1)", "case (2)"):
            scan = rng.integers(0, 255, (8, 8), dtype=np.uint8)
            for name, pixels in ((stem, scan), (mask.format(stem), scan > 99)):
                Path("set", folder, name).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(f"set/{folder}/{name}.png")


@pytest.mark.parametrize(
    "mask", ["{}_mask", "{}_mask_1", "mask-{}", "{}.seg", "{}_tumor", "masks/{}", "GT/{}"]
)
def test_masks_in_class_folders_are_left_out_and_named(mask):
    write_classes(mask)
    Path("set/benign/scan.nii").touch()

    dataset = load("all", False, labels="set", patient="none")

    assert counts(dataset) == {"benign": (2, 2, 0), "malignant": (2, 2, 0)}
    assert [(n.code, n.subject, n.values["count"]) for n in dataset.notes] == [
        ("files_left_out", "masks", 4),
        ("files_left_out", "not_images", 1),
    ]
    assert f"benign/{mask.format('case (1)')}.png" in dataset.accounting.unread.files["masks"]
    assert "case" not in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("scan", "other", "is_mask"),
    [
        ("image_{}.png", "seg_{}.jpg", True),
        ("{}_scan.png", "{}_manual.gif", True),
        ("{}.jpg", "{}.png", True),
        ("scans/{}.png", "outlines/{}.png", True),
        ("{}_left.png", "{}_right.png", False),
    ],
)
def test_a_mask_may_share_only_its_number_with_its_scan(scan, other, is_mask):
    for number in range(4):
        pixels = np.random.default_rng(number).integers(0, 255, (8, 8), dtype=np.uint8)
        for form, each in ((scan, pixels), (other, pixels > 99 if is_mask else ~pixels)):
            file = Path("set", "ab"[number % 2], form.format(number))
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(each).save(file)

    left_out = load("all", False, labels="set", patient="none").accounting.unread.files

    masks = sorted(f"{'ab'[number % 2]}/{other.format(number)}" for number in range(4))
    assert left_out == ({"masks": masks} if is_mask else {})


def test_a_second_scan_is_no_mask_and_a_folder_of_masks_is_no_class():
    write_classes("{}_mask")
    shutil.copy("set/benign/case (1).png", "set/benign/case (1)_lateral.png")

    assert len(load("all", False, labels="set", patient="none")) == 5
    Path("set/malignant").rename("set/masks")
    with pytest.raises(InputError, match=r"'masks' in set holds masks"):
        load("all", False, labels="set", patient="none")


def test_a_class_folder_is_one_class_whatever_words_it_shares(cli):
    write_classes("{}_mask", ["COVID", "Non-COVID"])

    assert "Masks in the class folders" in cli("init", "set").out

    assert cli("validate", "--json", "-").json["findings"]["COVID"]["negatives"] == 2
