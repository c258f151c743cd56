"""NIfTI and DICOM scans: their orientation, order, spacing and scale."""

import gzip
import itertools
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid

from candor_registry.data.images.image_files import READABLE
from candor_registry.data.images.volumes.checks import files_beside_series
from tests.data.images.support import item
from tests.data.images.volumes.support import (
    BYTE,
    LPS,
    axial,
    body,
    inspect,
    nifti,
    plane,
    series,
    shown,
)
from tests.data.support import as_bytes, dicom
from tests.shared_data import shared

TURNS = list(
    itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
)


def turned(voxels, order, signs):
    """Return the voxels with other axes, and each new axis's step to the left, back and head."""
    steps = np.eye(3)[::-1][list(order)] * np.array(signs)[:, None]
    return voxels.transpose(order)[:: signs[0], :: signs[1], :: signs[2]], steps


def test_every_way_to_store_a_nifti_gives_the_same_slices():
    for order, signs in TURNS:
        stored, steps = turned(body(), order, signs)
        affine = np.eye(4)
        affine[:3, :3] = steps[::-1].T
        name = nifti(stored, LPS @ affine)
        np.testing.assert_array_equal(shown(name, 3, window=BYTE), body()[[1, 3, 5]])


def test_every_way_to_take_a_series_gives_the_same_slices():
    for number, (order, signs) in enumerate(TURNS[::3]):
        stored, (across, down, right) = turned(body(), order, signs)
        planes = [plane(each, n * across, [*right, *down]) for n, each in enumerate(stored)]
        name = series(planes, f"s{number}", number)
        np.testing.assert_array_equal(shown(name, 3, window=BYTE), body()[[1, 3, 5]])


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_nifti_is_rescaled_and_its_pixels_are_made_square(kind):
    image = kind(body().T * 2 + 20, LPS, kind.header_class(endianness=">"), dtype=np.int16)
    image.header.set_slope_inter(0.5, -10)
    image.to_filename("scan.nii.gz")
    np.testing.assert_array_equal(shown("scan.nii.gz", window=BYTE), body())

    assert shown(nifti(body(), LPS * [1, 3, 7, 1], kind=kind), window=BYTE).shape == (6, 15, 4)


def test_mr_is_scaled_by_the_whole_volume_whatever_its_units():
    voxels = body(shape=(8, 20, 20)) * np.arange(1, 9, dtype=np.int16)[:, None, None]
    low, high = np.percentile(voxels, [0.5, 99.5])
    expected = np.rint((voxels[[2, 6]] - low) / (high - low) * 255).clip(0, 255)

    for name in (
        nifti(voxels / 1000),
        series(axial(voxels, Modality="MR", WindowCenter=5, WindowWidth=9)),
    ):
        np.testing.assert_allclose(shown(name, 2), expected, atol=1)
        assert inspect(name).facts.scale.source == "percentiles"


def test_padding_is_black_and_each_slice_has_its_own_rescale():
    voxels = body()
    planes = [
        plane(
            each + 10 * n,
            (0, 0, n),
            RescaleIntercept=-10 * n,
            RescaleSlope=1,
            PixelPaddingValue=999,
        )
        for n, each in enumerate(voxels)
    ]
    planes[0] = plane(np.full((5, 4), 999, np.int16), (0, 0, 0), PixelPaddingValue=999)
    voxels[0] = 0
    np.testing.assert_array_equal(shown(series(planes), window=BYTE), voxels)

    masked = np.where(voxels == 0, np.nan, voxels)
    np.testing.assert_array_equal(shown(nifti(masked), window=BYTE), voxels)


def test_a_tilted_series_is_ordered_by_its_normal_and_sampled_in_millimetres():
    heights, thickness = [0, 1, 2, 3, 8, 13], [1, 1, 1, 1, 5, 5]
    tilt = (1, 0, 0, 0, 0.8, -0.6)
    planes = [
        plane(each, (0, 0, z), tilt, SliceThickness=mm)
        for each, z, mm in zip(body(), heights, thickness, strict=True)
    ]
    np.testing.assert_array_equal(shown(series(planes), 3, window=BYTE), body()[[2, 4, 5]])


def test_an_enhanced_file_is_ordered_by_its_frames_positions():
    order = [3, 0, 5, 1, 4, 2]
    dataset = dicom(body()[order] - 7, Modality="CT")
    dataset.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=7),
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]))[0] for z in order
    ]
    Path("scan.dcm").write_bytes(as_bytes(dataset))

    np.testing.assert_array_equal(shown("scan.dcm", window=BYTE), body())


def test_what_lies_beside_a_series_is_named_and_changes_nothing():
    planes = axial(body(), PatientID="a")
    alone, folder = inspect(series(planes, "alone"), window=BYTE), Path(series(planes, seed=1))
    report = Dataset()
    report.update({"SOPClassUID": uid.BasicTextSRStorage, "SOPInstanceUID": "1.3"})
    report.SeriesInstanceUID, report.file_meta = "1.4", FileMetaDataset()
    report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    scouts = axial(
        body(1)[:2], SeriesInstanceUID="1.9", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]
    )
    others = {
        "A_dose": dicom(body(2)[0], PatientID="other"),
        "B_report": report,
        "C_reference": plane(body(3)[0], (0, 0, 0), (0, 1, 0, 0, 0, -1), PatientID="a"),
        "scout1": scouts[0],
        "scout2": scouts[1],
    }
    for name, dataset in others.items():
        (folder / name).write_bytes(as_bytes(dataset))
    (folder / "DIRFILE").write_bytes(b"\0" * 128 + b"DICM")
    (folder / "done.txt").touch()
    shutil.copy(folder / "IM0", folder / "IM0 (1)")

    file = inspect("series", window=BYTE)

    assert (file.digest, file.headers) == (alone.digest, {"PatientID": "a"})
    assert files_beside_series([file]) == {
        "not_in_the_series": ["series/A_dose", "series/C_reference"],
        "no_dicom_image": ["series/B_report", "series/DIRFILE", "series/done.txt"],
        "repeated_slice": ["series/IM0 (1)"],
        "scout": ["series/scout1", "series/scout2"],
    }


@pytest.mark.parametrize(
    ("planes", "message"),
    [
        (axial(body()) + axial(body(1)[:2], SeriesInstanceUID="1.3"), "holds 2 series"),
        (axial(body()[:3]) + axial(body()[3:], [3, 4, 5], PatientID="b"), "holds 2 series"),
        (axial(body(), [0, 1, 2, 4, 5, 6]), "are 2 mm apart, and most are 1"),
        (axial(body(), [0, 1, 2, 2, 3, 4]), "several images at one position"),
        ([dicom(each, Modality="CT") for each in body()], "do not say where each slice lies"),
        (axial(body()[:1]), "make no series"),
        (axial(body(), Rows=60_000, Columns=60_000), "the limit"),
        (axial(body()[:1], NumberOfFrames=2_000_000_000), "the limit"),
    ],
)
def test_a_folder_that_is_not_one_whole_series_is_refused(planes, message):
    assert message in inspect(series(planes), window=BYTE).state


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_slice_that_is_cut_off_is_never_just_left_out():
    series(axial(body()))
    last = max(
        Path("series").iterdir(), key=lambda file: file.read_bytes()[-40:] == body()[-1].tobytes()
    )
    whole = last.read_bytes()
    for size in range(0, len(whole), 17):
        last.write_bytes(whole[:size])
        assert inspect("series", 2, window=BYTE).state != READABLE, size


def test_odd_niftis_are_refused():
    assert "a NIfTI of 2 volumes" in inspect(nifti(np.stack([body()] * 2))).state
    assert shown(nifti(body()[None]), window=BYTE).shape == (6, 5, 4)
    assert "complex" in inspect(nifti(body().astype(np.complex64))).state
    assert "set data.slices" in inspect(nifti(body()), None).state

    whole = Path(nifti(body())).read_bytes()
    zipped = gzip.compress(whole)
    for content, message in (
        (whole[:-1], "is cut off"),
        (whole[:42] + np.array([30_000] * 3, "<i2").tobytes() + whole[48:], "voxels, the limit"),
        (whole[:280] + bytes(48) + whole[328:], "no usable orientation"),
        (zipped[:-8] + bytes(4) + zipped[-4:], "is damaged"),
    ):
        Path("bad.nii").write_bytes(content)
        assert message in inspect("bad.nii").state


@pytest.mark.filterwarnings("error")
def test_a_changed_byte_gives_slices_or_a_refusal():
    rng, whole, states = np.random.default_rng(0), Path(nifti(body())).read_bytes(), set()
    for _ in range(150):
        content = bytearray(whole)
        content[rng.choice([*range(40, 120), *range(252, 328)])] = rng.integers(256)
        Path("scan.nii").write_bytes(content)
        states.add(inspect("scan.nii").state)
    assert READABLE in states
    assert len(states) > 3


def test_a_single_sagittal_plane_stays_a_picture():
    np.testing.assert_array_equal(
        shown(nifti(body()[..., :1]), window=BYTE), body()[None, ::-1, :, 0]
    )


@pytest.mark.slow
def test_real_scans():
    folder = shared("data/volumes")
    np.testing.assert_array_equal(
        shown("sagittal_mr", folder=folder), shown("sagittal_mr.nii", folder=folder)
    )
    assert shown("enhanced_mr.dcm", folder=folder).shape == (86, 87, 63)

    Path("renamed").mkdir()
    for number, file in zip(
        [4, 9, 0, 7, 2, 5, 1, 8, 3, 6], sorted((folder / "head_ct").iterdir()), strict=True
    ):
        shutil.copyfile(file, f"renamed/{number}")
    original = inspect("head_ct", folder=folder, window=(0, 80))
    renamed = inspect("renamed", window=(0, 80))
    assert (renamed.digest, renamed.facts.digests) == (original.digest, original.facts.digests)
    assert renamed.volume.slices == 10
