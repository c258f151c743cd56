"""Which rows are scored: joins and filters."""

from pathlib import Path

import numpy as np
import pytest

from candor_registry import InputError
from tests.data.support import load, load_table, rows_taken


def test_a_join_and_a_filter_give_the_plain_table(study):
    table = study.table
    study.save(table[table.Hidden == 0])
    plain = load()
    table[["path", "patient_id", "Red"]].to_csv("labels.csv", index=False)
    table.drop(columns="Red").sample(frac=1, random_state=0).to_parquet("more.parquet", index=False)

    dataset = load(join={"table": "more.parquet", "on": "PATH"}, where={"hidden": "0.0"})

    assert (dataset.fingerprint, dataset.label_digests) == (plain.fingerprint, plain.label_digests)
    assert rows_taken(dataset, 96) == np.flatnonzero(table.Hidden == 0).tolist()
    with pytest.raises(InputError, match=r"96 rows.*even those that are left out"):
        rows_taken(dataset, len(dataset))


def test_labels_per_study():
    Path("labels.csv").write_text("study,Red\n1,1\n2,0\n3,0")
    Path("images.csv").write_text(
        "path,study,patient_id\na.png,2,x\nb.png,1,y\nc.png,1,\nd.png,9,z"
    )
    settings = {"needs_images": False, "join": {"table": "images.csv", "on": "study"}}

    with pytest.raises(InputError, match=r"'study' of row 4 is not in images.csv"):
        load(["Red"], **settings)
    with pytest.raises(InputError, match=r"names no patient in row 4 of images.csv"):
        load(["Red"], **settings, skip="unmatched")
    dataset = load(["Red"], **settings, skip="unmatched", patient="none")

    assert dataset.labels["Red"].tolist() == [1, 1, 0]
    with pytest.raises(InputError, match="gives some rows several images"):
        rows_taken(dataset, 3)


@pytest.mark.parametrize(
    ("other", "message"),
    [("id,x\n1,a\n1,b\n2,c", "repeated both here and in"), ("id,Red\n1,0\n2,0", "2 columns are")],
)
def test_an_ambiguous_join(other, message):
    Path("labels.csv").write_text("id,Red\n1,1\n1,1\n2,0")
    Path("other.csv").write_text(other)

    with pytest.raises(InputError, match=message):
        load(["Red"], False, patient="none", join={"table": "other.csv", "on": "id"})


AGES = {"age": ["17,5", "18", "65.0", "66", "", "NA"], "view": ["PA", "ll", *"ABCD"], "H": 1}


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"view": {"not": ["LL", "RL"]}}, [2, 4, 5, 6, 7]),
        ({"age": {"min": 18}}, [3, 4, 5]),
        ({"age": {"min": 17.5, "max": 65}, "view": {"not": "LL"}}, [2, 4]),
    ],
)
def test_conditions(where, rows):
    dataset = load_table(AGES, ["H"], where=where)

    assert dataset.rows.tolist() == rows
    assert dataset.notes[0].values == {"count": 6 - len(rows)}


def test_a_range_does_not_drop_text_in_silence():
    table = {"age": [">89", "40"], "H": 1}

    with pytest.raises(InputError, match=r"'>89' in row 2.*under `not`"):
        load_table(table, ["H"], where={"age": {"min": 18}})

    assert len(load_table(table, ["H"], where={"age": {"min": 18, "not": ">89"}})) == 1


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"mni": 1}, "data.where.age.mni: unknown key. Did you mean 'min'"),
        ({"min": 2, "max": 1}, "data.where.age: `min` is above `max`"),
        ({}, "give `not`, `min` or `max`"),
    ],
)
def test_a_faulty_condition(condition, message):
    with pytest.raises(InputError, match=message):
        load_table(AGES, ["H"], where={"age": condition})
