import pandas as pd
import pytest

from candor_registry import InputError
from tests.data.support import load, rows_taken


def test_skipped_rows_are_counted_and_the_same_for_embeddings(study):
    image = study.folder / "images/001.png"
    image.write_bytes(image.read_bytes()[:200])
    table = study.table.assign(view=["", *["AP"] * 95])
    table.loc[2, "patient_id"] = ""
    study.save(table)
    settings = {"site": "view", "skip": ["bad_image", "no_patient", "no_site"]}

    dataset, without_images = load(**settings), load(needs_images=False, **settings)

    note = dataset.notes[0]
    assert (note.code, note.subject) == ("rows_left_out", "skip: bad_image")
    assert note.values == {"count": 1}
    assert dataset.left_out["skip: bad_image"].tolist() == [3]
    assert "row 3" in note
    assert list(dataset.checks["left_out"].values()) == [1, 1, 1]
    assert rows_taken(dataset, 96) == rows_taken(without_images, 96) == list(range(3, 96))
    assert without_images.fingerprint is None


def test_patients_in_paths_must_be_named():
    paths = ["patient01/study1/a.jpg", "patient01\\study2\\a.jpg", "patient02/study1/a.jpg"]
    pd.DataFrame({"Path": paths, "Red": 1}).to_csv("labels.csv", index=False)

    with pytest.raises(InputError, match="seem to name patients"):
        load(["Red"], False, patient=None)
    dataset = load(["Red"], False, patient={"column": "path", "pattern": r"patient(\d+)/"})
    assert dataset.patient_ids == ["01", "01", "02"]
