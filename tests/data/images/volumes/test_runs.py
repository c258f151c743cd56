"""Volumes from `init` to the logged model."""

import pickle
from collections import Counter
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml

from candor_registry.data.autoconfig.inference import infer_config
from candor_registry.data.images.volumes import reading, recent
from candor_registry.data.sources import local
from candor_registry.embedding.aggregation import pool_images
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import from_folder
from candor_registry.errors import DataError, InputError
from candor_registry.registry.versions.model_files import save_decoding, save_model
from tests.data.images.volumes.support import BYTE, axial, body, inspect, nifti, series, tiff
from tests.data.support import as_bytes, dicom, load, notices


def listed(names, **columns):
    count = range(len(names))
    table = {"path": names, "patient_id": [f"p{n}" for n in count], "Red": [n % 2 for n in count]}
    pd.DataFrame({**table, **columns}).to_csv("labels.csv", index=False)
    return Path("labels.csv")


def scans(count=4, shift=0, shape=(6, 12, 12)):
    return [nifti(body(n, shape) * 8 + shift, name=f"{n}.nii.gz") for n in range(count)]


def loaded(**data):
    return load(["Red"], path="path", **data)


def test_init_recognises_niftis_by_name_or_id_and_not_their_masks():
    names = scans()
    data = infer_config(listed(names, seg=names[::-1])).data
    assert (data["path"], data["slices"], "window" in data) == ("path", 16, False)

    scans(shift=-1000)
    data = infer_config(listed(["0", "1", "2", "3"], patient_id="a")).data
    assert (data["path"], data["slices"], data["window"]) == ("path", 16, [-1000, 1000])


def test_an_id_never_leads_to_a_mask():
    for name in ("imagesTr/a_0000", "labelsTr/a", "imagesTr/b", "labelsTr/b"):
        Path(name).parent.mkdir(exist_ok=True)
        nifti(body(), name=f"{name}.nii.gz")
    assert inspect("a").state == "is missing"
    assert inspect("b").path == Path("imagesTr/b.nii.gz")


def test_init_recognises_class_folders_of_volumes():
    for n, name in enumerate(["ill/a", "ill/a_seg", "ill/b", "well/c"]):
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        nifti(body(n), name=f"set/{name}.nii.gz")
    found = infer_config(Path("set"))
    assert (found.rows, found.data["slices"]) == (3, 16)


def test_series_go_from_init_through_validate(cli):
    names = [series(axial(body(n) * 8, PatientID=f"id{n}"), f"s{n}") for n in range(4)]
    Path("s1/scout.dcm").write_bytes(as_bytes(dicom(body()[0], ImageType=["A", "B", "LOCALIZER"])))
    pd.DataFrame({"scan": names, "Red": [0, 1, 0, 1]}).to_csv("labels.csv", index=False)

    cli("init", "labels.csv")
    data = yaml.safe_load(Path("candor.yaml").read_text())["data"]
    result = cli("validate", "--json", "-").json

    assert (data["slices"], data["patient"]) == (16, {"dicom": "PatientID"})
    assert result["scales"] == [{"source": "window", "black": -1000, "white": 1000, "images": 4}]
    assert result["accounting"]["files_left_out"] == {"scout": ["s1/scout.dcm"]}
    assert any("in row 3: 1 scout" in note for note in result["notes"])


@pytest.mark.parametrize("skip", [[], ["bad_image"]])
def test_ct_needs_a_window_even_if_its_header_has_one(skip):
    ct = series(axial(body(), WindowCenter=40, WindowWidth=80))
    for odd in (ct, nifti(body() * 8 - 1000)):
        listed([*scans(3), odd])
        with pytest.raises(DataError, match=f"no standard window for CT .1 volume, such as {odd}"):
            loaded(slices=2, skip=skip)


def test_the_settings_are_in_the_fingerprint_and_percentiles_are_noted():
    listed(scans())
    settings = [
        {"slices": 2},
        {"slices": 3},
        *({"slices": 2, "window": [0, n]} for n in (900, 999)),
    ]
    datasets = [loaded(**each) for each in settings]

    assert len({each.fingerprint for each in datasets}) == 4
    assert len({image.digest for each in datasets for image in each.all_images}) == 4 * 9
    assert ["own_percentiles" in notices(each) for each in datasets] == [True, True, False, False]


def test_settings_that_do_not_suit_the_volumes_stop_the_run():
    listed(scans())
    with pytest.raises(DataError, match="no contrast in 4 of 4"):
        loaded(slices=2, window=[5000, 6000])
    with pytest.raises(InputError, match="both choose the frames"):
        loaded(slices=2, frame=1)
    for slices in (0, 2.5, True, "many"):
        with pytest.raises(InputError, match="such as 16, or `all`"):
            loaded(slices=slices)
    listed([tiff((body(n) * 8).astype(np.uint16), f"{n}.tif") for n in range(4)])
    with pytest.raises(DataError, match="`bits: 12`"):
        loaded(slices=2)
    listed([tiff(body(n)[:1].astype(np.uint8), f"{n}.tif") for n in range(4)])
    with pytest.raises(DataError, match=r"data\.slices applies to none"):
        loaded(slices=2)


def test_a_series_and_its_nifti_are_copies():
    listed([*scans(2), nifti(body()), series(axial(body(), Modality="MR"))])
    assert loaded(slices=2).patients.tolist() == [0, 1, 2, 2]


def test_a_slice_can_be_sent_to_a_worker_and_notices_a_change(monkeypatch):
    part = pickle.loads(pickle.dumps(inspect(series(axial(body())), window=BYTE).parts[2]))
    np.testing.assert_array_equal(part.load(), body()[2])

    monkeypatch.setattr(recent, "_entries", {})
    Path("series/IM0").write_bytes(as_bytes(axial(body(1))[0]))
    with pytest.raises(DataError, match="Image series"):
        part.load()


def test_each_volume_is_decoded_once_to_embed_it_and_never_on_a_warm_run(encoders, monkeypatch):
    opened, open_one = Counter(), reading._open
    monkeypatch.setattr(reading, "_open", lambda *at: opened.update([at[1]]) or open_one(*at))
    monkeypatch.setattr(local, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(recent, "_entries", {})
    monkeypatch.setattr(recent, "_KEPT_BYTES", 0)
    listed([*scans(5, shape=(45, 8, 8)), series(axial(body(9, (45, 8, 8)), Modality="MR"))])
    source = from_folder("sharp", encoders.sharp, EncoderSettings())

    for expected in ([1] * 6, []):
        dataset = loaded(slices="all")
        assert list(opened.values()) == expected
        opened.clear()
        Embedder(dataset.all_images).embed(source)
        assert list(opened.values()) == expected
        assert len(recent._entries) == 2
        opened.clear()

    Path("series/IM0").unlink()
    inspect("series")
    assert opened


@pytest.mark.parametrize(("how", "slices"), [("mean", 3), ("max", 3), ("max", None)])
def test_the_logged_model_returns_the_vectors_that_were_scored(encoders, how, slices):
    flat = [tiff(body(n, (1, 9, 9)).astype(np.uint8), f"{n}.tif") for n in range(5)]
    names = [*scans(3), series(axial(body(), Modality="MR")), flat[0]] if slices else flat
    cases = ["b", "A", "B ", "7", "a"]
    listed(names, study=cases, patient_id=["p", "q", "p", "r", "q"], Red=[1, 0, 1, 0, 0])
    source = from_folder("sharp", encoders.sharp, EncoderSettings(aggregate=how))
    save_model(source, Path("model"), "run", "model")
    save_decoding(loaded(slices=slices).settings.decoding, Path("model"))
    model = mlflow.pyfunc.load_model("model")

    for case, columns in (
        (None, {}),
        ("study", {"case": cases}),
        ("study", {"case": [5, 2, 5, 9, 2]}),
    ):
        dataset = loaded(slices=slices, case=case)
        scored = pool_images(Embedder(dataset.all_images).embed(source), dataset, how).vectors
        found = model.predict(pd.DataFrame({"path": names, **columns}))
        np.testing.assert_allclose(found, scored, atol=1e-5)
    with pytest.raises(InputError, match="Row 2 of the table names no `case`"):
        model.predict(pd.DataFrame({"path": names[:2], "case": ["a", None]}))
