"""Turn a DICOM frame's stored values into the picture that a viewer shows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_windowing

from candor_registry.data.images.pixels import (
    EIGHT_BITS,
    Decoding,
    Picture,
    Scale,
    UndecodableError,
)
from candor_registry.data.images.scaling import (
    NEARLY_SQUARE,
    apply_scale,
    choose_scale,
    least_depth,
    scale_table,
    with_square_pixels,
)

GREY = ("MONOCHROME1", "MONOCHROME2")
_OWN_WINDOW = Scale("dicom_window")
_PADDING = ("PixelPadding", "FloatPixelPadding", "DoubleFloatPixelPadding")
_PIXEL_SIZES = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")


def display(stored: NDArray[Any], dataset: Dataset, frame: int, decoding: Decoding) -> Picture:
    """Return the frame in 8-bit grey or RGB, with square pixels."""
    colours = dataset.PhotometricInterpretation
    if colours == "PALETTE COLOR":
        picture = _through_palette(stored, dataset, decoding)
    elif colours.startswith(("RGB", "YBR")):
        picture = _linear(stored, stored, dataset, decoding)
    elif colours in GREY and stored.ndim == 2:
        picture = _grey(stored, dataset, frame, decoding)
    else:
        raise UndecodableError(f"is DICOM with colours in {colours}, which is not supported")
    ratio = 1 if decoding.first_release else _aspect_ratio(dataset, frame)
    if ratio == 1:
        return picture
    image = with_square_pixels(picture.image, ratio)
    return replace(picture, image=image, may_be_corrected=True)


def header_settles_grey(dataset: Dataset, decoding: Decoding) -> bool:
    """Return whether a part of a single frame is sure to decode as it does within the whole."""
    is_grey = dataset.PhotometricInterpretation in GREY and dataset.BitsAllocated in (8, 16)
    view = for_frame(dataset, 0, "FrameVOILUTSequence")
    if not is_grey or _aspect_ratio(dataset, 0) != 1 or view.get("VOILUTSequence"):
        return False
    if decoding.window or _has_window(view):
        return True
    is_plain = not (_is_rescaled(_modality(dataset, 0)) or "PixelPaddingValue" in dataset)
    has_depth = dataset.BitsStored < 16 or decoding.bits is not None
    return is_plain and has_depth and not dataset.PixelRepresentation


def for_frame(dataset: Dataset, frame: int, sequence: str) -> Dataset:
    """Return what holds a frame's rescale or window: in enhanced files, a functional group."""
    groups = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    own = [groups[frame]] if frame < len(groups) else []
    for group in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or ())):
        if items := group.get(sequence):
            found: Dataset = items[0]
            return found
    return dataset


def _modality(dataset: Dataset, frame: int) -> Dataset:
    return for_frame(dataset, frame, "PixelValueTransformationSequence")


def _slope_and_intercept(modality: Dataset) -> tuple[float, float]:
    return float(modality.get("RescaleSlope") or 1), float(modality.get("RescaleIntercept") or 0)


def _is_rescaled(modality: Dataset) -> bool:
    return bool(modality.get("ModalityLUTSequence")) or _slope_and_intercept(modality) != (1, 0)


def _has_window(view: Dataset) -> bool:
    return view.get("WindowCenter") is not None and bool(view.get("WindowWidth"))


def _aspect_ratio(dataset: Dataset, frame: int) -> float:
    """Return a pixel's height over its width, or 1 if it is nearly square or not stated."""
    measures = for_frame(dataset, frame, "PixelMeasuresSequence")
    for keyword in (*_PIXEL_SIZES, "PixelAspectRatio"):
        try:
            height, width = map(float, measures.get(keyword) or dataset.get(keyword) or ())
        except (TypeError, ValueError):
            continue
        if min(height, width) > 0 and max(height / width, width / height) > NEARLY_SQUARE:
            return height / width
    return 1


def _through_palette(stored: NDArray[Any], dataset: Dataset, decoding: Decoding) -> Picture:
    """Look up the colours. Their depth is the whole palette's, whichever of them the image uses."""
    colours = apply_color_lut(stored, dataset)[..., :3]
    if colours.dtype == np.uint8:
        return Picture(Image.fromarray(colours))
    entries, first, _ = dataset.RedPaletteColorLookupTableDescriptor
    palette = apply_color_lut(first + np.arange(entries or 1 << 16), dataset)[..., :3]
    depth = least_depth((colours if decoding.first_release else palette).max()) or 16
    scale = Scale("header", 0, (1 << depth) - 1)
    return Picture(Image.fromarray(apply_scale(colours, scale)), scale, may_be_corrected=True)


def rescaled(stored: NDArray[Any], dataset: Dataset, frame: int) -> NDArray[Any]:
    """Return a grey frame's values after its modality LUT or its rescale."""
    modality = _modality(dataset, frame)
    if modality.get("ModalityLUTSequence"):
        return apply_modality_lut(stored.astype(np.int64), modality)
    slope, intercept = _slope_and_intercept(modality)
    return stored * slope + intercept if _is_rescaled(modality) else stored


def is_inverted(dataset: Dataset) -> bool:
    shape = dataset.get("PresentationLUTShape")
    return bool(dataset.PhotometricInterpretation == GREY[0] or shape == "INVERSE")


def _grey(stored: NDArray[Any], dataset: Dataset, frame: int, decoding: Decoding) -> Picture:
    modality, values = _modality(dataset, frame), rescaled(stored, dataset, frame)
    if not np.isfinite(values).all():
        raise UndecodableError("has pixels that are not finite")

    view, padding = for_frame(dataset, frame, "FrameVOILUTSequence"), None
    is_overridden = decoding.window and not _is_8_bits(values, stored)
    if view.get("VOILUTSequence") and not is_overridden:
        table = view.VOILUTSequence[0]
        stated = table.LUTDescriptor[1]
        first = stated if decoding.first_release else _first_mapped(stated, dataset, modality)
        image = Image.fromarray(_through_table(values, table, first, dataset))
        picture = Picture(image, _OWN_WINDOW, stored, values, may_be_corrected=first != stated)
    elif _has_window(view) and not is_overridden:
        picture = Picture(
            Image.fromarray(_through_window(values, view)), _OWN_WINDOW, stored, values
        )
    else:
        padding = None if decoding.first_release else padded(stored, dataset)
        picture = _linear(values, stored, dataset, decoding, padding)
    image = ImageOps.invert(picture.image) if is_inverted(dataset) else picture.image
    if padding is not None:
        image = Image.fromarray(np.asarray(image) * ~padding)
    transform = f"{_slope_and_intercept(modality)} {dataset.PhotometricInterpretation}"
    return replace(picture, image=image, transform=transform)


def _is_8_bits(values: NDArray[Any], stored: NDArray[Any]) -> bool:
    return values is stored and stored.dtype == np.uint8


def padded(stored: NDArray[Any], dataset: Dataset) -> NDArray[np.bool_] | None:
    """Return where the frame is padded, or None if it is nowhere."""
    for name in _PADDING:
        if (value := dataset.get(f"{name}Value")) is not None:
            limit = dataset.get(f"{name}RangeLimit")
            ends = np.array([value, value if limit is None else limit])
            if stored.itemsize == 2:  # many files give it the wrong sign, such as 63536 for -2000
                ends = ends.astype(stored.dtype)
            padding: NDArray[np.bool_] = (stored >= ends.min()) & (stored <= ends.max())
            return padding if padding.any() else None
    return None


def _linear(
    values: NDArray[Any],
    stored: NDArray[Any],
    dataset: Dataset,
    decoding: Decoding,
    padding: NDArray[np.bool_] | None = None,
) -> Picture:
    """Scale values that no window of the header covers."""
    inside = values if padding is None or padding.all() else values[~padding]
    bits = int(dataset.get("BitsStored") or 16)
    if _is_8_bits(values, stored) and bits == 8:
        scale = EIGHT_BITS
    else:
        # Many files state 16 bits and use 12, so 16 says no more than it does in a PNG.
        white = None if bits == 16 else (1 << bits) - 1
        changed = stored.ndim == 2 and (stored.itemsize > 2 or not np.array_equal(values, stored))
        scale = choose_scale(
            inside if changed else inside.astype(stored.dtype), decoding, white, rescaled=changed
        )
    if scale.source == "none":
        scale = scale._replace(source="range")
    may_be_corrected = padding is not None or (scale.source != "range" and inside.min() < 0)
    image = Image.fromarray(apply_scale(values, scale))
    return Picture(image, scale, stored, inside, bool(may_be_corrected))


def _through_window(values: NDArray[Any], view: Dataset) -> NDArray[np.uint8]:
    """Apply the header's window. pydicom is given an 8-bit header, whose range it then fills."""
    window = Dataset()
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored, window.PixelRepresentation = 8, 0
    window.add(view["WindowCenter"])
    window.add(view["WindowWidth"])
    window.VOILUTFunction = view.get("VOILUTFunction") or "LINEAR"
    grey: NDArray[np.uint8] = np.rint(apply_windowing(values, window)).clip(0, 255).astype(np.uint8)
    return grey


def _first_mapped(stated: int, dataset: Dataset, modality: Dataset) -> int:
    """Return a VOI LUT's first input, which is signed if the rescale's output can be negative.

    That is the rule of DICOM PS3.3 C.11.2.1.1. In Implicit VR, pydicom goes by the stored pixels.
    """
    bits, (slope, intercept) = dataset.BitsStored, _slope_and_intercept(modality)
    lowest = -(1 << (bits - 1)) if dataset.PixelRepresentation else 0
    outputs = [each * slope + intercept for each in (lowest, lowest + (1 << bits) - 1)]
    if min(outputs) < 0 and not modality.get("ModalityLUTSequence"):
        return stated - (1 << 16) if stated >= 1 << 15 else stated
    return stated % (1 << 16) if dataset.file_meta.TransferSyntaxUID.is_implicit_VR else stated


def _through_table(
    values: NDArray[Any], table: Dataset, first: int, dataset: Dataset
) -> NDArray[np.uint8]:
    """Apply a VOI LUT. pydicom's `apply_voi` wraps round in a long table of 8-bit entries."""
    entries, _, bits = table.LUTDescriptor
    data = table.LUTData
    if isinstance(data, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        data = np.frombuffer(data, "u1" if len(data) == (entries or 1 << 16) else f"{order}u2")
    greys = scale_table(np.asarray(data), None if bits == 16 else bits)
    places: NDArray[np.int64] = np.rint(values).astype(np.int64) - first
    return greys.take(places, mode="clip")
