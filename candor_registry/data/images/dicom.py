"""Read a DICOM file's headers, and decode its pixels."""

import hashlib
import io
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.utils import pixel_array

from candor_registry.data import limits
from candor_registry.data.images import dicom_display, dicom_jpeg
from candor_registry.data.images.pixels import Decoding, Picture, UndecodableError, check_size
from candor_registry.data.images.top_rows import rows_in

dicom_jpeg.register()
# These quote header values, which identify patients. Decoding runs in threads, where a filter
# cannot be scoped to a block.
warnings.filterwarnings("ignore", module=r"pydicom\.")

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_META_START = 144


@contextmanager
def as_undecodable() -> Iterator[None]:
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


def has_pixels(dataset: Dataset) -> bool:
    return any(name in dataset for name in _PIXEL_ELEMENTS)


def parse(content: bytes) -> Dataset:
    """Parse a DICOM image."""
    if not has_pixels(dataset := parse_any(content)):
        raise UndecodableError("is DICOM without pixel data, or is cut off")
    return dataset


def parse_any(content: bytes) -> Dataset:
    """Parse a DICOM file, which may hold no image."""
    _check_inflated_size(content)
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        little_endian = dataset.original_encoding[1]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        )
    return dataset


def describe_dicom(content: bytes, keywords: Iterable[str]) -> tuple[str, dict[str, str]]:
    """Return a digest of the pixel data alone, and the named headers as text."""
    with as_undecodable():
        dataset = parse(content)
        return pixel_digest(dataset), _headers(dataset, keywords)


def pixel_digest(dataset: Dataset) -> str:
    pixels = next(dataset[name].value for name in _PIXEL_ELEMENTS if name in dataset)
    return hashlib.sha256(pixels).hexdigest()


def read_headers(file: Any, keywords: Iterable[str]) -> dict[str, str]:
    """Read the named headers, but not the pixels, of an open file that `describe_dicom` passed."""
    with as_undecodable():
        return _headers(pydicom.dcmread(file, force=True, stop_before_pixels=True), keywords)


def _headers(dataset: Dataset, keywords: Iterable[str]) -> dict[str, str]:
    values = {keyword: dataset.get(keyword) for keyword in keywords}
    return {key: "" if each is None else str(each).strip() for key, each in values.items()}


def stored_frame(dataset: Dataset, frame: int) -> NDArray[Any]:
    """Return a frame's stored values. YBR comes as RGB."""
    # Named, so that the pixels do not depend on which other decoders are installed.
    is_ours = dataset.file_meta.TransferSyntaxUID in dicom_jpeg.SYNTAXES
    plugin = dicom_jpeg.PLUGIN if is_ours else ""
    with as_undecodable():
        return pixel_array(dataset, index=frame, decoding_plugin=plugin)


def decode_dicom(content: bytes, decoding: Decoding, share: float = 1) -> Picture:
    """Decode a frame, or a ``share`` of its rows if it is uncompressed and states its scale."""
    with as_undecodable():
        dataset = parse(content)
        check_size(dataset.Columns, dataset.Rows)
        frames, syntax = (
            int(dataset.get("NumberOfFrames") or 1),
            dataset.file_meta.TransferSyntaxUID,
        )
        frame, full_height = decoding.frame_index(frames), None
        is_plain = frames == 1 and not syntax.is_compressed and "PixelData" in dataset
        if share < 1 and is_plain and dicom_display.header_settles_grey(dataset, decoding):
            full_height, dataset.Rows = dataset.Rows, rows_in(dataset.Rows, share)
            size = dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8
            dataset.PixelData = dataset.PixelData[: size + size % 2]
        picture = dicom_display.display(stored_frame(dataset, frame), dataset, frame, decoding)
        return replace(picture, full_height=full_height)
