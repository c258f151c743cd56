"""The pyfunc loader of logged encoders. Stored models name this module."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from candor_registry._utils.environment import switch_off_telemetry
from candor_registry.data.images.as_scored import load_as_scored, slices_as_scored
from candor_registry.data.images.stored_decoding import read_decoding
from candor_registry.data.sources.local import as_written
from candor_registry.data.tables.cells import as_text
from candor_registry.data.tables.table import normalise_text
from candor_registry.embedding.aggregation import aggregate_bag
from candor_registry.errors import InputError

Vectors = NDArray[np.float32]


class EncoderModel:
    """A logged encoder. It takes a table with a ``path`` column, and returns a vector a row.

    With a ``case`` column, it returns a vector a case, in the order of the cases' first rows.
    """

    def __init__(self, package: Path) -> None:
        switch_off_telemetry()
        from candor_registry.encoders.encoder import load_encoder
        from candor_registry.encoders.package import read_package

        source = read_package(package)
        self._encoder, self._aggregate = load_encoder(source), source.settings.aggregate
        self._decoding = read_decoding(package)

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Vectors:
        from candor_registry.embedding.executors.device_worker import open_device_workers

        paths = [Path(path) for path in model_input["path"]]
        if not paths:
            raise InputError("The table has no rows. Give one image path a row.")
        has_cases = "case" in model_input and not self._decoding.first_release
        cases = _rows_by_case(paths, model_input["case"].tolist()) if has_cases else None
        with open_device_workers([{0: self._encoder}], self._load) as (worker,):
            if self._decoding.slices:  # a volume at a time, so that memory is bounded
                bags = [_embed(worker, slices_as_scored(p, self._decoding) or [p]) for p in paths]
            else:
                bags = list(_embed(worker, paths)[:, None])
        if cases:
            bags = [np.concatenate([bags[row] for row in rows]) for rows in cases]
        return np.stack([aggregate_bag(bag, self._aggregate) for bag in bags])

    def _load(self, image: Path | Image.Image) -> Image.Image:
        return load_as_scored(image, self._decoding) if isinstance(image, Path) else image


def _embed(worker: Any, images: Sequence[Path | Image.Image]) -> Vectors:
    from candor_registry.embedding.executors.scheduler import WorkItem

    batches = []
    for result in worker.map([WorkItem(image, jobs=(0,)) for image in images]):
        if isinstance(vectors := result[0], BaseException):
            raise vectors
        batches.append(vectors)
    return np.concatenate(batches)


def _rows_by_case(paths: Sequence[Path], ids: Sequence[Any]) -> list[list[int]]:
    """Group the rows as `data.case` does. A file that a case lists twice counts once."""
    cases: dict[str, dict[str, int]] = {}
    for row, (path, given) in enumerate(zip(paths, ids, strict=True)):
        if pd.isna(given) or not (case := normalise_text(as_text(given))):
            raise InputError(f"Row {row + 1} of the table names no `case`. Fill it in.")
        cases.setdefault(case, {}).setdefault(as_written(str(path)), row)
    return [list(rows.values()) for rows in cases.values()]


def _load_pyfunc(data_path: str) -> EncoderModel:
    return EncoderModel(Path(data_path))
