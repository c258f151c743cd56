"""Read where each finding lies in its images, from a table of boxes or from masks."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.dataset import Dataset
from candor_registry.data.images.decoding import IMAGE_SUFFIXES
from candor_registry.data.images.image_files import ImageFile, load_image
from candor_registry.data.images.signatures import VOLUME_SUFFIXES
from candor_registry.data.labels.columns import path_columns
from candor_registry.data.labels.values import as_number
from candor_registry.data.settings import NONE
from candor_registry.data.sources.local import as_written
from candor_registry.data.tables.row_selection import filtered, open_table
from candor_registry.data.tables.table import Table, name_rows, normalise_text, read_table
from candor_registry.errors import DataError, bulleted, excerpt, format_list, pluralise, quote

logger = logging.getLogger(__name__)

_FINDING = "{finding}"
_DEFAULT_MASKS = f"mask_{_FINDING}"
_BOX_COLUMNS = ("x", "y", "w", "h")
_OVERHANG = 0.05


@dataclass(frozen=True)
class Region:
    """Where one finding lies in one image: its masks, or else its boxes, by row number."""

    masks: dict[int, Path] = field(default_factory=dict)
    boxes: dict[int, tuple[float, ...]] = field(default_factory=dict)

    def draw(self, size: tuple[int, int]) -> NDArray[np.bool_]:
        """Return the region as a mask for an image of this width and height."""
        width, height = size
        region = np.zeros((height, width), dtype=np.bool_)
        for row, path in self.masks.items():
            region |= _read_mask(row, path, size)
        for row, (x, y, w, h) in () if self.masks else self.boxes.items():
            if max(-x / width, -y / height, (x + w) / width - 1, (y + h) / height - 1) > _OVERHANG:
                raise DataError(
                    f"The box in row {row} of data.boxes reaches outside its image of {width} x "
                    f"{height}. Give x, y, w and h in pixels of the stored image."
                )
            top, bottom, left, right = (max(math.floor(v + 0.5), 0) for v in (y, y + h, x, x + w))
            region[top:bottom, left:right] = True
        return region


def _read_mask(row: int, path: Path, size: tuple[int, int]) -> NDArray[np.bool_]:
    try:
        mask = load_image(path)
    except DataError as error:
        problem = error.__cause__  # without the path, which can hold a patient's id
        raise DataError(
            f"The mask in row {row} {problem}. Restore it, or empty that cell."
        ) from None
    if mask.size != size:
        raise DataError(
            f"The mask in row {row} is {mask.width} x {mask.height}, but its image is "
            f"{size[0]} x {size[1]}. Save it at its image's size."
        )
    brightness = np.asarray(mask).max(axis=2)
    is_lossy = path.suffix.lower() in (".jpg", ".jpeg")
    inside: NDArray[np.bool_] = brightness > (brightness.max() / 2 if is_lossy else 0)
    return inside


Regions = dict[str, dict[int, Region]]
"""By finding, and by the image's place in `Dataset.files`."""


def read_regions(dataset: Dataset) -> Regions:
    """Read the masks and boxes of each finding's positive images."""
    if dataset.files is None or dataset.case_files is None:
        return {}
    regions: Regions = {name: defaultdict(Region) for name in dataset.labels}
    images = _ImagesByName(dataset.files)
    masks = dataset.settings.masks
    if normalise_text(masks) != NONE if masks else not dataset.settings.boxes:
        _add_masks(regions, dataset, images)
    if dataset.settings.boxes:
        _add_boxes(regions, dataset.settings.boxes, dataset.settings.path, images)
    cases = np.repeat(np.arange(len(dataset)), list(map(len, dataset.case_files)))
    marked = {image: dataset.files[image] for found in regions.values() for image in found}
    if volumes := {image for image, file in marked.items() if file.parts != (file,)}:
        count = pluralise(len(volumes), "volume")
        logger.warning("Masks and boxes are for flat images, so those of %s go unused.", count)
    return {
        name: {
            image: region
            for image, region in found.items()
            if dataset.labels[name][cases[image]] == 1 and image not in volumes
        }
        for name, found in regions.items()
    }


class _ImagesByName:
    """Finds an image by its name in the label file, or by an ending of its path."""

    def __init__(self, images: Sequence[ImageFile]) -> None:
        self._images = images
        self.exact = {as_written(image.name): index for index, image in enumerate(images)}

    @cached_property
    def _endings(self) -> dict[tuple[str, ...], set[int]]:
        endings = defaultdict(set)
        for index, image in enumerate(self._images):
            parts = self._parts(str(image.path))
            for start in range(len(parts)):
                endings[parts[start:]].add(index)
        return endings

    @staticmethod
    def _parts(name: str) -> tuple[str, ...]:
        path = PurePath(normalise_text(as_written(name)))
        return (path.with_suffix("") if path.suffix in IMAGE_SUFFIXES else path).parts

    def matches(self, name: str) -> set[int]:
        exact = self.exact.get(as_written(name))
        return self._endings.get(self._parts(name), set()) if exact is None else {exact}


def _add_masks(regions: Regions, dataset: Dataset, images: _ImagesByName) -> None:
    settings = dataset.settings
    table = filtered(open_table(settings), settings)
    wanted = {name: (settings.masks or _DEFAULT_MASKS).replace(_FINDING, name) for name in regions}
    columns = {
        name: table.column(c, "data.masks") for name, c in wanted.items() if table.matching(c)
    }
    if settings.masks and not columns:
        raise DataError(
            f"{table.file} has no column {format_list(list(dict.fromkeys(wanted.values())), 3)}, "
            f"which data.masks asks for. Its columns are: "
            f"{format_list(list(map(excerpt, table.columns)), 30)}."
        )
    for finding, column in columns.items():
        logger.info("The masks of %s are in column %s.", finding, column)
        guessed = path_columns(table) or path_columns(table, VOLUME_SUFFIXES)
        names = table.cells[table.column(settings.path or guessed[0], "the images")]
        for row, name, mask in zip(table.rows, names, table.cells[column], strict=True):
            if mask and (image := images.exact.get(as_written(name))) is not None:
                path = Path(as_written(mask, settings.images or table.folder))
                regions[finding][image].masks[int(row)] = path


def _box_table(file: Path, path_column: str | None) -> tuple[Table, list[str]]:
    if not file.is_file():
        raise DataError(f"{file} is not a file. Check --boxes or data.boxes.")
    table = read_table(file)
    image = path_column if path_column and table.matching(path_column) else "path"
    if not table.matching(image) and len(guessed := path_columns(table)) == 1:
        image = guessed[0]
    try:
        return table, [
            table.column(name, "data.boxes") for name in (image, "finding", *_BOX_COLUMNS)
        ]
    except DataError as error:
        raise DataError(f"{file}: {error} It needs path, finding, x, y, w and h.") from None


def _add_boxes(
    regions: Regions, file: Path, path_column: str | None, images: _ImagesByName
) -> None:
    table, columns = _box_table(file, path_column)
    findings = {normalise_text(name): name for name in regions}
    problems, unmatched, others = defaultdict(list), [], set()
    for row, name, finding, *cells in table.cells[columns].itertuples(name=None):
        if not any(cells):
            continue
        if normalise_text(finding) not in findings:
            others.add(quote(finding))
            continue
        box, matches = tuple(map(as_number, cells)), images.matches(name)
        if not all(map(math.isfinite, box)):
            problems["x, y, w and h must be plain numbers, such as 1024 or 88.5"].append(row)
        elif min(box[2:]) < 0:
            problems["w and h are a width and a height, and cannot be negative"].append(row)
        elif 0 < min(box[2:]) < 1 and max(box) <= 1:
            problems["these are shares of the image; give pixels"].append(row)
        elif len(matches) > 1:
            problems["the path fits several images; write it as the label file does"].append(row)
        elif matches:
            regions[findings[normalise_text(finding)]][min(matches)].boxes[row] = box
        else:
            unmatched.append(row)
    if problems:
        listed = (f"{name_rows(rows)}: {problem}." for problem, rows in problems.items())
        raise DataError(bulleted(f"{file} cannot be used:", listed))
    if unmatched:
        count = pluralise(len(unmatched), "row")
        logger.warning("%s has %s for no scored image: %s.", file, count, name_rows(unmatched))
    if others:
        logger.info(
            "Not findings of this run, so their boxes go unused: %s.", format_list(sorted(others))
        )
