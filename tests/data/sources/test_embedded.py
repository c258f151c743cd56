"""Parquet with embedded images, as the Hugging Face Hub stores data sets."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from candor_registry import InputError
from candor_registry.data.sources.downloads import download_folder
from candor_registry.data.tables.table import read_table
from tests.data.support import load

FEATURES = {
    "label": {"_type": "ClassLabel", "names": ["red", "normal"]},
    "tags": {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": ["Blue", "Hidden"]}},
}


def save(table, file, **more):
    columns = {
        "image": [{"bytes": Path(each).read_bytes(), "path": each} for each in table.path],
        "patient_id": table.patient_id.tolist(),
        "Red": table.Red.tolist(),
        **more,
    }
    about = {"huggingface": json.dumps({"info": {"features": FEATURES}})}
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=about), file, row_group_size=10)


def fingerprint(labels="labels.csv", **data):
    return load(["Red"], labels=labels, patient="patient_id", **data).fingerprint


def test_a_file_or_its_shards_have_the_fingerprint_of_the_plain_images(study):
    save(study.table, "one.parquet", mask=[Path("images/000.png").read_bytes()] * 96)
    for number, rows in enumerate((study.table[:50], study.table[50:])):
        save(rows, f"hub/data/test-0000{number}-of-00002.parquet")
    save(study.table[:9], "hub/data/train-00000-of-00001.parquet")

    assert (
        fingerprint("one.parquet") == fingerprint("hub", where={"split": "test"}) == fingerprint()
    )


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (["test.clean-00000-of-00002"], "1 of the 2 shards of test.clean"),
        (
            ["test-00000-of-00001", "test-00000-of-00002", "test-00001-of-00002"],
            "several downloads",
        ),
        (["train/0000", "test/0000"], "several folders"),
    ],
)
def test_shards_that_are_not_one_whole_table_are_refused(study, files, why):
    for name in files:
        save(study.table[:3], f"hub/{name}.parquet")

    with pytest.raises(InputError, match=why):
        read_table(Path("hub"))


def test_a_folder_of_classes_may_hold_a_parquet_file(study):
    save(study.table[:3], "set/features.parquet")
    for name in "ab":
        Path("set", name).mkdir()
        Path("set", name, "scan.nii.gz").touch()

    assert read_table(Path("set")).columns == ["path", "class"]


def test_a_file_address_is_read(study):
    assert fingerprint(study.labels.as_uri()) == fingerprint()


def test_a_changed_file_is_unpacked_again_and_a_row_without_an_image_is_named(study):
    save(study.table, "one.parquet")
    before = fingerprint("one.parquet")
    images = [Path(each).read_bytes() for each in study.table.path]
    save(study.table, "one.parquet", image=[*images[:5], None, *images[6:]])

    with pytest.raises(InputError, match=r"image\[5\] \(row 7\) is empty"):
        fingerprint("one.parquet")
    assert fingerprint("one.parquet", skip="bad_image") != before
    assert len([each for each in download_folder().rglob("*") if each.is_file()]) == 96


def test_files_on_disk_are_still_read_where_the_config_names_them(study):
    save(
        study.table,
        "one.parquet",
        image=[Path("images/000.png").read_bytes()] * 96,
        name=study.table.path.tolist(),
    )

    assert (
        fingerprint("one.parquet", path="name")
        == fingerprint("one.parquet", images=".")
        == fingerprint()
    )


def test_class_numbers_are_spelt_out(cli, study):
    labels = [-1, *(1 - study.table.Red[1:])]
    save(study.table, "one.parquet", label=labels, tags=[[], [1, 0], *[[0]] * 94])

    cells = read_table(Path("one.parquet")).cells
    assert cells["label.name"].iloc[[0, 1, 12]].tolist() == ["", "normal", "red"]
    assert cells["tags.name"].iloc[:2].tolist() == ["[]", "['Hidden', 'Blue']"]
    assert cells["image.path"].iloc[0] == "images/000.png"

    save(study.table, "one.parquet", label=labels, Red=["x"] * 96)
    cli("init", "one.parquet", "--force")
    config = yaml.safe_load(Path("candor.yaml").read_text())
    assert config["findings"] == {"red": {"column": "label.name", "values": ["red"]}}
    cli("validate")
