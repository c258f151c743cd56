import itertools
from pathlib import Path

import numpy as np
import pytest

from candor_registry import InputError
from candor_registry.data.labels.merge import merge_labels
from tests.data.support import load, rows_taken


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
    merged = merge_labels({"F": cases.ravel()}, np.arange(len(cases)).repeat(3), None, rule)["F"]

    for votes, label in zip(cases, merged, strict=True):
        low, high = (decide(np.nan_to_num(votes, nan=guess)) for guess in (0, 1))
        np.testing.assert_equal(label, float(low) if low == high else np.nan)
