"""`init` on small synthetic tables with the headers of public data sets."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from candor_registry import Config
from tests.data.support import as_bytes, dicom
from tests.shared_data import shared

INDEX = np.arange(24)
SICK = INDEX % 3 == 0
VIEWS = np.array(["AP", "PA", "PA", "LATERAL"])[INDEX % 4]


def images(names):
    for index, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.full((4, 4), index, np.uint8)
        if name.endswith((".dcm", ".dicom")):
            Path(name).write_bytes(as_bytes(dicom(pixels)))
        else:
            Image.fromarray(pixels).save(name, "PNG")
    return names


def saved(name, columns, index=False):
    pd.DataFrame(columns).to_csv(name, index=index)
    return name


def mined_labels():
    edema = np.where(SICK, 1.0, np.where(INDEX == 1, -1.0, np.nan))
    return {"No Finding": np.where(SICK, np.nan, 1.0), "Edema": edema, "Support Devices": INDEX % 2}


def chexpert():
    paths = images([f"CheXpert/train/patient{i // 2:05}/study{i}/view1.jpg" for i in INDEX])
    lateral = VIEWS == "LATERAL"
    views = {
        "Frontal/Lateral": np.where(lateral, "Lateral", "Frontal"),
        "AP/PA": np.where(lateral, "", VIEWS),
    }
    return saved("CheXpert/train.csv", {"Path": paths, "Sex": "Male", **views, **mined_labels()})


def mimic():
    images([f"files/p10/p{i // 2}/s{i}/ab-{i}.jpg" for i in INDEX])
    ids = {"subject_id": INDEX // 2, "study_id": INDEX}
    about = {"dicom_id": [f"ab-{i}" for i in INDEX], **ids, "ViewPosition": VIEWS}
    saved("mimic-cxr-2.0.0-metadata.csv.gz", about)
    return saved("mimic-cxr-2.0.0-chexpert.csv.gz", {**ids, **mined_labels()})


def padchest():
    images([f"0/{i}.png" for i in INDEX])
    columns = {
        "ImageID": [f"{i}.png" for i in INDEX],
        "PatientID": [str(10**35 + int(i) // 2) for i in INDEX],
        "Projection": np.where(VIEWS == "LATERAL", "L", VIEWS),
        "Pediatric": "No",
        "PixelRepresentation_DICOM": 0,
        "Labels": np.where(
            SICK, "['copd signs', ' Edema']", np.where(INDEX == 1, "", "['normal']")
        ),
        "Localizations": "['loc basal']",
    }
    return saved("padchest.csv", columns, index=True)


def vindr():
    images([f"train/id{i}.dicom" for i in INDEX])
    rows = [
        (f"id{i}", *(("Edema", 0) if SICK[i] + reader > 1 else ("No finding", 14)), f"R{reader}")
        for i in INDEX
        for reader in range(3)
    ]
    table = pd.DataFrame(rows, columns=["image_id", "class_name", "class_id", "rad_id"])
    return saved("train.csv", table)


def rsna():
    images([f"train/id{i}.dcm" for i in INDEX])
    boxes = INDEX.repeat(1 + SICK)
    x = np.where(SICK[boxes], 10.5 + boxes, np.nan)
    return saved("t.csv", {"patientId": [f"id{i}" for i in boxes], "x": x, "Target": SICK[boxes]})


def folders():
    splits, classes = ["train", "test"], ["NORMAL", "Edema"]
    images([f"set/{splits[i % 2]}/{classes[int(SICK[i])]}/{i}.png" for i in INDEX])
    return "set"


@pytest.mark.parametrize(
    ("write", "layout", "counts", "findings"),
    [
        (chexpert, "CheXpert", (18, 12, 2), {"Edema": (6, 11), "Support Devices": (6, 12)}),
        (mimic, "MIMIC-CXR", (18, 12, 2), {"Edema": (6, 11), "Support Devices": (6, 12)}),
        (padchest, "PadChest", (18, 12, 2), {"copd signs": (6, 11), "Edema": (6, 11)}),
        (vindr, "VinDr", (24, None, 1), {"Edema": (8, 16)}),
        (rsna, "merge: any", (24, 24, 1), {"Target": (8, 16)}),
        (folders, "a folder per class", (24, None, 1), {"Edema": (8, 16)}),
    ],
)
def test_the_config_runs_as_it_is(cli, write, layout, counts, findings):
    assert layout in cli("init", write()).out

    found = cli("validate", "--json", "-").json

    assert tuple(found["data"][key] for key in ("images", "patients", "sites")) == counts
    labels = {name: (f["positives"], f["negatives"]) for name, f in found["findings"].items()}
    assert labels == findings


def test_medmnist(cli, encoders):
    assert "MedMNIST" in cli("init", shared("data/retinamnist.npz")).out
    config = Path("candor.yaml")
    config.write_text(config.read_text().replace("data:\n", "data:\n  where: {split: val}\n"))

    result = cli("evaluate", encoders.blind, "--json", "-", expect=1).json["candidates"][0]

    grades = np.bincount(np.load(shared("data/retinamnist.npz"))["val_labels"][:, 0])
    assert [each["positives"] for each in result["findings"].values()] == grades.tolist()


def test_it_never_overwrites_unasked(cli, study):
    before = Path("candor.yaml").read_text()

    assert "--force" in cli("init", "labels.csv", expect=2).err
    cli("init", "labels.csv", "--config", "labels.csv", "--force", expect=2)
    assert Path("candor.yaml").read_text() == before
    cli("init", "labels.csv", "--force")
    assert list(Config.load(Path("candor.yaml")).findings) == ["Red", "Blue", "Hidden"]


def test_odd_names_stay_text_and_doubts_are_printed(cli, study):
    names = {"Red": "a: b # c", "Blue": "null", "Hidden": "all"}
    study.save(study.table.rename(columns=names).drop(columns="patient_id"))
    shutil.rmtree("images")
    Path("sub").mkdir()

    printed = cli("init", "labels.csv", "--config", "sub/c.yaml").out

    config = Config.load(Path("sub/c.yaml"))
    assert list(config.findings) == ["a: b # c", "null", "ALL"]
    assert config.data.labels == Path("sub/../labels.csv")
    assert "Check: The images are not under" in printed
    assert "under .." not in printed
    assert "Check: No patient id" in printed


def test_a_folder_that_also_holds_a_table_is_doubted(cli):
    saved(f"{folders()}/labels.csv", {"path": ["a.png"]})

    assert "If those are in labels.csv" in cli("init", "set").out
