import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from candor_registry import InputError
from candor_registry.data.sources.local import LocalFolder
from tests.data.support import load


def test_paths_are_resolved(study):
    names = ["000.png", "001", "IMAGES\\002", "masks/003.png"]

    assert LocalFolder(Path()).find(names) == {
        "000.png": [Path("images/000.png")],
        "001": [Path("images/001.png")],
        "IMAGES\\002": [Path("images/002.png")],
        "masks/003.png": [],
    }


def test_a_namesake_does_not_stand_in_for_a_missing_image(study):
    Path("images/masks").mkdir()
    Path("images/001.png").rename("images/masks/001.png")

    assert LocalFolder(Path("images")).find(["000.png", "001.png"])["001.png"] == []


def test_two_matches_are_an_error_that_is_not_skipped(study):
    shutil.copy("images/001.png", "images/001.jpg")
    study.save(study.table.assign(path=study.table.path.str[7:10]))

    with pytest.raises(InputError, match=r"001 \(row 3\) matches several files"):
        load(path="path", skip="bad_image")


def test_arrays_are_known_by_content_and_frame():
    volumes = np.random.default_rng(0).integers(0, 256, (4, 6, 8, 8), dtype=np.uint8)
    np.savez("set.npz", test_images=volumes, test_labels=np.eye(4, 2))
    settings = {"labels": "set.npz", "patient": "none"}

    first, second = (load("all", **settings, frame=frame) for frame in (1, 2))

    assert list(second.labels) == ["label 0", "label 1"]
    np.testing.assert_array_equal(second.images[3].load().convert("L"), volumes[3, 1])
    assert len({image.digest for image in first.images + second.images}) == 8


def test_a_pickled_image_of_a_folder_loads(study):
    dataset = load()

    assert dataset.case_images == [(image,) for image in dataset.images]
    assert pickle.loads(pickle.dumps(dataset.images[5])).load() == dataset.images[5].load()


def test_a_pickled_image_of_a_npz_carries_its_own_pixels_and_no_others():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 64, 64), dtype=np.uint8)
    np.savez("set.npz", images=pixels, labels=np.eye(4, 2))

    sent = pickle.dumps(load("all", labels="set.npz", patient="none").images[2])
    Path("set.npz").unlink()

    np.testing.assert_array_equal(pickle.loads(sent).load().convert("L"), pixels[2])
    assert len(sent) < 2 * pixels[2].nbytes
