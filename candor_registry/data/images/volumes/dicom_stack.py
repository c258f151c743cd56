"""Put DICOM frames in order, whether they are the files of a series or lie in one file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from candor_registry.data.images import dicom_display
from candor_registry.data.images.dicom import stored_frame
from candor_registry.data.images.pixels import Decoding, UndecodableError, check_size
from candor_registry.data.images.volumes.axial import Scan, Voxels, axial_volume
from candor_registry.data.images.volumes.volume import (
    CT,
    FRAMES,
    MR,
    PET,
    Volume,
    check_voxels,
    evenly_spaced,
)

SAME_DIRECTION = 0.01
"""How far the direction cosines of parallel planes may differ."""
_SAME_POSITION = 0.01  # mm
_MISSING = 1.5
"""A gap this many times the usual one, and the slices' thickness, has lost a slice."""


class Frame(NamedTuple):
    """One frame of a DICOM file, and the words that point to it."""

    dataset: Dataset
    number: int  # from 0
    name: str

    def numbers(self, sequence: str, keyword: str, count: int) -> NDArray[Any] | None:
        """Return a header's values for this frame, or None unless there are ``count`` of them."""
        holder = dicom_display.for_frame(self.dataset, self.number, sequence)
        values = np.array(holder.get(keyword) or (), dtype=float, ndmin=1)
        return values if len(values) == count else None

    @property
    def position(self) -> NDArray[Any] | None:
        return self.numbers("PlanePositionSequence", "ImagePositionPatient", 3)

    @property
    def orientation(self) -> NDArray[Any] | None:
        return self.numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)

    @property
    def thickness(self) -> float:
        stated = self.numbers("PixelMeasuresSequence", "SliceThickness", 1)
        return 0 if stated is None else float(stated[0])

    @property
    def is_placed(self) -> bool:
        return self.position is not None and self.orientation is not None


def frames_of(dataset: Dataset, file: str = "") -> list[Frame]:
    """Return a file's frames, after checking the size that its header claims."""
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size(dataset.Columns, dataset.Rows)
    check_voxels(count * max(dataset.Columns * dataset.Rows, 1 << 12))
    if count == 1:
        return [Frame(dataset, 0, file)]
    where = f" of {file}" if file else ""
    return [Frame(dataset, number, f"frame {number + 1}{where}") for number in range(count)]


def dicom_volume(frames: Sequence[Frame], decoding: Decoding) -> tuple[Volume, Frame]:
    """Return the volume that frames of one size make, and the first of them in its order.

    Grey CT, MR and PET are cut axially. Any other, such as an ultrasound clip or a
    tomosynthesis, is only read in the planes in which it was taken.
    """
    first = frames[0].dataset
    check_voxels(len(frames) * first.Rows * first.Columns)
    kind = str(first.get("Modality"))
    is_scan = kind in (CT, MR, PET) and first.PhotometricInterpretation in dicom_display.GREY
    is_one_file = all(frame.dataset is first for frame in frames)
    if all(frame.is_placed for frame in frames) and (is_scan or not is_one_file):
        frames, positions, steps = _by_position(frames)
    elif is_one_file or not is_scan:
        frames = frames if is_one_file else _by_number(frames)
        positions, steps = np.arange(len(frames)), np.diag([1, *_spacing(frames[0])])[:, ::-1]
    else:
        raise UndecodableError("is a series whose headers do not say where each slice lies")
    if not is_scan:
        chosen = (frames[place] for place in evenly_spaced(len(frames), decoding.slices))
        pictures = (
            dicom_display.display(stored_frame(dataset, number), dataset, number, decoding)
            for dataset, number, _ in chosen
        )
        return Volume(FRAMES, pictures), frames[0]

    def read(planes: list[int]) -> Voxels:
        voxels = np.empty((len(planes), first.Rows, first.Columns), np.float32)
        for place, (dataset, number, _) in enumerate(frames[plane] for plane in planes):
            stored = stored_frame(dataset, number)
            voxels[place] = dicom_display.rescaled(stored, dataset, number)
            if (padding := dicom_display.padded(stored, dataset)) is not None:
                voxels[place][padding] = np.nan
        return voxels

    scan = Scan(kind, read, positions, steps, dicom_display.is_inverted(first))
    return axial_volume(scan, decoding), frames[0]


def _spacing(frame: Frame) -> NDArray[Any]:
    """Return the distance between rows, and that between columns."""
    stated = frame.numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    return np.ones(2) if stated is None else stated


def _by_number(frames: Sequence[Frame]) -> list[Frame]:
    keys = [(frame.dataset.get("InstanceNumber"), frame.number) for frame in frames]
    if len(set(keys)) < len(keys) or any(number is None for number, _ in keys):
        raise UndecodableError("has neither positions nor instance numbers to order its files")
    return [frames[place] for place in sorted(range(len(keys)), key=keys.__getitem__)]


def _by_position(frames: Sequence[Frame]) -> tuple[list[Frame], NDArray[Any], NDArray[Any]]:
    """Return the frames in order along their normal, their positions on it, and `Scan.steps`."""
    orientations = np.array([frame.orientation for frame in frames])
    if np.ptp(orientations, axis=0).max() > 2 * SAME_DIRECTION:
        raise UndecodableError("has slices that are not parallel, so they are not one volume")
    along_row, along_column = np.median(orientations, axis=0).reshape(2, 3)
    normal = np.cross(along_row, along_column)
    if not np.linalg.norm(normal) > 0.5:
        raise UndecodableError("has no usable orientation in its header")
    positions = np.array([frame.position for frame in frames]) @ normal
    order = np.argsort(positions)
    ordered, positions = [frames[place] for place in order], positions[order]
    gaps = np.diff(positions)
    if len(gaps):
        _check_gaps(ordered, gaps)
    between_rows, between_columns = _spacing(ordered[0])
    step = gaps.mean() if len(gaps) else 1
    steps = np.array([normal * step, along_column * between_rows, along_row * between_columns])
    return ordered, positions, steps


def _check_gaps(frames: Sequence[Frame], gaps: NDArray[Any]) -> None:
    def pair(place: Any) -> str:
        return f"{frames[place].name} and {frames[place + 1].name}"

    if not gaps.min() >= _SAME_POSITION:
        raise UndecodableError(
            f"has several images at one position, such as {pair(gaps.argmin())} "
            "(keep one time, echo or phase)"
        )
    thickness = np.array([frame.thickness for frame in frames])
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    expected = np.maximum(usual, np.maximum(thickness[1:], thickness[:-1]))
    for place in np.flatnonzero(gaps > _MISSING * expected)[:1]:
        raise UndecodableError(
            f"lacks slices: {pair(place)} are {gaps[place]:.3g} mm apart, and most are {usual:.3g}"
        )
