"""Clips, pages and arrays, whose frames are taken as they are stored."""

import sys
from pathlib import Path

import numpy as np
import pytest

from candor_registry.data.images.image_files import READABLE
from candor_registry.errors import DataError
from tests.data.images.support import noise, saved
from tests.data.images.volumes.support import BYTE, body, clip, inspect, series, shown, tiff
from tests.data.support import as_bytes, dicom

GREYS = range(0, 240, 20)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mpeg4"), ("a.mov", "libx264"), ("a.avi", "mpeg4")]
)
def test_a_clip_gives_evenly_spaced_frames(name, codec):
    clip(GREYS, name, codec)
    np.testing.assert_allclose(shown(name, 3)[:, 16, 32, 0], [40, 120, 200], atol=5)
    assert len(shown(name, 100)) == 12
    assert "set data.slices" in inspect(name, None).state


def test_a_clip_is_turned_upright():
    (frame,) = shown(clip(GREYS, rotation=90), 1)[..., 0]  # anticlockwise: the left edge goes down
    assert frame.shape == (48, 32)
    assert frame[-2, 16] > 240 > frame[2, 16]


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.avi", {})]
)
def test_a_clip_that_is_cut_off_never_gives_other_frames(name, options):
    expected, whole = shown(clip(GREYS, name, **options)), Path(name).read_bytes()
    refused = 0
    for size in range(len(whole) - 20, 0, -len(whole) // 40):
        Path(name).write_bytes(whole[:size])
        if inspect(name).state == READABLE:  # only an index or a comment was lost
            np.testing.assert_array_equal(shown(name), expected)
        else:
            refused += 1
    assert refused > 30


def test_a_clip_without_pyav_stops_the_run(monkeypatch):
    name = clip(GREYS)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(DataError, match=r"candor-registry\[video\]"):
        inspect(name)


def test_pages_arrays_and_ultrasound_give_their_frames():
    frames = noise(0, shape=(6, 8, 8))
    np.savez("set.npz", images=frames[None], labels=[0])
    Path("echo.dcm").write_bytes(as_bytes(dicom(frames, Modality="US")))
    files = [dicom(each, Modality="US", InstanceNumber=n + 8) for n, each in enumerate(frames)]

    for name in (tiff(frames), "echo.dcm", series(files)):
        np.testing.assert_array_equal(shown(name, 2), frames[[1, 4]])
    np.testing.assert_array_equal(
        shown("images[0]", 2, folder=Path("set.npz"))[..., 0], frames[[1, 4]]
    )
    np.testing.assert_array_equal(shown("stack.tif", None, frame=3), frames[[2]])


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_deep_pages_share_the_window(dtype):
    np.testing.assert_array_equal(shown(tiff(body().astype(dtype)), window=BYTE), body())


def test_a_flat_image_keeps_its_digest_beside_volumes():
    Path("flat.png").write_bytes(saved(noise(0)))
    assert inspect("flat.png", 4).parts == (inspect("flat.png", None),)


def test_a_stack_over_two_axes_is_refused():
    name = tiff(noise(0, shape=(6, 8, 8)), description="ImageJ=1\nimages=6\nchannels=2\nslices=3")
    assert "several of depth, time and channel" in inspect(name).state


@pytest.mark.parametrize(("name", "slices"), [("a.svs", None), ("a.svs", 4), ("a.tif", 4)])
def test_a_whole_slide_is_sent_to_the_tools_that_tile(name, slices):
    tiff([noise(0), noise(0, shape=(8, 8))], name)
    assert "TRIDENT or CLAM" in inspect(name, slices).state
    assert shown(name, None, frame=2).shape == (1, 8, 8)
