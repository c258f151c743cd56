"""Read a folder per class as a table. Folders such as `train` and `test` may lie above them."""

import logging
from collections import Counter
from pathlib import Path

import pandas as pd

from candor_registry.data import limits
from candor_registry.data.images.decoding import IMAGE_SUFFIXES, is_dicom
from candor_registry.data.sources.local import walk
from candor_registry.errors import DataError, format_list

logger = logging.getLogger(__name__)

IMAGE_COLUMN = "path"
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_CLUTTER = {".db", ".ini", ".txt", ".md", ".csv", ".json", ".yaml", ".xml"}


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    try:
        if not path.is_file() or path.name == "DICOMDIR":
            return False
        with path.open("rb") as file:
            return is_dicom(file.read(132))
    except OSError:
        return True  # so that it is listed with the images that cannot be read


def folder_cells(folder: Path) -> pd.DataFrame:
    """Return a row per image, with its path, its class, and its split if there are splits."""
    images: list[tuple[str, ...]] = []
    others: Counter[str] = Counter()
    for path in walk(folder):
        parts = path.relative_to(folder).parts
        if _is_image(path):
            images.append(parts)
            limits.check_shape(folder, len(images), 1)
        elif len(parts) > 1 and path.suffix.lower() not in _CLUTTER:
            others[path.suffix.lower() or "no suffix"] += 1
    if others:
        kinds = [f"{count:,} with {suffix}" for suffix, count in others.most_common()]
        logger.warning(
            "Files in %s that are not images are left out: %s.", folder, format_list(kinds)
        )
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
    rows = [("/".join(parts), *parts[: len(names)]) for parts in images]
    return pd.DataFrame(rows, range(1, len(rows) + 1), [IMAGE_COLUMN, *names], dtype=object)
