"""Read a folder with a .h5 or .pt file for each id, as TRIDENT, CLAM, STAMP and eva write them."""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from candor_registry.data.tables.table import read_table
from candor_registry.embedding.features.base import Array, BadBagError, Bag, FeatureFile
from candor_registry.errors import DataError, InputError

MANIFEST = "manifest.csv"
BAG_SUFFIXES = (".h5", ".hdf5", ".pt")
SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".bif", ".czi", ".isyntax")
TILE_FIRST = (
    "Whole slides are not read. Cut them into tiles and extract their features first, with a tool "
    "such as TRIDENT, CLAM or STAMP, and give its folder of .h5 files."
)
_DATASETS = ("features", "feats")


def open_folder(folder: Path, key: str) -> FeatureFile:
    """List the bags in a folder and its subfolders, or in its manifest."""
    if (folder / MANIFEST).is_file() and (listed := _open_manifest(folder / MANIFEST, key)):
        return listed
    files = sorted(file for file in _files_under(folder) if file.suffix.lower() in BAG_SUFFIXES)
    if not files:
        advice = TILE_FIRST if holds_slides(folder) else "Give the folder with a file for each id."
        raise InputError(f"{folder} holds no .h5 or .pt file. {advice}")
    ids = [file.relative_to(folder).with_suffix("").as_posix() for file in files]
    return FeatureFile(ids, partial(_bags, [[file] for file in files]), ids_are_paths=True)


def holds_slides(folder: Path) -> bool:
    return any(file.suffix.lower() in SLIDE_SUFFIXES for file in folder.glob("*"))


def _files_under(folder: Path) -> Iterator[Path]:
    """Yield the files that are not hidden, as macOS's ._ files are. Linked folders count once."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(n for n in folders if not n.startswith("."))
        if real not in seen:
            yield from (Path(parent, name) for name in names if not name.startswith("."))
        seen.add(real)


def _open_manifest(file: Path, key: str) -> FeatureFile | None:
    """Read eva's list of files, or return None if it is some other manifest."""
    try:
        table = read_table(file)
        if not table.matching("embeddings"):
            return None
        named = table.column(key if table.matching(key) else "origin", "the ids")
        paths = table.cells[table.column("embeddings", "the files")]
    except DataError as error:  # which would end the run for all candidates
        raise InputError(f"{file} cannot be used. {error}") from error
    # eva lists a slide's tiles under one id, but an image has one file.
    bags: dict[tuple[str, str], dict[Path, None]] = {}
    for name, path in zip(table.cells[named], paths, strict=True):
        bags.setdefault((name, path if named == "origin" else ""), {})[file.parent / path] = None
    return FeatureFile([name for name, _ in bags], partial(_bags, list(map(list, bags.values()))))


def _bags(files: Sequence[Sequence[Path]], positions: Sequence[int]) -> Iterator[Bag]:
    """Yield each bag, which can be read until the next is asked for."""
    for position in positions:
        with ExitStack() as opened:
            with _without_paths():
                bag = _joined([part for file in files[position] for part in _read(file, opened)])
            yield bag


@contextmanager
def _without_paths() -> Iterator[None]:
    """Reword what the libraries raise: their own words would hold the path, and so the id."""
    try:
        yield
    except (BadBagError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise BadBagError("are in a file that is not there") from error
    except pickle.UnpicklingError as error:
        raise BadBagError(
            "are in a .pt file that is damaged, or holds more than tensors"
        ) from error
    except Exception as error:
        raise BadBagError("are in a file that is damaged, locked or unreadable") from error


def _joined(parts: list[Bag]) -> Bag:
    if len(parts) == 1:
        return parts[0]
    arrays = [np.atleast_2d(part[:]) for part in parts if 0 not in part.shape]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise BadBagError("are vectors of different lengths")
    return np.concatenate(arrays) if arrays else np.empty(0)


def _read(file: Path, opened: ExitStack) -> Sequence[Bag]:
    return _read_tensors(file) if file.suffix.lower() == ".pt" else [_open_hdf5(file, opened)]


class _StoredMatrix:
    """A matrix in an open .h5 file. Reading it in blocks is faster than reading it whole."""

    def __init__(self, dataset: Any, opened: ExitStack) -> None:
        import h5py

        self._dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        self._offset, self._file = dataset.id.get_offset(), None
        # A plain array in one piece is read directly, which spares h5py's work for each block.
        is_plain = self.dtype.kind == "f" and dataset.id.get_type() == h5py.h5t.py_create(
            self.dtype
        )
        if is_plain and self._offset is not None and dataset.id.get_storage_size():
            name = os.fsdecode(h5py.h5f.get_name(dataset.id))  # another file, after a link
            self._file = opened.enter_context(Path(name).open("rb"))  # noqa: SIM115

    def __getitem__(self, rows: slice) -> Array:
        with _without_paths():
            if self._file is None:
                return np.asarray(self._dataset[rows])
            start, stop, _ = rows.indices(self.shape[0])
            block = np.empty((stop - start, self.shape[1]), self.dtype)
            self._file.seek(self._offset + start * self.shape[1] * self.dtype.itemsize)
            if self._file.readinto(block.view(np.uint8).data) != block.nbytes:
                raise EOFError
            return block


def _open_hdf5(file: Path, opened: ExitStack) -> Bag:
    import h5py

    content = opened.enter_context(h5py.File(file, "r"))
    for name in _DATASETS:
        if (dataset := content.get(name)) is not None:
            # A compressed chunk would be unpacked again for each block.
            in_blocks = dataset.ndim == 2 and not dataset.compression
            return _StoredMatrix(dataset, opened) if in_blocks else np.asarray(dataset[()])
    raise BadBagError("are in a .h5 file with no `features` or `feats`, such as one of coordinates")


def _read_tensors(file: Path) -> list[Array]:
    import torch

    content = torch.load(file, map_location="cpu", weights_only=True)
    tensors = content if isinstance(content, list | tuple) else [content]
    if not all(isinstance(each, torch.Tensor) for each in tensors):
        raise BadBagError("are in a .pt file that holds no tensor and no list of tensors")
    # numpy has no bfloat16.
    return [(t.float() if t.dtype == torch.bfloat16 else t).detach().numpy() for t in tensors]
