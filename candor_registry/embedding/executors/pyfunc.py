"""Embed with an MLflow pyfunc model, which takes a table of paths and reads the files itself."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry._utils.addresses import is_address
from candor_registry._utils.digests import file_digest
from candor_registry.data.images.content import content_digest, read_content
from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.executors.scheduler import BatchResult, WorkItem
from candor_registry.encoders.sanity_check import translate_errors
from candor_registry.encoders.source import EncoderSource

_CONTRACT = "it must take a table with a `path` column, and return one vector of numbers a row"


class PyfuncEncoder:
    """A worker that runs a pyfunc model in the caller's thread."""

    batch_size = 16

    def __init__(self, source: EncoderSource) -> None:
        assert source.restore is not None
        self._name = source.name
        with translate_errors(f"{source.name} cannot be loaded", source.backend.hint):
            self._model = source.restore()

    def embed(self, images: Sequence[ImageFile]) -> NDArray[np.float32]:
        with tempfile.TemporaryDirectory(prefix="candor-") as scratch:
            files = [_as_file(image, Path(scratch)) for image in images]
            table = pd.DataFrame({"path": [str(file) for file in files]})
            with translate_errors(f"{self._name} cannot embed the images", _CONTRACT):
                vectors = _as_matrix(self._model.predict(table))
        for image, file in zip(images, files, strict=True):
            # The model read it after we did. Another picture's vector must not enter the cache.
            if file == image.path.absolute() and not _is_unchanged(image):
                image.load()  # raises, and says what became of it
        return vectors

    def submit(self, items: Sequence[WorkItem]) -> Future[BatchResult]:
        future: Future[BatchResult] = Future()
        try:
            future.set_result({0: self.embed([item.image for item in items])})
        except Exception as error:  # raised only once the batches before it are kept
            future.set_exception(error)
        return future

    def timing(self) -> None:
        """Return None: the model decodes the files itself."""


def _is_unchanged(image: ImageFile) -> bool:
    try:
        return file_digest(image.path) == image.digest
    except OSError:
        return False


def _as_file(image: ImageFile, scratch: Path) -> Path:
    """Return the original file, as the model gets it in use, or a PNG for part of an archive."""
    if image.path.suffix.lower() != ".npz" and _is_unchanged(image):
        return image.path.absolute()
    if is_address(image.path) and image.digest == image.content_digest:
        content = read_content(image.storage, image.path)
        if isinstance(content, bytes) and content_digest(content) == image.digest:
            copy = scratch / f"{image.digest}{''.join(image.path.suffixes[-2:])}"
            copy.write_bytes(content)
            return copy
    picture = scratch / f"{image.digest}.png"
    image.load().convert("RGB").save(picture)
    return picture


def _as_matrix(output: Any) -> NDArray[np.float32]:
    if isinstance(output, dict) and len(output) == 1:
        (output,) = output.values()
    if hasattr(output, "detach"):
        output = output.detach().float().cpu()
    values = np.asarray(output)
    if values.dtype == object and values.shape[1:] in ((), (1,)):  # a column of vectors
        values = np.stack(values.reshape(-1).tolist())
    return values.astype(np.float32)
