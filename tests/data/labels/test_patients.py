"""Ids that tie images together under another name than "patient"."""

import re

import pytest
import yaml

from candor_registry import InputError
from tests.data.support import load_table, notices

ROWS = range(24)
LABELS = {"H": [row % 3 // 2 for row in ROWS]}


@pytest.mark.parametrize(
    ("header", "form"),
    [
        *(
            (name, "{}")
            for name in ("lesion_id", "Record ID", "StudyInstanceUID", "slide", "ownerId")
        ),
        ("Aufnahme", "A-{:03}"),
        ("paciente", "{}"),
        ("source", "w{}.svs"),
    ],
)
def test_a_repeated_id_must_be_named(header, form):
    table = {header: [form.format(row // 2) for row in ROWS], **LABELS}

    with pytest.raises(InputError, match=f"'{header}' holds an id.*data.patient"):
        load_table(table, ["H"], patient=None)

    assert load_table(table, ["H"], patient=header).patients.max() == 11


@pytest.mark.parametrize("header", ["chart_no", "NHS number", "anon_patient", "patient_barcode"])
def test_a_repeated_id_in_shuffled_rows(header):
    with pytest.raises(InputError, match=f"'{header}' holds an id"):
        load_table({header: [row % 12 for row in ROWS], **LABELS}, ["H"], patient=None)


@pytest.mark.parametrize(
    "form", ["{} ({}).png", "{}.{}.png", "{0}{2}.png", "{}/study1/view{}.png", "z{1}_vol{0}.png"]
)
def test_init_ties_together_names_that_share_a_number(cli, form):
    names = [form.format(row // 2, row % 2, "ab"[row % 2]) for row in ROWS]
    load_table({"path": names, **LABELS}, ["H"])

    cli("init", "labels.csv")

    assert cli("validate", "--no-images", "--json", "-").json["data"]["patients"] == 12


@pytest.mark.parametrize(
    "form", ["{}_{}", "img/{}_{}.jpeg", "eye{}x-{}.png", "{1}_{0}.png", "scans\\{}\\{}.png"]
)
def test_the_advised_pattern_ties_a_pair_of_eyes_together(form):
    table = {"image": [form.format(row // 2, ("left", "right")[row % 2]) for row in ROWS], **LABELS}

    with pytest.raises(InputError, match="seem to name patients") as raised:
        load_table(table, ["H"], patient=None)
    advised = yaml.safe_load(re.search(r"data.patient to (\{.*\}),", str(raised.value))[1])

    assert load_table(table, ["H"], patient=advised).patients.tolist() == [r // 2 for r in ROWS]


@pytest.mark.parametrize(
    "column",
    [
        {"fundus": [f"{row // 2}_{'LR'[row % 2]}" for row in ROWS]},
        {"slide": [f"S{row // 8}" for row in ROWS]},
    ],
)
def test_pairs_under_any_header_and_a_few_slides(column):
    with pytest.raises(InputError, match=r"data\.patient"):
        load_table(column | LABELS, ["H"], patient=None)


def test_what_ties_no_images_together_is_let_through():
    table = {
        "path": [f"{row % 2}/img_{row}.png" for row in ROWS],
        "study_id": [row if row > 3 else "NA" for row in ROWS],
        **{name: [row % 6 for row in ROWS] for name in ("class_id", "thyroid", "age")},
        **{name: [row % 6 for row in ROWS] for name in ("visit_number", "protocol_id")},
        "lesion": [row % 2 for row in ROWS],
        "volume": [row % 12 * 1.25 for row in ROWS],
        "icd": [f"C{row % 12}" for row in ROWS],
        "patient_age": [50 + row // 2 for row in ROWS],
        "weight": [50 + row % 12 for row in ROWS],
    }

    assert len(load_table(table | LABELS, ["H"], patient=None)) == 24


def test_a_patient_column_without_repeats_is_doubted_beside_an_id_with_them(cli):
    table = {"case_id": ROWS, "lesion_id": [row // 2 for row in ROWS], **LABELS}

    dataset = load_table(table, ["H"], patient="case_id")

    assert notices(dataset)["repeated_id_unused"].subject == "lesion_id"
    assert "patient: lesion_id" in cli("init", "labels.csv").out


@pytest.mark.parametrize(
    ("other", "chosen"),
    [([row % 6 for row in ROWS], "lesion_id"), ([row // 4 for row in ROWS], "owner_id")],
)
def test_init_takes_no_id_that_parts_a_lesion(cli, other, chosen):
    load_table({"owner_id": other, "lesion_id": [row // 2 for row in ROWS], **LABELS}, ["H"])

    assert f"patient: {chosen}" in cli("init", "labels.csv").out
