"""What becomes of policies, records and logged models when images are read in another way."""

from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from candor_registry import InputError
from candor_registry.data.images import image_files, inspection, pixel_facts
from candor_registry.registry.versions import creation
from tests.data.images.support import configure, noise, saved, write_images
from tests.data.support import as_bytes, dicom

MODEL = ("--model", "m")


def scan(index):
    return noise(index, 700, np.int16) + 800 * (index % 2) + 100


def said(finished):
    return " ".join((finished.out + finished.err).split())


def served(version, *paths):
    return mlflow.pyfunc.load_model(f"models:/m/{version}").predict(pd.DataFrame({"path": paths}))


@pytest.mark.slow
def test_a_corrected_decoding_makes_a_record_stale_and_leaves_its_model_alone(
    cli, client, encoders, monkeypatch
):
    def with_undershoot(index):
        pixels = scan(index)
        pixels[0, 0] = -(index % 2)
        return as_bytes(dicom(pixels, bits=12))

    write_images(map(with_undershoot, range(12)), "dcm")
    with monkeypatch.context() as first_release:  # it had the old rule, and wrote no decoding.json
        load = image_files.decode_compactly
        first_release.setattr(
            image_files, "decode_compactly", lambda c, d: load(c, replace(d, first_release=True))
        )
        first_release.setattr(pixel_facts, "_is_corrected", lambda *_: False)
        first_release.setattr(inspection, "_FACTS_RULE", "2")
        first_release.setattr(creation, "save_decoding", lambda *_: None)
        cli("evaluate", encoders.sharp, *MODEL)
    why = "the decoding of 6 images was corrected"

    assert why in said(cli("evaluate", encoders.sharp, *MODEL, expect=2))
    for _ in range(2):
        cli("register", *MODEL)
        assert why in said(cli("gate", "models:/m/1", expect=1))
    assert "has since been corrected" in said(cli("evaluate", "models:/m/1", expect=2))
    result = cli("evaluate", encoders.sharp, *MODEL, "--json", "-")

    assert str(result.json["candidates"][0]["version"]) == "2"
    assert "embeddings are in the cache" not in result.err
    old, new = (served(version, "00.dcm", "01.dcm") for version in (1, 2))
    np.testing.assert_allclose(old[0], new[0], atol=1e-5)
    assert np.abs(old[1] - new[1]).max() > 1e-2


@pytest.mark.slow
def test_a_logged_model_keeps_the_depth_that_its_data_shared(cli, client, encoders):
    write_images(saved(noise(index, 300, np.uint16) + 700 * (index % 2)) for index in range(12))
    cli("evaluate", encoders.sharp, *MODEL)
    dark = noise(0, 200, np.uint16)
    Path("dark.png").write_bytes(saved(dark))
    Path("scaled.png").write_bytes(saved(np.rint(dark / 1023 * 255).astype(np.uint8)))
    Path("float.tif").write_bytes(saved(dark.astype(np.float32), "TIFF"))

    np.testing.assert_allclose(*served(1, "dark.png", "scaled.png"), atol=1e-5)
    with pytest.raises(InputError, match="does not state its scale"):
        served(1, "float.tif")
    cli("evaluate", "models:/m/1")
    configure(window=[0, 1100])
    assert "changed with data.window" in said(cli("evaluate", "models:/m/1", expect=2))


@pytest.mark.parametrize("data", [{}, {"skip": "bad_image"}], ids=["strict", "skipping"])
def test_a_damaged_image_is_named_and_register_is_not_advised(cli, client, encoders, data):
    write_images((saved(noise(index)) for index in range(12)), **data)
    cli("register", *MODEL)
    whole = Path("03.png").read_bytes()
    Path("03.png").write_bytes(whole[:600])

    message = said(cli("evaluate", encoders.sharp, *MODEL, expect=2))

    assert "03.png is damaged" in message
    assert "register" not in message
    assert "03.png" not in str(client.get_registered_model("m").tags)
    Path("03.png").write_bytes(saved(noise(99)))
    assert "candor-registry register" in said(cli("evaluate", encoders.sharp, *MODEL, expect=2))
