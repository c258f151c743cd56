"""Identical pixels are copies in any format, and finding them decodes no ordinary image."""

import io

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from candor_registry._utils.progress import no_progress
from candor_registry.data.images import decoding, pixel_facts
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.images.pixels import Decoding
from candor_registry.data.sources import local
from tests.data.images.support import noise, saved, write_images
from tests.data.support import as_bytes, dicom, load

SHAPE = (128, 48)
GREY, COLOUR = noise(0, shape=SHAPE), noise(1, shape=(*SHAPE, 3))
DEEP = noise(2, 4096, np.uint16, SHAPE)
LUNG = {"WindowCenter": -600, "WindowWidth": 1500}


def jpeg_and_png(**options):
    content = saved(COLOUR, "JPEG", **options)
    return content, saved(Image.open(io.BytesIO(content)))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 3
    return saved(GREY[::-1, ::-1].copy(), exif=exif)


def compressed():
    dataset = dicom(DEEP, bits=12)
    dataset.compress(uid.JPEGLSLossless)
    return as_bytes(dataset)


PAIRS = {
    "BMP": lambda: (saved(COLOUR), saved(COLOUR, "BMP")),
    "TIFF": lambda: (saved(GREY), saved(GREY, "TIFF", compression="tiff_lzw")),
    "compressed again": lambda: (saved(GREY), saved(GREY, compress_level=0)),
    "grey as RGB": lambda: (saved(GREY), saved(np.dstack([GREY] * 3))),
    "palette": lambda: (saved(GREY), saved(Image.fromarray(GREY).convert("P"))),
    "EXIF": lambda: (saved(GREY), turned()),
    "JPEG": jpeg_and_png,
    "progressive JPEG": lambda: jpeg_and_png(progressive=True),
    "JPEG with restarts": lambda: jpeg_and_png(restart_marker_rows=1),
    "DICOM": lambda: (saved(GREY), as_bytes(dicom(GREY))),
    "compressed DICOM": lambda: (as_bytes(dicom(DEEP, bits=12)), compressed()),
    "under another window": lambda: (
        saved(DEEP),
        as_bytes(dicom(DEEP, WindowCenter=900, WindowWidth=900)),
    ),
    "another rescale": lambda: (
        as_bytes(dicom(DEEP, RescaleIntercept=-1024, **LUNG)),
        as_bytes(dicom(DEEP.astype(np.int16) - 1024, **LUNG)),
    ),
    "stretched to 16 bits": lambda: (
        compressed(),
        saved(np.rint(DEEP / 4095 * 65535).astype("u2")),
    ),
    "exported to 8 bits": lambda: (
        compressed(),
        saved(np.rint(DEEP / 4095 * 255).astype(np.uint8)),
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_the_same_pixels_join_their_patients(pair):
    last_differs = GREY.copy()
    last_differs[-1, -1] ^= 1
    write_images([*PAIRS[pair](), saved(last_differs)])

    dataset = load(["Red"])

    assert dataset.patients.tolist() == [0, 0, 1]
    assert [(note.code, note.values["rows"]) for note in dataset.notes] == [
        ("exact_copies", [2, 3]),
        ("copies_disagree", [2, 3]),
    ]


def test_values_that_only_round_to_one_picture_are_not_copies():
    first, second = DEEP.copy(), DEEP.copy()
    first[0, 0], second[0, 0] = 0, 1
    write_images([saved(first), saved(second)])

    dataset = load(["Red"])

    assert dataset.images[0].load() == dataset.images[1].load()
    assert dataset.patients.tolist() == [0, 1]


@pytest.fixture
def decodes(monkeypatch):
    """Lists the share of the rows that each decoding gave."""
    shares, decode = [], decoding.decode_picture

    def counted(*arguments):
        picture = decode(*arguments)
        shares.append(picture.image.height / (picture.full_height or picture.image.height))
        return picture

    for module in (decoding, pixel_facts):
        monkeypatch.setattr(module, "decode_picture", counted)
    monkeypatch.setattr(local, "SETTLED_SECONDS", -1)
    return shares


def test_a_cold_run_decodes_each_image_once_and_a_warm_one_none(cli, encoders, decodes):
    forms = [saved, lambda pixels: saved(pixels, "JPEG"), lambda pixels: as_bytes(dicom(pixels))]
    write_images(forms[n % 3](noise(n, shape=SHAPE)) for n in range(12))

    cli("evaluate", encoders.sharp, expect=1)
    assert decodes.count(1) == 12
    assert sum(decodes) < 12 * 1.1
    decodes.clear()
    cli("evaluate", encoders.sharp, expect=1)
    assert decodes == []


def test_a_shared_border_takes_more_rows_but_not_all(tmp_path, decodes):
    images = [noise(n, shape=SHAPE) for n in range(4)]
    for pixels in images:
        pixels[:20] = 0
    write_images(map(saved, images))

    inspect_images([f"0{n}.png" for n in range(4)], tmp_path, no_progress, decode=False)

    assert decodes == [1 / 32] * 4 + [1 / 4] * 4


def test_a_new_copy_of_a_known_image_is_found_as_validate_finds_it(cli, decodes):
    write_images(saved(noise(n)) for n in range(3))
    load(["Red"])
    with open("labels.csv", "a") as file:  # noqa: PTH123
        file.write("\ncopy.bmp,another,1")
    Image.open("01.png").save("copy.bmp")

    dataset = load(["Red"])

    assert dataset.patients.tolist() == [0, 1, 2, 1]
    assert cli("validate", "--json", "-").json["data"]["fingerprint"] == dataset.fingerprint


def test_the_top_rows_of_a_deep_image_have_the_digests_of_the_whole():
    for content in (saved(DEEP), as_bytes(dicom(DEEP))):
        top, whole = (pixel_facts.examine(content, Decoding(bits=12), stage) for stage in (1, 3))

        assert top.digests == whole.digests[:2]
