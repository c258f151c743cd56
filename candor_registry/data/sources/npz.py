"""Read a .npz in MedMNIST's layout: `train_images`, `train_labels`, and so on for each split."""

import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data import limits
from candor_registry.data.images.pixels import UndecodableError
from candor_registry.data.tables.cells import as_text
from candor_registry.errors import DataError, first_line, format_list

IMAGE_COLUMN = "image"
_SPLIT_ORDER = {"train_": 0, "val_": 1, "test_": 2}


def is_npz(file: Path) -> bool:
    return file.suffix.lower() == ".npz"


@contextmanager
def _opened(file: Path) -> Iterator[zipfile.ZipFile]:
    if not file.is_file():
        raise DataError(f"There is no file {file}. Check --labels or data.labels.")
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except (DataError, MemoryError):
        raise
    except Exception as error:  # a damaged archive or header fails in many ways
        raise DataError(
            f"{file} cannot be read as a .npz of numbers ({first_line(error)}). "
            "Write it with numpy.savez."
        ) from error


def _shape(file: Path, archive: zipfile.ZipFile, key: str) -> tuple[int, ...]:
    """Read an array's shape from its header, so that one too large is never allocated."""
    with archive.open(f"{key}.npy") as member:
        if np.lib.format.read_magic(member) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(member)
    limits.check_bytes(f"{key} in {file}", math.prod(shape) * dtype.itemsize, limits.ARRAY_BYTES)
    return shape


def _read_array(file: Path, key: str) -> NDArray[Any]:
    with _opened(file) as archive:
        _shape(file, archive, key)
        with archive.open(f"{key}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)


def _splits(file: Path) -> list[str]:
    """Check the pairs of arrays, and return their prefixes, such as `train_`."""
    with _opened(file) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        prefixes = [key[:-6] for key in keys if re.fullmatch(r"(\w+_)?images", key)]
        if not prefixes or any(f"{prefix}labels" not in keys for prefix in prefixes):
            raise DataError(
                f"{file} holds {format_list(keys) or 'nothing'}, but needs pairs of arrays such as "
                "`test_images` and `test_labels`, or `images` and `labels`."
            )
        rows = 0
        for prefix in prefixes:
            images, labels = (_shape(file, archive, prefix + key) for key in ("images", "labels"))
            if len(images) < 3 or len(labels) not in (1, 2) or images[0] != labels[0]:
                raise DataError(
                    f"{file}: {prefix}images has shape {images} and {prefix}labels {labels}. "
                    "They need one image and one row of labels each."
                )
            rows += labels[0]
            limits.check_shape(file, rows, math.prod(labels[1:]))
    return sorted(prefixes, key=lambda prefix: (_SPLIT_ORDER.get(prefix, 3), prefix))


def array_cells(file: Path) -> pd.DataFrame:
    """Return a row per image, with its name, its split and its labels."""
    parts = []
    for prefix in _splits(file):
        labels = _read_array(file, f"{prefix}labels")
        columns = labels.T if labels.ndim == 2 else labels[None]
        part = {
            IMAGE_COLUMN: [f"{prefix}images[{place}]" for place in range(len(labels))],
            "split": [prefix.rstrip("_")] * len(labels),
        }
        for place, column in enumerate(columns):
            name = "label" if len(columns) == 1 else f"label {place}"
            part[name] = [as_text(value) for value in column.tolist()]
        parts.append(pd.DataFrame(part, dtype=object))
    if len({len(part.columns) for part in parts}) > 1:
        raise DataError(f"{file}: its splits differ in the number of label columns.")
    cells = pd.concat(parts)
    if cells.empty:
        raise DataError(f"{file} holds no images.")
    return cells.set_axis(range(1, len(cells) + 1))


class NpzArrays:
    """The `Storage` of the images in a .npz, under the names that `array_cells` gives them."""

    def __init__(self, file: Path, images: dict[Path, NDArray[Any]] | None = None) -> None:
        self._file, self._images = file, images or {}

    def find(self, names: Sequence[str]) -> dict[str, list[Path]]:
        array = cache(partial(_read_array, self._file))  # a compressed one can only be read whole
        for name in names:
            if match := re.fullmatch(r"(\w*images)\[(\d+)\]", name):
                self._images[self._file / name] = array(match[1])[int(match[2])]
        paths = {name: self._file / name for name in names}
        return {name: [path] if path in self._images else [] for name, path in paths.items()}

    def stamp(self, path: Path) -> None:
        return None

    def open(self, path: Path) -> nullcontext[NDArray[Any]]:
        if path not in self._images:
            raise UndecodableError("is missing")
        return nullcontext(self._images[path])

    def files_in(self, path: Path) -> list[Path]:
        return []

    def narrowed_to(self, path: Path) -> "NpzArrays":
        return NpzArrays(self._file, {path: self._images[path]})
