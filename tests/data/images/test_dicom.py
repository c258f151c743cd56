import io
import random
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from candor_registry import InputError
from candor_registry.data import limits
from candor_registry.data.images.decoding import UndecodableError, decode_image
from candor_registry.data.images.image_files import load_image
from candor_registry.data.images.pixels import Decoding
from tests.data.support import as_bytes, dicom, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GREY = np.random.default_rng(0).integers(10, 240, (40, 48), dtype=np.uint8)
DEEP = np.rint(GREY / 255 * 4095).astype(np.uint16)
COLOUR = np.dstack([GREY, GREY[::-1], 255 - GREY])
BUNDLED = Path(pydicom.__file__).parent / "data/test_files"


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return [dataset]


def table(first, bits, entries):
    (dataset,) = item()
    dataset.add_new("LUTDescriptor", "US", [len(entries), first, bits])
    dataset.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [dataset]


def compressed(syntax):
    dataset = dicom(DEEP, bits=12)
    dataset.compress(syntax)
    return dataset


def as_jpeg(dataset, syntax, stream):
    dataset.PixelData = encapsulate([stream])
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def lossless_jpeg(cut=None):
    stream = imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=12)
    return as_jpeg(dicom(DEEP, bits=12), uid.JPEGLosslessSV1, stream[:cut])


CT = (GREY.astype(np.int16) + 900) * 2
RESCALE = {"RescaleSlope": 0.5, "RescaleIntercept": -1000}
WINDOW = {"WindowCenter": [28, 500], "WindowWidth": [256, 10]}
FORMS = {
    "MONOCHROME2": lambda: dicom(DEEP, bits=12),
    "MONOCHROME1": lambda: dicom(4095 - DEEP, "MONOCHROME1", 12),
    "12 bits stated as 16": lambda: dicom(DEEP),
    "rescale and window": lambda: dicom(CT, **RESCALE, **WINDOW),
    "window, then invert": lambda: dicom(
        (1155 - GREY.astype(np.int16)) * 2, "MONOCHROME1", **RESCALE, **WINDOW
    ),
    "functional groups": lambda: dicom(
        CT,
        SharedFunctionalGroupsSequence=item(PixelValueTransformationSequence=item(**RESCALE)),
        PerFrameFunctionalGroupsSequence=item(FrameVOILUTSequence=item(**WINDOW)),
    ),
    "lookup tables": lambda: dicom(
        255 - GREY,
        ModalityLUTSequence=table(0, 16, 100 + 4 * np.arange(256)[::-1]),
        VOILUTSequence=table(100, 8, np.arange(1024) // 4),
        **WINDOW,
    ),
    "JPEG lossless": lossless_jpeg,
    "JPEG-LS": lambda: compressed(uid.JPEGLSLossless),
    "JPEG 2000": lambda: compressed(uid.JPEG2000Lossless),
    "RLE": lambda: compressed(uid.RLELossless),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_picture_in_many_forms(form):
    decoded = decode_image(as_bytes(FORMS[form]()))

    np.testing.assert_allclose(np.asarray(decoded, int), np.dstack([GREY] * 3), atol=1)


def test_colour_is_converted():
    ybr = pydicom.pixels.convert_color_space(COLOUR, "RGB", "YBR_FULL")
    stream = imagecodecs.jpeg8_encode(COLOUR, lossless=True)
    packed = as_jpeg(dicom(COLOUR, "RGB"), uid.JPEGLosslessSV1, stream)

    for dataset in (dicom(COLOUR, "RGB"), dicom(ybr, "YBR_FULL"), packed):
        np.testing.assert_allclose(np.asarray(decode_image(as_bytes(dataset)), int), COLOUR, atol=2)


def test_a_file_without_a_preamble():
    dataset, file = dicom(GREY), io.BytesIO()
    del dataset.file_meta
    dataset.save_as(file, implicit_vr=True)

    np.testing.assert_array_equal(decode_image(file.getvalue()).convert("L"), GREY)


def test_a_frame_must_be_named():
    content = as_bytes(dicom(np.stack([GREY * 0, GREY])))

    np.testing.assert_array_equal(decode_image(content, Decoding(frame=2)).convert("L"), GREY)
    for decoding, message in ((Decoding(), "set data.frame"), (Decoding(frame=3), "has 2 frames")):
        with pytest.raises(UndecodableError, match=message):
            decode_image(content, decoding)


@pytest.mark.parametrize("form", ["MONOCHROME2", "JPEG lossless", "JPEG-LS", "JPEG 2000"])
def test_a_cut_off_file_is_refused(form):
    content = as_bytes(FORMS[form]())
    for cut in random.Random(0).sample(range(1, len(content) - 16), 20):
        with pytest.raises(UndecodableError):
            decode_image(content[:cut])


def test_limits_and_a_cut_off_stream(monkeypatch):
    with pytest.raises(UndecodableError, match="cut off"):
        decode_image(as_bytes(lossless_jpeg(cut=900)))
    with pytest.raises(UndecodableError, match="80,000,000 pixels"):
        decode_image(as_bytes(dicom(GREY, Rows=60_000, Columns=60_000)))
    monkeypatch.setattr(limits, "IMAGE_BYTES", 10_000)
    with pytest.raises(InputError, match="the limit"):
        load_image(BUNDLED / "image_dfl.dcm")


def test_every_file_that_pydicom_bundles_decodes_or_is_refused_by_name():
    refused = set()
    for file in BUNDLED.glob("*.dcm"):
        try:
            assert load_image(file).mode == "RGB"
        except InputError as error:
            assert file.name in str(error)  # noqa: PT017
            if "several frames" not in str(error) and "without pixel data" not in str(error):
                refused.add(file.stem)

    damaged = {"JPEG2000-embedded-sequence-delimiter", "MR_truncated", "badVR"}
    no_image = {"meta_missing_tsyntax", "nested_priv_SQ", "no_meta", "ExplVR_BigEndNoMeta"}
    assert refused <= damaged | no_image
    pictures = {load_image(file).tobytes() for file in BUNDLED.glob("MR_small*.dcm")}
    assert len(pictures) == 1


def test_patient_and_site_come_from_the_headers():
    for index, patient in enumerate("AABC"):
        pixels = GREY + min(index, 2)  # the last two are one picture under two ids
        dataset = dicom(pixels, PatientID=patient, ViewPosition="AP" if index else "PA")
        Path(f"{index}.dcm").write_bytes(as_bytes(dataset))
    Path("labels.csv").write_text("id,Red\n0,1\n1,0\n2,1\n3,1")

    with pytest.raises(InputError, match="DICOM headers of 4 images name a patient"):
        load(["Red"], path="id", patient=None)
    ids = {"patient": {"dicom": "PatientID"}, "site": {"dicom": "ViewPosition"}}
    dataset = load(["Red"], needs_images=False, path="id", **ids)

    assert dataset.patient_ids == list("aabc")
    assert (dataset.patients.tolist(), dataset.sites.tolist()) == ([0, 0, 1, 1], [0, 1, 1, 1])
