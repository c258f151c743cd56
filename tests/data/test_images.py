import io

import numpy as np
import pytest
from PIL import Image

from candor_registry.data.images import UndecodableError, decode_image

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
    ],
    ids=["empty", "text", "truncated", "frames"],
)
def test_what_is_refused(content, message):
    with pytest.raises(UndecodableError, match=message):
        decode_image(content)
