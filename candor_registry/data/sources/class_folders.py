"""Read a folder per class as a table. Folders such as `train` and `test` may lie above them."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from candor_registry.data import limits
from candor_registry.data.images.decoding import IMAGE_SUFFIXES, is_dicom
from candor_registry.data.images.signatures import SLIDE_SUFFIXES, VOLUME_SUFFIXES, WHOLE_SLIDE
from candor_registry.data.sources.local import walk
from candor_registry.data.sources.masks import find_masks, is_mask_folder
from candor_registry.data.tables.unread import CLUTTER, MASKS, NOT_IMAGES, Unread
from candor_registry.errors import DataError, format_list, quote

IMAGE_COLUMN = "path"
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_CLUTTER = {".db", ".ini", ".txt", ".md", ".csv", ".json", ".yaml", ".xml"}


def is_image(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    try:
        if not path.is_file() or path.name == "DICOMDIR":
            return False
        with path.open("rb") as file:
            return is_dicom(file.read(132))
    except OSError:
        return True  # so that it is listed with the images that cannot be read


def _is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES)


def folder_cells(folder: Path) -> tuple[pd.DataFrame, Unread]:
    """Return a row per image, with its path, class and any split, and the files left out."""
    images: list[tuple[str, ...]] = []
    others = defaultdict(list)
    paths = list(walk(folder))
    # Volumes and clips are the cases only where there is no flat image.
    cases = set(filter(is_image, paths)) or set(filter(_is_volume, paths))
    if not cases and (slides := [p for p in paths if p.suffix.lower() in SLIDE_SUFFIXES]):
        raise DataError(f"{slides[0]} {WHOLE_SLIDE}.")
    for path in paths:
        parts = path.relative_to(folder).parts
        if path in cases:
            images.append(parts)
            limits.check_shape(folder, len(images), 1)
        else:
            could_be_a_case = len(parts) > 1 and path.suffix.lower() not in _CLUTTER
            others[NOT_IMAGES if could_be_a_case else CLUTTER].append("/".join(parts))
    images.sort()
    has_splits = all(parts[0].casefold() in _SPLITS for parts in images)
    names = ["split", "class"] if has_splits else ["class"]
    if loose := ["/".join(parts) for parts in images if len(parts) <= len(names)]:
        raise DataError(
            f"{folder} holds images outside any class's folder: {format_list(loose)}. "
            "Move them, or name a label file."
        )
    if len({parts[len(names) - 1] for parts in images}) < 2:
        raise DataError(
            f"{folder} needs a folder of images for each of two or more classes. "
            "Or name a label file."
        )
    masks = _masks(folder, images, depth=len(names))
    rows = [("/".join(parts), *parts[: len(names)]) for parts in images]
    rows = [row for row in rows if row[0] not in masks]
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), [IMAGE_COLUMN, *names], dtype=object)
    left_out = {MASKS: list(masks), **others}
    return cells, Unread(files={why: sorted(files) for why, files in left_out.items() if files})


def _masks(folder: Path, images: list[tuple[str, ...]], depth: int) -> set[str]:
    """Return the paths of the masks among the images, whose classes lie ``depth`` folders down."""
    by_class = defaultdict(list)
    for parts in images:
        by_class[parts[:depth]].append("/".join(parts[depth:]))
    for top, names in by_class.items():
        if is_mask_folder(top[-1]) and not re.match(r"(?i)(with|without|no|non)[-_ ]", top[-1]):
            scans = {Path(parts[-1]).stem for parts in images if parts[:depth] != top}
            stems = (Path(name).stem for name in names)
            paired = sum(stem in scans or stem.rpartition("_")[0] in scans for stem in stems)
            if paired > len(names) / 2:
                raise DataError(
                    f"The folder {quote(top[-1])} in {folder} holds masks of the other images, "
                    "and is not a class. Move it out, or name a label file."
                )
    return {
        "/".join((*top, name))
        for top, names in by_class.items()
        for name in find_masks(folder.joinpath(*top), names)
    }
