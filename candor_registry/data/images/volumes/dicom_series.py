"""Find the one DICOM series in a folder, and say why each other file is left out."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import get_expected_length
from pydicom.uid import UID

from candor_registry.data.images import dicom
from candor_registry.data.images.decoding import DICOM_SUFFIXES, is_dicom
from candor_registry.data.images.pixels import Decoding, UndecodableError
from candor_registry.data.images.volumes.dicom_stack import (
    SAME_DIRECTION,
    Frame,
    dicom_volume,
    frames_of,
)
from candor_registry.data.images.volumes.volume import Volume
from candor_registry.data.sources.storage import Storage
from candor_registry.errors import format_list, pluralise

_NO_IMAGE, _SCOUT, _COPY, _OTHER = "no_dicom_image", "scout", "repeated_slice", "not_in_the_series"
_MOST_BYTES = 2 << 30
_INDEXES = ("DICOMDIR", "DIRFILE", "LOCKFILE")
_DRAWN_ON_A_SCAN = ("SEG", "RTDOSE")


class _File(NamedTuple):
    place: int  # in the folder's listing
    digest: str
    pixel_digest: str
    frames: list[Frame]


def series_volume(storage: Storage, paths: Sequence[Path], decoding: Decoding) -> Volume:
    """Open the series among a folder's files. Nothing depends on their names."""
    files, left_out, seen = [], {}, set()
    for place, (digest, dataset) in sorted(_parsed(storage, paths), key=lambda each: each[1][0]):
        if dataset is None:
            left_out[place] = _NO_IMAGE
        elif {"LOCALIZER", "SCOUT"} & set(dataset.get("ImageType") or ()):
            left_out[place] = _SCOUT
        elif dataset.get("Modality") not in _DRAWN_ON_A_SCAN:
            frames = frames_of(dataset, paths[place].name)
            file = _File(place, digest, dicom.pixel_digest(dataset), frames)
            where = frames[0].position
            key = digest if where is None else (_series(dataset), file.pixel_digest, *where)
            if key in seen:
                left_out[place] = _COPY
            else:
                seen.add(key)
                files.append(file)
    series = _only_series(files)
    volume, first = dicom_volume([frame for file in series for frame in file.frames], decoding)
    used = {file.place for file in series}
    return replace(
        volume,
        content_digest=_joined(file.digest for file in series),
        pixel_digest=_joined(file.pixel_digest for file in series),
        first_file=next(file.place for file in series if file.frames[0].dataset is first.dataset),
        left_out={n: left_out.get(n, _OTHER) for n in range(len(paths)) if n not in used},
    )


def _joined(digests: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()


def _parsed(
    storage: Storage, paths: Sequence[Path]
) -> Iterator[tuple[int, tuple[str, Dataset | None]]]:
    """Yield each file's place and digest, and its headers and pixels if it is a DICOM image."""
    size = 0
    for place, path in enumerate(paths):
        try:
            content = b"" if path.name.upper() in _INDEXES else _dicom_content(storage, path)
            dataset = _image(content) if content else None
        except UndecodableError as error:
            raise UndecodableError(f"holds {path.name}, which {error}") from error
        if (size := size + len(content)) > _MOST_BYTES:
            raise UndecodableError(f"holds over {_MOST_BYTES >> 30} GB of DICOM, the limit")
        yield place, (hashlib.sha256(content).hexdigest(), dataset)


def _dicom_content(storage: Storage, path: Path) -> bytes:
    """Return a file's bytes if it is DICOM. One that could be a damaged slice is an error."""
    suffix = path.suffix.lower()
    could_be_a_slice = suffix in DICOM_SUFFIXES or not suffix[1:2].isalpha()
    try:
        with storage.open(path) as file:
            assert not isinstance(file, np.ndarray)
            if is_dicom(start := file.read(132)):
                return start + file.read()
    except UndecodableError:
        if could_be_a_slice:
            raise
        return b""
    if suffix in DICOM_SUFFIXES or (could_be_a_slice and not any(start[:128])):
        raise UndecodableError("is not DICOM, or is cut off")
    return b""


def _image(content: bytes) -> Dataset | None:
    with dicom.as_undecodable():
        dataset = dicom.parse_any(content)
        if dicom.has_pixels(dataset):
            if not dataset.file_meta.TransferSyntaxUID.is_compressed and "PixelData" in dataset:
                frames_of(dataset)  # a size over the limit is the better reason
                if len(dataset.PixelData) < get_expected_length(dataset):
                    raise UndecodableError("is cut off")
            return dataset
        is_whole = "SeriesInstanceUID" in dataset or "DirectoryRecordSequence" in dataset
        if not is_whole or "Image Storage" in UID(dataset.get("SOPClassUID", "")).name:
            raise UndecodableError("is DICOM without pixel data, or is cut off")
    return None  # a report, an index or a set of contours


def _series(dataset: Dataset) -> tuple[Any, ...]:
    keywords = ("PatientID", "SeriesInstanceUID", "Rows", "Columns", "SamplesPerPixel")
    return tuple(str(dataset.get(keyword)) for keyword in keywords)


def _is_parallel(one: Frame, other: Frame) -> bool:
    if one.orientation is None or other.orientation is None:
        return one.orientation is other.orientation
    return bool(np.abs(one.orientation - other.orientation).max() <= SAME_DIRECTION)


def _only_series(files: Sequence[_File]) -> list[_File]:
    """Return the files of the one stack of images. Single images and screenshots are not one."""
    by_series: dict[Any, list[list[_File]]] = defaultdict(list)
    for file in files:
        stacks = by_series[_series(file.frames[0].dataset)]
        same = (each for each in stacks if _is_parallel(each[0].frames[0], file.frames[0]))
        if stack := next(same, None):
            stack.append(file)
        else:
            stacks.append([file])
    stacks = [stack for each in by_series.values() for stack in each if _size(stack) > 1]
    stacks = [stack for stack in stacks if stack[0].frames[0].is_placed] or stacks
    if len(stacks) > 1:
        shown = sorted(f"{_size(each):,} images with {each[0].frames[0].name}" for each in stacks)
        raise UndecodableError(
            f"holds {len(stacks)} series ({format_list(shown, 3)}), so give each its own folder"
        )
    if not files:
        raise UndecodableError(
            "is a folder with no DICOM image directly in it (name the series' own folder, or "
            "give other images a row each, and join them with data.case)"
        )
    if not stacks or len(files) > 2 * _size(stacks[0]):
        raise UndecodableError(
            f"is a folder whose {pluralise(len(files), 'DICOM image')} make no series of parallel "
            "slices (give each a row, and join them with data.case)"
        )
    return stacks[0]


def _size(stack: Sequence[_File]) -> int:
    return sum(len(file.frames) for file in stack)
