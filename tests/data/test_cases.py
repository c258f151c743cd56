"""Rows become cases: their labels, ids, copies and fingerprint."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from candor_registry.data.images.copies import copied_cases
from candor_registry.data.labels.regions import read_regions
from candor_registry.embedding.aggregation import pool_rows
from candor_registry.errors import DataError
from candor_registry.metric.score import aggregate_score
from candor_registry.recorded_caveats import bag_size_scores
from tests.data.support import load, load_table, notices


def slides(pictures, **columns):
    """Write a slide for each list of numbers. Equal numbers are equal pictures."""
    rows = []
    for slide, numbers in enumerate(pictures):
        for tile, number in enumerate(numbers):
            pixels = np.random.default_rng(number).integers(0, 255, (4, 4), np.uint8)
            Image.fromarray(pixels).save(path := f"{slide}-{tile}.png")
            rows.append((path, f"s{slide}", f"p{slide}", slide % 2))
    table = pd.DataFrame(rows, columns=["path", "slide", "patient_id", "A"]).assign(**columns)
    table.to_csv("labels.csv", index=False)
    return table


def by_slide(columns, **data):
    return load_table({"slide": list("aabb"), "A": [1, 1, 0, 0], **columns}, ["A"], **CASE | data)


CASE = {"case": "slide"}


def test_the_fingerprint_follows_the_cases_and_not_the_order_of_rows():
    table = slides([[1, 2, 3], [4, 5], [6]])
    first = load(["A"], **CASE)
    table.iloc[[3, 2, 5, 0, 4, 1]].to_csv("labels.csv", index=False)
    shuffled = load(["A"], **CASE)
    slides([[1, 2], [3, 4, 5], [6]])

    assert [[image.name for image in case] for case in shuffled.case_images] == [
        ["1-0.png", "1-1.png"], ["0-2.png", "0-0.png", "0-1.png"], ["2-0.png"],
    ]  # fmt: skip
    assert (shuffled.rows.tolist(), shuffled.labels["A"].tolist()) == ([2, 3, 4], [1, 0, 0])
    assert (shuffled.fingerprint, shuffled.label_digests) == (
        first.fingerprint,
        first.label_digests,
    )
    assert load(["A"], **CASE).fingerprint != first.fingerprint


def test_cases_of_one_image_have_the_fingerprint_of_flat_data():
    slides([[1], [2], [3]])

    assert load(["A"], **CASE).fingerprint == load(["A"]).fingerprint


@pytest.mark.parametrize(
    ("columns", "data", "message"),
    [
        ({"A": [1, 1, 0, 1]}, {}, "A is both positive and negative in 1 case: .* rows 5 and 4"),
        ({"slide": ["a", "", "NA", "b"]}, {}, "names no case in rows 3, 4. Fill it in, or remove"),
        ({"slide": ["7", "7.0", "b", "b"]}, {}, "has a case in row 3 that differs"),
        ({"who": list("pqrr")}, {"patient": "who"}, "of patient who in 1 case: first in rows 2, 3"),
        ({"lab": list("xxxy")}, {"site": "lab"}, "of site lab in 1 case: first in rows 4, 5"),
        ({"sex": list("FMFF")}, {"subgroups": "sex"}, "one case are in different subgroups"),
        ({"path": ["1.png", "2.png", "2.png", "3.png"]}, {"merge": "any"}, "values of case slide"),
        (
            {"path": ["1.png", "2.png", "3.png", "4.png"], "A": [1, 0, 0, 0]},
            {"merge": "any"},
            "both positive and negative",
        ),
    ],
)
def test_a_case_that_contradicts_itself_is_refused(columns, data, message):
    with pytest.raises(DataError, match=message):
        by_slide(columns, **data)


def test_an_unknown_image_leaves_a_negative_case_unknown_and_a_positive_one_positive():
    dataset = by_slide({"A": [-1, 1, 0, -1]})

    np.testing.assert_array_equal(dataset.labels["A"], [1, np.nan])
    assert notices(dataset)["labels_unknown"].startswith("Cases with an unknown label")


def test_an_images_rows_are_merged_first_and_it_is_pooled_once():
    paths = ["1.png", "1.png", "2.png", "3.png"]
    dataset = by_slide({"slide": list("aaab"), "path": paths, "A": [0, 1, 1, 0]}, merge="any")
    vectors = np.array([[0.0], [0], [6], [9]])
    mean, largest = (pool_rows(vectors, np.arange(4), dataset, how) for how in ("mean", "max"))

    assert (dataset.labels["A"].tolist(), mean.bag_sizes.tolist()) == ([1, 0], [2, 1])
    assert (mean.vectors.tolist(), largest.vectors.tolist()) == ([[3], [9]], [[6], [9]])


def test_without_paths_the_readers_of_a_case_are_merged():
    assert by_slide({"A": [0, 1, 0, 0]}, merge="any").labels["A"].tolist() == [1, 0]


def test_a_case_is_made_of_the_rows_that_are_kept():
    slides([[1, 2, 3], [4, 5], [6], [7]], stain=list("hhihhih"))
    Path("1-0.png").unlink()
    dataset = load(["A"], **CASE, where={"stain": "h"}, skip="bad_image")

    assert [len(case) for case in dataset.case_images] == [2, 1, 1]
    assert [note.values for note in dataset.notes if note.subject == "case"] == [{"count": 2}]


def test_a_case_is_its_own_patient_unless_an_id_repeats_across_cases():
    tiles = {
        "slide_id": np.repeat([f"S{n}" for n in range(12)], 2),
        "path": [f"{n // 4}_{n}.png" if n % 2 == 0 else f"9{n}_0.png" for n in range(24)],
        "scan_id": np.repeat(range(12), 2),
        "A": np.repeat([0, 1], 12),
    }
    dataset = load_table(tiles, ["A"], case="slide_id", patient=None)

    assert (dataset.patients.tolist(), dataset.patient_ids) == (list(range(12)), None)
    with pytest.raises(DataError, match=r"block_id. holds an id that several cases share"):
        load_table(
            tiles | {"block_id": np.repeat(range(6), 4)}, ["A"], case="slide_id", patient=None
        )


def test_views_are_an_unused_site_only_if_cases_differ_in_them():
    assert "site_unused" not in notices(by_slide({"view": ["CC", "MLO", "MLO", "CC"]}))
    assert "site_unused" in notices(by_slide({"view": ["PA", "LL", "PA", "PA"]}))


def test_a_blank_tile_joins_nobody_but_a_copied_slide_does():
    slides([*([0, 0, 100 + n, 200 + n] for n in range(12)), [203, 0, 103]])
    dataset = load(["A"], **CASE)

    assert dataset.patients.tolist() == [*range(12), 3]
    assert "copies of 1 case" in notices(dataset)["exact_copies"]
    assert notices(dataset)["copies_disagree"].values["rows"] == [14, 50]


def groups_of(bags):
    cases = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    return copied_cases(cases, np.concatenate(bags)).tolist()


@pytest.mark.parametrize(
    ("bags", "groups"),
    [
        ([[0, 1], [1, 2], [3, 4]], [0, 0, 1]),
        ([range(10), range(9, 40)], [0, 0]),
        ([range(11), range(10, 40)], [0, 1]),
        ([[0], *([0, n] for n in range(1, 12))], list(range(12))),
        ([*([0, 1, 2, 3, 4 + n] for n in range(12)), [0, 50]], [0] * 12 + [1]),
    ],
    ids=["one view", "a tenth", "less", "an empty slide", "copied often"],
)
def test_how_much_of_a_case_makes_a_copy(bags, groups):
    assert groups_of(bags) == groups


@pytest.mark.parametrize("seed", range(10))
def test_a_whole_copy_is_found_among_any_shared_tiles(seed):
    rng = np.random.default_rng(seed)
    bags = [rng.zipf(1.3, rng.integers(1, 30)) % 500 for _ in range(40)]
    groups = groups_of([*bags, *[bags[0][::-1]] * rng.integers(1, 20)])

    assert set(groups[40:]) == {groups[0]}


def test_padding_with_blank_tiles_does_not_hide_a_bags_size():
    slides([[100 + n, 200 + n, 300 + n] if n % 2 else [100 + n, 0, 0] for n in range(24)])
    dataset = load(["A"], **CASE)
    weak = aggregate_score(
        np.full(24, 0.3), dataset.labels["A"], dataset.patients, dataset.sites, 0.95
    )

    assert bag_size_scores({"A": weak}, np.full(24, 3), dataset) == {"bag_size.A": "0.000"}


def test_volumes_are_found_without_naming_their_column_and_their_masks_go_unused():
    nibabel = pytest.importorskip("nibabel")
    for depth in (3, 5):
        voxels = np.random.default_rng(depth).integers(0, 999, (8, 8, depth), np.int16)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), f"{depth}.nii")
    Path("labels.csv").write_text("scan,patient_id,A,mask_A\n3.nii,p,1,m.png\n5.nii,q,0,\n")
    dataset = load(["A"], slices="all", window=[0, 999])

    assert ([len(case) for case in dataset.case_images], dataset.unit) == ([3, 5], "case")
    assert read_regions(dataset) == {"A": {}}
