"""A data set has one scale with contrast, or the run stops with a setting that gives it one."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from candor_registry import InputError
from tests.data.images.support import advised, configure, noise, saved, write_images
from tests.data.support import as_bytes, dicom, load


def deep(seed, high=4096, offset=0, brightest=None):
    pixels = noise(seed, high, np.uint16) + np.uint16(offset)
    pixels[-1, -1] = brightest or pixels[-1, -1]
    return pixels


def ct(seed):
    return noise(seed, 1400 + seed, np.int16) - 1000


def padded(pixels):
    pixels[:, :6] = 0
    return pixels


NEED_A_SETTING = {
    "one pixel of 4096": ("bits", lambda n: saved(deep(n, brightest=4096 * (n == 1)))),
    "DICOM that states 16": ("bits", lambda n: as_bytes(dicom(deep(n, 1024 << 2 * (n % 2))))),
    "dark beside 12 bits": ("bits", lambda n: as_bytes(dicom(deep(n, 1024), bits=12 if n else 16))),
    "one marker of 65535": ("window", lambda n: saved(deep(n, brightest=65535 * (n == 1)))),
    "a marker in each": ("window", lambda n: saved(deep(n, 1000, brightest=65535))),
    "Hounsfield units": ("window", lambda n: as_bytes(dicom(ct(n)))),
    "rescaled": ("window", lambda n: as_bytes(dicom(deep(n), RescaleIntercept=-1024))),
    "one far below zero": ("window", lambda n: as_bytes(dicom(ct(n) + 1000 * (n > 0), bits=13))),
    "offset of 32768": ("window", lambda n: saved(deep(n, 1400, 31768))),
    "offset, and black corners": ("window", lambda n: saved(padded(deep(n, 4000, 31768)))),
    "float TIFF": ("window", lambda n: saved(noise(n, dtype=np.float32) / 1e6, "TIFF")),
    "signed TIFF": ("window", lambda n: saved(ct(n).astype(np.int32), "TIFF")),
}


@pytest.mark.parametrize("form", NEED_A_SETTING)
def test_the_advised_setting_works_and_init_proposes_it(form, cli):
    key, make = NEED_A_SETTING[form]
    write_images(map(make, range(6)))

    with pytest.raises(InputError) as error:
        load(["Red"])
    setting = advised(str(error.value))
    dataset = load(["Red"], **setting)
    Path("candor.yaml").unlink()
    cli("init", "labels.csv")

    assert list(setting) == [key]
    assert (len(dataset), dataset.notes) == (6, [])
    assert all(np.ptp(image.load()) >= 15 for image in dataset.images)
    assert np.median([np.ptp(image.load()) for image in dataset.images]) > 60
    assert yaml.safe_load(Path("candor.yaml").read_text())["data"][key] == setting[key]


def test_one_negative_pixel_does_not_give_the_label_away(cli, encoders):
    def scan(index):
        pixels = noise(index, 280, np.int16)
        pixels[0, 0] = -(index % 2)
        return as_bytes(dicom(pixels))

    write_images(map(scan, range(24)), "dcm")

    scales = cli("validate", "--json", "-").json["scales"]
    result = cli("evaluate", encoders.sharp, "--json", "-", expect=1).json

    assert scales == [{"source": "depth", "black": 0, "white": 1023, "images": 24}]
    assert 0.3 < result["candidates"][0]["findings"]["Red"]["score"] < 0.7


def test_hounsfield_units_with_an_offset_need_a_window(cli, encoders):
    write_images(saved(deep(index, 100, 32700 + 150 * (index % 2))) for index in range(12))

    for command in (["validate"], ["evaluate", encoders.sharp]):
        assert re.search("(?s)no contrast.*window", cli(*command, expect=2).err)
    configure(window=[32593, 33043])

    assert "32593 is black and 33043 is white" in cli("validate").out
    result = cli("evaluate", encoders.sharp, "--json", "-").json
    assert result["candidates"][0]["findings"]["Red"]["score"] == 0


def test_float_and_signed_tiffs_are_refused_until_a_window_is_set(cli):
    forms = [lambda n: noise(n, dtype=np.float32) / 256, lambda n: ct(n).astype(np.int32)]
    write_images((saved(forms[n // 6](n), "TIFF") for n in range(12)), "tif", skip="bad_image")

    for setting in (advised(cli("validate", expect=2).err), {"window": [-1000, 1000]}):
        configure(**setting)
        found = cli("validate", "--json", "-").json
        assert (found["data"]["images"], found["findings"]["Red"]["positives"]) == (12, 6)
    (flat,) = [note for note in load(["Red"], **setting).notes if note.code == "flat_images"]
    assert flat.values == {"rows": [2, 3, 4, 5, 6, 7]}


def test_lost_contrast_that_gives_a_label_away_stops_the_run():
    write_images(saved(deep(index, 4000, 32768 * (index % 2))) for index in range(12))

    with pytest.raises(InputError, match="They give Red away"):
        load(["Red"], window=[0, 4000])


def test_a_wrong_depth_or_window_is_named():
    write_images(saved(deep(index)) for index in range(4))

    for wrong in ({"bits": 16}, {"window": [5000, 6000]}):
        with pytest.raises(InputError, match="no contrast in 4 of 4") as error:
            load(["Red"], **wrong)
        assert not load(["Red"], **advised(str(error.value))).notes


def test_settings_that_an_image_asks_for_work(cli):
    frames = np.stack([deep(0), deep(1)])
    write_images([as_bytes(dicom(frames)), saved(deep(2))], bits=10)

    assert "set data.frame to one from 1 to 2" in " ".join(cli("validate", expect=2).err.split())
    configure(bits=10, frame=2)
    assert "set data.bits to 12" in " ".join(cli("validate", expect=2).err.split())
    configure(bits=12, frame=2)
    cli("validate")


def test_blank_images_raise_no_alarm():
    write_images(saved(deep(index) * (index > 3)) for index in range(7))

    assert [note.code for note in load(["Red"], bits=12).notes if "cop" not in note.code] == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"window": [0, 100]}, "applies to none"),
        ({"window": [5, 5]}, "a higher one for white"),
        ({"window": [0, 9], "bits": 12}, "Remove one"),
        ({"images": "nowhere://bucket/scans"}, "no known kind of address"),
    ],
)
def test_settings_that_cannot_work(data, message):
    write_images(saved(noise(index)) for index in range(2))

    with pytest.raises(InputError, match=message):
        load(["Red"], **data)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["00.png", "series"], "series .row 3. is a folder"),
        (["00.png", "https://example.invalid/1.png"], "cannot be listed"),
    ],
)
def test_a_folder_or_a_url_is_not_called_missing(paths, message):
    write_images(saved(noise(index)) for index in range(2))
    Path("series").mkdir()
    Path("labels.csv").write_text("path,patient_id,Red\n{},a,0\n{},b,1".format(*paths))

    with pytest.raises(InputError, match=message) as error:
        load(["Red"], path="path")
    assert "is missing" not in str(error.value)
