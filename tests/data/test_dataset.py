import gzip
import json
import random
import shutil

import numpy as np
import pytest

from candor_registry import InputError
from tests.data.support import load


def identity(dataset):
    return dataset.fingerprint, dataset.label_digests


def with_cells(study, column, *cells):
    table = study.table.astype(str)
    table[column] = [
        *cells,
        *(table[column] if column in table else ["0"] * len(table))[len(cells) :],
    ]
    study.save(table)


@pytest.mark.parametrize("seed", range(3))
def test_spreadsheet_forms_give_the_same_fingerprint(study, seed):
    clean, rng = load(), random.Random(seed)
    yes, no = rng.choice([("1.0", "0.0"), ("1,0", "0,0"), ("TRUE", "false"), (" Yes", "no ")])
    table = study.table.sample(frac=1, random_state=seed).astype(str).replace({"1": yes, "0": no})
    table["path"] = table.path.str.replace("/", rng.choice("/\\"))
    table["patient_id"] = "é" + table.patient_id
    table.columns = [rng.choice([name.upper(), f" {name} "]) for name in table.columns]
    lines = table.to_csv(index=False, sep=rng.choice(",;\t")).splitlines()
    lines.insert(rng.randrange(2, 50), "")
    text = rng.choice(["\n", "\r\n", "\r"]).join(rng.choice([[], ["Export, May", ""]]) + lines)
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    study.labels.write_bytes(rng.choice([content, gzip.compress(content)]))

    assert identity(load()) == identity(clean)


def test_the_fingerprint_ignores_where_the_data_is(study, tmp_path_factory):
    elsewhere = shutil.copytree(study.folder, tmp_path_factory.mktemp("mount") / "data")

    assert identity(load(labels=elsewhere / "labels.csv")) == identity(load())


def test_the_fingerprint_covers_images_labels_patients_and_sites(study):
    seen = [identity(load()), identity(load(patient="none")), identity(load(site="Hidden"))]
    with_cells(study, "Red", "0", "1")
    seen.append(identity(load()))
    with (study.folder / "images/005.png").open("ab") as image:
        image.write(b"\0")
    seen.append(identity(load()))

    assert len({json.dumps(each) for each in seen}) == 5


def test_ids_are_text(study):
    with_cells(study, "patient_id", "007", "7", "1e5", "100000", "NA", "1" * 36, "1" * 35 + "2")

    assert len(set(load().patients[:7])) == 7


def test_exact_copies_are_one_patient(study):
    shutil.copy(study.folder / "images/000.png", study.folder / "images/010.png")

    dataset = load()
    patients = dataset.patients

    assert patients[0] == patients[1] == patients[10] == patients[11] != patients[2]
    assert [(note.code, note.values) for note in dataset.notes] == [
        ("exact_copies", {"rows": [2, 12]}),
        ("copies_disagree", {"rows": [2, 12], "findings": ["Red"]}),
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"blank": "negative"}, [np.nan, 0]),
        ({"blank": "ignore", "uncertain": "positive"}, [1, np.nan]),
        ({"blank": "ignore", "uncertain": "negative"}, [0, np.nan]),
    ],
)
def test_uncertain_and_blank_cells(study, settings, expected):
    with_cells(study, "Red", "-1.0", "")

    np.testing.assert_array_equal(load(**settings).labels["Red"][:2], expected)


def test_values_match_whole_tokens(study):
    cells = ["Edema|Mass", " mass ", "Massive", "['a', 'mass']", "['mass, old']", "3.0", "30"]
    cells += ["['a' 'mass']", "[2 3]", "[]", '["it\'s", "Mass"]']
    with_cells(study, "tags", *cells)

    labels = load({"F": {"column": "tags", "values": ["Mass", 3]}}).labels["F"]

    assert labels[:11].tolist() == [1, 1, 0, 1, 0, 1, 0, 1, 1, 0, 1]


def test_a_list_with_another_separator_is_not_read_as_negative(study):
    with_cells(study, "tags", "Mass", "Edema; Mass")
    findings = {"F": {"column": "tags", "values": "Mass"}}

    with pytest.raises(InputError, match=r"'Edema; Mass' in row 3.*data.separator"):
        load(findings)
    assert load(findings, separator=";").labels["F"][:3].tolist() == [1, 1, 0]


def test_every_problem_is_reported_with_its_spreadsheet_row(study):
    (study.folder / "images/007.png").unlink()
    (study.folder / "images/008.png").write_bytes(b"")
    with_cells(study, "Red", "1", "maybe", "")
    with_cells(study, "patient_id", "a", "b", "c", "", "1.23457E+17", "17", "17.0")
    with_cells(study, "path", "images/001.png")

    with pytest.raises(InputError) as raised:
        load()

    for expected in (
        "Column 'Red' holds 'maybe' in row 3",
        "Column 'Red' is empty in row 4",
        "names no patient in row 5",
        "numbers like 1.23E+17 in row 6",
        "a patient in row 8 that differs from another only by",
        "listed more than once, in rows 2, 3",
        "images/007.png (row 9) is missing, images/008.png (row 10) is empty",
    ):
        assert expected in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"findings": ["Rde"]}, "no column 'Rde' for finding Rde. Did you mean 'Red'"),
        ({"findings": []}, "could be findings: Red, Blue, Hidden"),
        ({"patient": None}, "'patient_id' looks like a patient id"),
        ({"patient": {"dicom": "PatientId"}}, "not a DICOM keyword. Did you mean 'PatientID'"),
        ({"where": {"Hiden": 1}}, "no column 'Hiden' for data.where"),
        ({"where": {"Hidden": 7}}, "never holds 7, which data.where asks for"),
        ({"site": "zzz"}, "The columns are: path, patient_id"),
        ({"labels": "nowhere.csv"}, "nowhere.csv cannot be read"),
        ({"labels": "images/000.png"}, "not a text table"),
        ({"findings": {"F": {"column": "Red", "values": "Mass"}}}, "never holds Mass"),
    ],
)
def test_wrong_settings(study, arguments, message):
    with pytest.raises(InputError, match=message):
        load(**arguments)


@pytest.mark.parametrize(
    "row", ["images/x.png,p,1", "images/x.png,p,q,1,0,0", 'images/x.png,"p,1,0,0']
)
def test_a_malformed_row_is_refused(study, row):
    lines = study.labels.read_text().splitlines()
    study.labels.write_text("\n".join([*lines[:5], row, *lines[5:]]))

    with pytest.raises(InputError, match="rows 6 do not have the header's 5 cells"):
        load(blank="negative")


def test_an_unused_view_column_draws_a_notice(study):
    with_cells(study, "View Position", "AP")

    assert load(site="view position").notes == []
    assert [(note.code, note.subject) for note in load().notes] == [
        ("site_unused", "View Position")
    ]


def test_a_case_is_named_by_its_image_or_else_by_its_row(study):
    assert load().name_image(3) == "images/003.png (row 5)"
    assert load(needs_images=False).name_image(3) == "the image in row 5"
