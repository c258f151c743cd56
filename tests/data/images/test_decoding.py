import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from candor_registry.data.images.decoding import UndecodableError, decode_image
from candor_registry.data.images.pixels import Decoding

GREY = np.random.default_rng(0).integers(0, 256, (20, 30), dtype=np.uint8)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def deep(bits):
    return Image.fromarray(np.rint(GREY / 255 * (2**bits - 1)).astype(np.uint16))


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(Image.fromarray(GREY).rotate(90, expand=True), exif=exif)


FORMS = {
    "16-bit PNG": saved(deep(16)),
    "12 bits in 16": saved(deep(12)),
    "16-bit TIFF": saved(deep(16), "TIFF"),
    "white is zero": imagecodecs.tiff_encode(~np.asarray(deep(16)), photometric="miniswhite"),
    "12-bit colour PNG": imagecodecs.png_encode(np.dstack([deep(12)] * 3)),
    "12-bit colour TIFF": imagecodecs.tiff_encode(np.dstack([deep(12)] * 3), photometric="rgb"),
    "EXIF": rotated(),
    "CMYK": saved(Image.fromarray(GREY).convert("CMYK"), "TIFF"),
    **{mode: saved(Image.fromarray(GREY).convert(mode)) for mode in ("L", "LA", "P", "RGBA")},
}


@pytest.mark.parametrize("form", FORMS)
def test_one_picture_in_many_forms(form):
    np.testing.assert_array_equal(decode_image(FORMS[form]), np.dstack([GREY] * 3))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>", "not in a known image format"),
        (FORMS["L"][:200], "is damaged"),
        (saved(deep(8), "TIFF", save_all=True, append_images=[deep(8)]), "several frames"),
        (b"P5 9000 9000 255 ", "over 80,000,000 pixels"),
    ],
    ids=["empty", "text", "truncated", "frames", "huge"],
)
def test_what_is_refused(content, message):
    with pytest.raises(UndecodableError, match=message):
        decode_image(content)


def test_a_named_depth_and_frame():
    content = saved(deep(8), "TIFF", save_all=True, append_images=[deep(12)])

    dark = decode_image(content, Decoding(frame=2, bits=14)).convert("L")

    np.testing.assert_allclose(dark, GREY / 4, atol=1)
    with pytest.raises(UndecodableError, match="from 0 to 1,023"):
        decode_image(content, Decoding(frame=2, bits=10))
