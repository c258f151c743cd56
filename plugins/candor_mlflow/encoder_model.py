"""The pyfunc loader of logged encoders. Stored models name this module."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils.environment import switch_off_telemetry
from candor_registry.data.images.image_files import load_as_scored
from candor_registry.data.images.stored_decoding import read_decoding
from candor_registry.errors import InputError


class EncoderModel:
    """A logged encoder. It takes a table with a ``path`` column, and returns a vector a row."""

    def __init__(self, package: Path) -> None:
        switch_off_telemetry()
        from candor_registry.encoders.encoder import load_encoder
        from candor_registry.encoders.package import read_package

        self._encoder = load_encoder(read_package(package))
        self._load = partial(load_as_scored, decoding=read_decoding(package))

    def predict(
        self, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> NDArray[np.float32]:
        from candor_registry.embedding.executors.device_worker import open_device_workers
        from candor_registry.embedding.executors.scheduler import WorkItem

        items = [WorkItem(Path(path), jobs=(0,)) for path in model_input["path"]]
        if not items:
            raise InputError("The table has no rows. Give one image path a row.")
        batches = []
        with open_device_workers([{0: self._encoder}], self._load) as (worker,):
            for result in worker.map(items):
                if isinstance(vectors := result[0], BaseException):
                    raise vectors
                batches.append(vectors)
        return np.concatenate(batches)


def _load_pyfunc(data_path: str) -> EncoderModel:
    return EncoderModel(Path(data_path))
