"""Which rows are scored, and with which image: filters, joins, merges, skips and paths."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from candor_registry import InputError
from candor_registry.data.labels.merge import Merger
from candor_registry.data.sources.paths import resolve
from candor_registry.embedding.precomputed import read_embeddings
from tests.data.support import load


def rows_taken(dataset, count):
    np.save("vectors.npy", np.arange(count)[:, None] * [1.0, 1.0])
    return read_embeddings(Path("vectors.npy"), dataset)[:, 0].tolist()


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


def test_a_reader_with_several_boxes_has_one_vote():
    rows = ["a,p,R1,Mass"] * 3 + ["a,p,R2,No finding", "a,p,R3,Edema"]
    rows += ["b,q,R1,Mass", "b,q,R1,Edema", "b,q,R2,Mass", "b,q,R3,Edema"]
    Path("labels.csv").write_text("\n".join(["image,patient_id,rad,class", *rows]))
    settings = {"needs_images": False, "path": "image", "merge": "majority", "reader": "rad"}

    dataset = load("all", **settings)

    assert {name: each.tolist() for name, each in dataset.labels.items()} == {
        "Edema": [0, 1],
        "Mass": [0, 1],
    }
    assert rows_taken(dataset, 9) == [0, 5]
    with pytest.raises(InputError, match="One image has several values of site rad in rows 2, 3"):
        load("all", **settings, site="rad")


@pytest.mark.parametrize(
    ("rule", "decide"),
    [("any", any), ("all", all), ("majority", lambda votes: sum(votes) > len(votes) / 2)],
)
def test_a_merged_label_is_known_only_if_no_unknown_vote_could_change_it(rule, decide):
    cases = np.array(list(itertools.product([0, 1, np.nan], repeat=3)))
    merged = Merger(np.arange(len(cases)).repeat(3), None, rule).merged(cases.ravel())

    for votes, label in zip(cases, merged, strict=True):
        low, high = (decide(np.nan_to_num(votes, nan=guess)) for guess in (0, 1))
        np.testing.assert_equal(label, float(low) if low == high else np.nan)


def test_skipped_rows_are_counted_and_the_same_for_embeddings(study):
    image = study.folder / "images/001.png"
    image.write_bytes(image.read_bytes()[:200])
    table = study.table.assign(view=["", *["AP"] * 95])
    table.loc[2, "patient_id"] = ""
    study.save(table)
    settings = {"site": "view", "skip": ["bad_image", "no_patient", "no_site"]}

    dataset, without_images = load(**settings), load(needs_images=False, **settings)

    assert dataset.notes[0] == "`skip: bad_image` leaves out 1 row: row 3."
    assert list(dataset.checks["left_out"].values()) == [1, 1, 1]
    assert rows_taken(dataset, 96) == rows_taken(without_images, 96) == list(range(3, 96))
    assert without_images.fingerprint is None


def test_paths_are_resolved(study):
    names = ["000.png", "001", "IMAGES\\002", "masks/003.png"]

    assert resolve(names, Path()) == {
        "000.png": [Path("images/000.png")],
        "001": [Path("images/001.png")],
        "IMAGES\\002": [Path("images/002.png")],
        "masks/003.png": [],
    }


def test_a_namesake_does_not_stand_in_for_a_missing_image(study):
    Path("images/masks").mkdir()
    Path("images/001.png").rename("images/masks/001.png")

    assert resolve(["000.png", "001.png"], Path("images"))["001.png"] == []


def test_two_matches_are_an_error_that_is_not_skipped(study):
    shutil.copy("images/001.png", "images/001.jpg")
    study.save(study.table.assign(path=study.table.path.str[7:10]))

    with pytest.raises(InputError, match=r"001 \(row 3\) matches several files"):
        load(path="path", skip="bad_image")


def test_patients_in_paths_must_be_named():
    paths = ["patient01/study1/a.jpg", "patient01\\study2\\a.jpg", "patient02/study1/a.jpg"]
    pd.DataFrame({"Path": paths, "Red": 1}).to_csv("labels.csv", index=False)

    with pytest.raises(InputError, match="seem to name patients"):
        load(["Red"], False, patient=None)
    dataset = load(["Red"], False, patient={"column": "path", "pattern": r"patient(\d+)/"})
    assert dataset.patient_ids == ["01", "01", "02"]


def test_arrays_are_known_by_content_and_frame():
    volumes = np.random.default_rng(0).integers(0, 256, (4, 6, 8, 8), dtype=np.uint8)
    np.savez("set.npz", test_images=volumes, test_labels=np.eye(4, 2))
    settings = {"labels": "set.npz", "patient": "none"}

    first, second = (load("all", **settings, frame=frame) for frame in (1, 2))

    assert list(second.labels) == ["label 0", "label 1"]
    np.testing.assert_array_equal(second.images[3].load().convert("L"), volumes[3, 1])
    assert len({image.digest for image in first.images + second.images}) == 8
