"""One image's scale comes from its header or the config. The first release's rule stays at hand."""

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid

from candor_registry.data.images.decoding import UndecodableError, decode_image, decode_picture
from candor_registry.data.images.pixel_facts import WHOLE, examine
from candor_registry.data.images.pixels import Decoding
from tests.data.images.support import item, noise, saved
from tests.data.support import as_bytes, dicom

GREY = noise(0)
HU = GREY.astype(np.int16) * 2 - 200
WINDOW = Decoding(window=(-200, 310))
FIRST_RELEASE = Decoding(first_release=True)


def grey(content, decoding=Decoding()):  # noqa: B008
    return np.asarray(decode_image(content, decoding).convert("L"))


def corrected(content):
    return examine(content, Decoding(), WHOLE).corrected


WINDOWED = {
    "float TIFF": lambda: saved(HU.astype(np.float32), "TIFF"),
    "signed TIFF": lambda: imagecodecs.tiff_encode(HU),
    "32-bit TIFF": lambda: saved(HU.astype(np.int32), "TIFF"),
    "double TIFF": lambda: imagecodecs.tiff_encode(HU.astype(np.float64)),
    "half TIFF": lambda: imagecodecs.tiff_encode(HU.astype(np.float16)),
    "float colour": lambda: imagecodecs.tiff_encode(
        np.dstack([HU] * 3).astype(np.float32), photometric="rgb"
    ),
    "double BigTIFF": lambda: imagecodecs.tiff_encode(HU.astype(np.float64), bigtiff=True),
    "signed JPEG 2000": lambda: imagecodecs.jpeg2k_encode(HU),
    "array": lambda: HU.astype(np.float32),
    "signed DICOM": lambda: as_bytes(dicom(HU)),
    "after the rescale": lambda: as_bytes(
        dicom(GREY.astype(np.uint16), RescaleSlope=2, RescaleIntercept=-200)
    ),
    "over the header's": lambda: as_bytes(dicom(HU, WindowCenter=0, WindowWidth=10)),
    "before inverting": lambda: as_bytes(dicom(110 - HU, "MONOCHROME1")),
    "8 bits are left alone": lambda: saved(GREY),
    "8-bit DICOM too": lambda: as_bytes(dicom(GREY)),
}


@pytest.mark.parametrize("form", WINDOWED)
def test_a_window_gives_one_picture_from_many_forms(form):
    np.testing.assert_array_equal(grey(WINDOWED[form](), WINDOW), GREY)


@pytest.mark.parametrize("encode", [imagecodecs.tiff_encode, imagecodecs.jpeg2k_encode])
def test_signed_8_bit_values_need_a_window(encode):
    content = encode((GREY - 128).view(np.int8))

    with pytest.raises(UndecodableError, match=r"data\.window"):
        grey(content)

    np.testing.assert_array_equal(grey(content, Decoding(window=(-128, 127))), GREY)


def as_ppm(values):
    return b"P6 32 32 65535\n" + values.astype(">u2").tobytes()


@pytest.mark.parametrize("encode", [as_ppm, imagecodecs.jpeg2k_encode])
def test_12_bits_in_16_bit_colour_lose_their_contrast_until_bits_is_set(encode):
    colour = np.dstack([GREY] * 3)
    dark, full = (encode(np.rint(colour * (top / 255)).astype(np.uint16)) for top in (4095, 65535))

    assert [examine(each, Decoding(), WHOLE).flat for each in (dark, full)] == [True, False]
    np.testing.assert_array_equal(grey(dark, Decoding(bits=12)), GREY)
    np.testing.assert_array_equal(grey(full), grey(full, FIRST_RELEASE))
    assert examine(dark, Decoding(bits=12), WHOLE).corrected


def test_values_that_are_not_finite_are_refused():
    with pytest.raises(UndecodableError, match="not finite"):
        grey(saved(np.full((4, 4), np.nan, np.float32), "TIFF"), WINDOW)


@pytest.mark.parametrize(
    "encode",
    [
        lambda pixels: b"P5 32 32 4095\n" + pixels.astype(">u2").tobytes(),
        lambda pixels: imagecodecs.jpeg2k_encode(pixels, level=0, bitspersample=12),
    ],
    ids=["PGM", "JPEG 2000"],
)
def test_a_dark_image_keeps_the_depth_that_its_header_states(encode):
    content = encode(GREY.astype(np.uint16))

    np.testing.assert_array_equal(grey(content), np.rint(GREY / 4095 * 255))
    np.testing.assert_array_equal(grey(content, Decoding(window=(0, 255))), GREY)
    assert corrected(content)
    assert grey(content, FIRST_RELEASE).max() > 250


@pytest.mark.parametrize("bits", [12, 16])
def test_one_negative_pixel_changes_only_itself(bits):
    pixels = noise(0, 2000, np.int16)
    pixels[0, 0] = 0
    plain = as_bytes(dicom(pixels, bits=bits))
    pixels[0, 0] = -1
    negative = as_bytes(dicom(pixels, bits=bits))

    np.testing.assert_array_equal(grey(negative), grey(plain))
    assert (corrected(plain), corrected(negative)) == (False, True)
    stretched = np.rint((pixels + 1) / (pixels.max() + 1) * 255)
    np.testing.assert_array_equal(grey(negative, FIRST_RELEASE), stretched)


@pytest.mark.parametrize(
    ("pad", "dtype", "headers"),
    [
        (-32768, np.int16, [("PixelPaddingValue", "SS", -32768)]),
        (-2000, np.int16, [("PixelPaddingValue", "US", 63536)]),
        (65535, np.uint16, [("PixelPaddingValue", "US", 65535)]),
        (-50, np.int16, [("PixelPaddingValue", "SS", -99), ("PixelPaddingRangeLimit", "SS", -9)]),
    ],
)
def test_padding_is_black_and_sets_no_scale(pad, dtype, headers):
    pixels, expected = GREY.astype(dtype), GREY.copy()
    pixels[-4:], expected[-4:] = pad, 0
    dataset = dicom(pixels)
    for header in headers:
        dataset.add_new(*header)

    np.testing.assert_array_equal(grey(as_bytes(dataset)), expected)
    np.testing.assert_array_equal(grey(as_bytes(dataset), Decoding(window=(0, 255))), expected)
    assert corrected(as_bytes(dataset))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_a_voi_lut_starts_below_zero_if_the_rescale_can(syntax):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [256, 65536 - 1024, 8])
    table.add_new("LUTData", "OW", np.arange(256, dtype="<u2").tobytes())
    rescale = {"RescaleSlope": 1, "RescaleIntercept": -1024}
    dataset = dicom(GREY.astype(np.uint16), bits=12, VOILUTSequence=[table], **rescale)
    dataset.file_meta.TransferSyntaxUID = syntax

    np.testing.assert_array_equal(grey(as_bytes(dataset)), GREY)
    assert corrected(as_bytes(dataset))
    assert not grey(as_bytes(dataset), FIRST_RELEASE).any()


def test_a_16_bit_palette_has_the_depth_of_all_its_entries():
    dataset = dicom(GREY // 20, "PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        entries = np.arange(256, dtype="<u2") * 257
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries.tobytes())

    np.testing.assert_array_equal(grey(as_bytes(dataset)), GREY // 20)
    assert corrected(as_bytes(dataset))


@pytest.mark.parametrize(
    ("headers", "size"),
    [
        ({"PixelAspectRatio": [2, 1]}, (32, 64)),
        ({"PixelSpacing": [0.5, 0.75]}, (48, 32)),
        (
            {
                "SharedFunctionalGroupsSequence": item(
                    PixelMeasuresSequence=item(PixelSpacing=[3, 1])
                )
            },
            (32, 96),
        ),
        ({"PixelAspectRatio": [0, 0], "PixelSpacing": [0.1, 0.1001]}, (32, 32)),
    ],
)
def test_pixels_become_square(headers, size):
    content = as_bytes(dicom(GREY, **headers))

    assert decode_picture(content, Decoding(), 1 / 4).image.size[0] == size[0]
    assert decode_image(content).size == size
    assert decode_image(content, FIRST_RELEASE).size == (32, 32)
    assert corrected(content) == (size != (32, 32))
