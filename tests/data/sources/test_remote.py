"""Labels, images, feature files and artifacts on a real S3 server."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pydicom import examples

from candor_registry import CandorError
from candor_registry._utils.progress import no_progress
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.images.pixels import Decoding
from candor_registry.data.sources import object_store
from candor_registry.data.sources.downloads import download_folder, local_copy
from tests.registry.story import said

pytestmark = pytest.mark.slow


@pytest.fixture
def moved(study, s3):
    """Moves the study's labels and images to the bucket."""

    def move(**data):
        s3.upload("labels.csv", "set/labels.csv")
        s3.upload("images", "set/images")
        shutil.rmtree("images")
        given = {"labels": f"{s3.url}/set/labels.csv", "patient": "patient_id"}
        study.configure(data=given | data)
        s3.downloads()

    return move


def scores(cli, *arguments):
    return cli("evaluate", *arguments, "--json", "-").json["candidates"][0]["findings"]


def test_it_gives_the_local_scores_and_a_warm_run_downloads_no_data(
    cli, study, encoders, client, s3, moved, monkeypatch
):
    client.create_experiment("candor-m", artifact_location=f"{s3.url}/artifacts")
    local = scores(cli, encoders.sharp, "--promote", "champion")
    moved()
    monkeypatch.setenv("CANDOR_CACHE_DIR", "another-machine")

    assert scores(cli, encoders.sharp, "--require-policy") == local
    assert len(set(s3.downloads(".png"))) == 96
    assert scores(cli, encoders.sharp) == local
    assert [key for key in s3.downloads() if key.startswith("set/")] == []
    cli("audit")
    assert not any("write-check" in key for key in s3.keys())  # noqa: SIM118
    assert not list(download_folder().rglob("*.png"))

    s3.client.copy_object(
        Bucket=s3.name, Key="set/images/001.png", CopySource=f"{s3.name}/set/images/000.png"
    )
    cli("evaluate", encoders.sharp, expect=2)
    assert "set/images/001.png" in s3.downloads()


def test_init_and_rows_that_hold_addresses_or_bare_ids(cli, study, s3, moved):
    table = study.table
    moved()
    cli("init", f"{s3.url}/set/labels.csv", "--force")
    data = yaml.safe_load(Path("candor.yaml").read_text())["data"]
    assert (data["labels"], data["path"]) == (f"{s3.url}/set/labels.csv", "path")
    cli("validate")

    study.save(table.assign(path=f"{s3.url}/set/" + table.path))
    study.configure()
    cli("validate")
    study.save(table.assign(path=table.path.str[7:10]).drop(3))
    assert "1 file left out (not listed): images/003.png" in said(
        cli("validate", "--images", f"{s3.url}/set", "--path", "path")
    )
    wrong = said(cli("validate", "--images", f"{s3.url}/sit", "--path", "path", expect=2))
    assert f"Paths start from {s3.url}/sit" in wrong
    assert "There is nothing at" in said(cli("validate", "--labels", f"{s3.url}/no.csv", expect=2))


def test_a_dropped_connection_is_retried_and_a_denied_one_is_named_and_never_skipped(
    cli, encoders, s3, moved, monkeypatch
):
    monkeypatch.setattr(object_store, "PAUSES_SECONDS", (0, 0))
    moved(skip="bad_image")
    drops = ["dropped"] * 2
    s3.fault = lambda method, path: drops.pop() if drops and path.endswith("005.png") else None
    assert "bad_image" not in cli("validate").out
    assert drops == []

    s3.fault = lambda method, path: "denied" if path.endswith("005.png") else None
    assert f"Access to {s3.url}/set/images/005.png is denied" in said(cli("validate", expect=3))
    s3.fault = lambda method, path: "denied"
    assert "set/labels.csv is denied" in said(cli("validate", expect=3))


def test_a_denied_artifact_store_is_named_before_embedding(cli, study, encoders, client, s3):
    client.create_experiment("candor-m", artifact_location=f"{s3.url}/artifacts")
    s3.fault = lambda method, path: "denied" if method == "PUT" else None

    finished = cli("evaluate", encoders.sharp, expect=3)

    assert "AccessDenied" in finished.err
    assert "Embedding" not in finished.err


def test_volumes_and_dicom_headers_read_as_local_ones_and_no_fault_is_called_damage(s3):
    import nibabel

    Path("scans").mkdir()
    voxels = np.random.default_rng(0).integers(0, 900, (160, 160, 9), np.int16)
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), "scans/a.nii.gz")
    dicom = examples.ct
    dicom.Rows = dicom.Columns = 480
    dicom.PixelData = voxels.tobytes()
    dicom.save_as("scans/b.dcm")
    s3.upload("scans", "scans")

    def inspect(folder, **options):
        decoding, names = (
            Decoding(slices=2, window=(0, 900)),
            ["a.nii.gz", "b.dcm"][: options.pop("count", 2)],
        )
        found = inspect_images(
            names,
            Path(folder),
            no_progress,
            decode=False,
            decoding=decoding,
            headers=["PatientID"],
            **options,
        )
        return [(each.state, each.digest, each.headers) for each in found]

    assert inspect(f"{s3.url}/scans") == inspect("scans")
    s3.downloads()
    assert inspect(f"{s3.url}/scans") == inspect("scans")
    ranges = [asked for method, path, asked in s3.requests if path.endswith((".gz", ".dcm"))]
    assert ranges == ["bytes=0-131071"]

    # Only once the decoder reads past the start.
    s3.fault = lambda m, path: "denied" if path.endswith(".gz") and not s3.requests[-1][2] else None
    with pytest.raises(CandorError, match="is denied"):
        inspect(f"{s3.url}/scans", reread=True, count=1)


def test_feature_files_are_downloaded_again_only_when_they_change(cli, study, s3):
    import h5py

    Path("bags").mkdir()
    rng = np.random.default_rng(0)
    study.save(study.table.assign(slide=[f"s{n}" for n in range(96)]))
    for row in study.table.itertuples():
        with h5py.File(f"bags/{row.slide}.h5", "w") as file:
            file["features"] = rng.normal(size=(3, 8)) + 3 * row.Red * np.eye(8)[0] + 1
    s3.upload("bags", "bags")
    study.configure(model=None, candidates=[{"encoder": f"{s3.url}/bags", "key": "slide"}])

    assert scores(cli) == scores(cli, "./bags", "--key", "slide")
    s3.downloads()
    s3.upload("bags/s1.h5", "bags/s2.h5")
    s3.client.delete_object(Bucket=s3.name, Key="bags/s3.h5")

    copy = local_copy(Path(f"{s3.url}/bags"))
    assert s3.downloads() == ["bags/s2.h5"]
    assert (copy / "s2.h5").read_bytes() == Path("bags/s1.h5").read_bytes()
    assert len(list(download_folder().rglob("*.object"))) == len(list(copy.iterdir())) == 95


def test_a_secret_in_an_address_is_refused_and_not_shown(cli, study):
    for address in ("s3://key:hunter2@bucket/a.csv", "https://127.0.0.1:1/a.csv?sig=hunter2/b"):
        finished = cli("validate", "--labels", address, expect=2)
        assert "password or a token" in said(finished)
        assert "hunter2" not in said(finished)


def test_parquet_with_images_in_a_bucket(cli, study, encoders, s3):
    study.configure(model=None)
    local = scores(cli, encoders.sharp)
    images = [Path(each).read_bytes() for each in study.table.path]
    pd.DataFrame(study.table.drop(columns="path").assign(image=images)).to_parquet("set.parquet")
    s3.upload("set.parquet", "set.parquet")

    assert scores(cli, encoders.sharp, "--labels", f"{s3.url}/set.parquet") == local
