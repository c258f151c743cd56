"""Read a DICOM file's headers, and decode its pixels as a viewer shows them."""

import hashlib
import io
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_windowing
from pydicom.pixels.utils import pixel_array

from candor_registry.data import limits
from candor_registry.data.images import dicom_jpeg
from candor_registry.data.images.pixels import Decoding, UndecodableError, check_size, to_8_bits

dicom_jpeg.register()
# These quote header values, which identify patients. Decoding runs in threads, where a filter
# cannot be scoped to a block.
warnings.filterwarnings("ignore", module=r"pydicom\.")

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_META_START = 144


@contextmanager
def _as_undecodable() -> Iterator[None]:
    try:
        yield
    except (UndecodableError, MemoryError, ImportError):
        raise
    except Exception as error:  # a damaged file fails in many ways
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise UndecodableError(f"is DICOM that cannot be decoded ({detail})") from error


def _check_inflated_size(content: bytes) -> None:
    """Refuse a deflated file over the limit, which pydicom would inflate whole."""
    end = _META_START + int.from_bytes(content[_META_START - 4 : _META_START], "little")
    if content[128:132] == b"DICM" and uid.DeflatedExplicitVRLittleEndian.encode() in content[:end]:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        for start in range(end, len(content), 1 << 14):
            size += len(inflater.decompress(content[start : start + (1 << 14)]))
            if size > limits.IMAGE_BYTES:
                raise UndecodableError(f"is over {limits.IMAGE_BYTES >> 30} GB, the limit")


def _parse(content: bytes) -> Dataset:
    _check_inflated_size(content)
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if not any(name in dataset for name in _PIXEL_ELEMENTS):
        raise UndecodableError("is DICOM without pixel data, or is cut off")
    if "TransferSyntaxUID" not in dataset.file_meta:
        little_endian = dataset.original_encoding[1]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        )
    return dataset


def describe_dicom(content: bytes, keywords: Iterable[str]) -> tuple[str, dict[str, str]]:
    """Return a digest of the pixel data alone, and the named headers as text."""
    with _as_undecodable():
        dataset = _parse(content)
        pixels = next(dataset[name].value for name in _PIXEL_ELEMENTS if name in dataset)
        return hashlib.sha256(pixels).hexdigest(), _headers(dataset, keywords)


def read_headers(file: Any, keywords: Iterable[str]) -> dict[str, str]:
    """Read the named headers, but not the pixels, of an open file that `describe_dicom` passed."""
    with _as_undecodable():
        return _headers(pydicom.dcmread(file, force=True, defer_size="16 KB"), keywords)


def _headers(dataset: Dataset, keywords: Iterable[str]) -> dict[str, str]:
    values = {keyword: dataset.get(keyword) for keyword in keywords}
    return {key: "" if each is None else str(each).strip() for key, each in values.items()}


def decode_dicom(content: bytes, decoding: Decoding) -> NDArray[np.uint8]:
    with _as_undecodable():
        dataset = _parse(content)
        check_size(dataset.Columns, dataset.Rows)
        frame = decoding.frame_index(int(dataset.get("NumberOfFrames") or 1))
        # Named, so that the pixels do not depend on which other decoders are installed.
        ours = dataset.file_meta.TransferSyntaxUID in dicom_jpeg.SYNTAXES
        plugin = dicom_jpeg.PLUGIN if ours else ""
        pixels = pixel_array(dataset, index=frame, decoding_plugin=plugin)  # YBR comes as RGB
        colours = dataset.PhotometricInterpretation
        if colours == "PALETTE COLOR":
            return to_8_bits(apply_color_lut(pixels, dataset)[..., :3])
        if colours.startswith(("RGB", "YBR")):
            return to_8_bits(pixels, _stored_bits(dataset, decoding))
        if colours not in ("MONOCHROME1", "MONOCHROME2") or pixels.ndim != 2:
            raise UndecodableError(f"is DICOM with colours in {colours}, which is not supported")
        grey = _grey(pixels, dataset, frame, decoding)
        inverse = colours == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
        return 255 - grey if inverse else grey


def _stored_bits(dataset: Dataset, decoding: Decoding) -> int | None:
    """Return the bit depth. Many files state 16 and use 12, so 16 is treated as in a PNG."""
    return decoding.bits if dataset.BitsStored == 16 else int(dataset.BitsStored)


def _for_frame(dataset: Dataset, frame: int, sequence: str) -> Dataset:
    """Return what holds a frame's rescale or window: in enhanced files, a functional group."""
    own = list(dataset.get("PerFrameFunctionalGroupsSequence") or ())[frame : frame + 1]
    for group in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or ())):
        if items := group.get(sequence):
            found: Dataset = items[0]
            return found
    return dataset


def _grey(
    stored: NDArray[Any], dataset: Dataset, frame: int, decoding: Decoding
) -> NDArray[np.uint8]:
    modality = _for_frame(dataset, frame, "PixelValueTransformationSequence")
    values = stored
    if modality.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored.astype(np.int64), modality)
    elif modality.get("RescaleSlope") or modality.get("RescaleIntercept"):
        slope, intercept = modality.get("RescaleSlope") or 1, modality.get("RescaleIntercept") or 0
        values = stored * float(slope) + float(intercept)
    if not np.isfinite(values).all():
        raise UndecodableError("has pixels that are not finite")

    view = _for_frame(dataset, frame, "FrameVOILUTSequence")
    if view.get("VOILUTSequence"):
        return _through_table(values, view.VOILUTSequence[0], dataset)
    if view.get("WindowCenter") is not None and view.get("WindowWidth"):
        shown = _through_window(values, view)
    elif stored.dtype.kind in "iu" and stored.itemsize <= 2 and _untouched(values, stored):
        return to_8_bits(stored, _stored_bits(dataset, decoding))
    else:  # such as Hounsfield units, which fill little of their range
        values = values.astype(np.float64)
        shown = (values - values.min()) * (255 / (np.ptp(values) or 1))
    grey: NDArray[np.uint8] = np.rint(shown).clip(0, 255).astype(np.uint8)
    return grey


def _untouched(values: NDArray[Any], stored: NDArray[Any]) -> bool:
    return bool(stored.min() >= 0) and np.array_equal(values, stored)


def _through_window(values: NDArray[Any], view: Dataset) -> NDArray[Any]:
    """Apply the header's window. pydicom is given an 8-bit header, whose range it then fills."""
    window = Dataset()
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored, window.PixelRepresentation = 8, 0
    window.add(view["WindowCenter"])
    window.add(view["WindowWidth"])
    window.VOILUTFunction = view.get("VOILUTFunction") or "LINEAR"
    return apply_windowing(values, window)


def _through_table(values: NDArray[Any], table: Dataset, dataset: Dataset) -> NDArray[np.uint8]:
    """Apply a VOI LUT. pydicom's `apply_voi` wraps round in a long table of 8-bit entries."""
    entries, first, bits = table.LUTDescriptor
    data = table.LUTData
    if isinstance(data, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        data = np.frombuffer(data, "u1" if len(data) == (entries or 1 << 16) else f"{order}u2")
    greys = to_8_bits(np.asarray(data), None if bits == 16 else bits)
    places: NDArray[np.int64] = np.rint(values).astype(np.int64) - first
    return greys.take(places, mode="clip")
