"""The Ray actor that embeds, and the form in which encoders are sent to it."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from candor_registry._utils.environment import switch_off_telemetry
from candor_registry.embedding.cache.store import cache_key
from candor_registry.embedding.executors.bottleneck import Timing
from candor_registry.embedding.executors.scheduler import BatchResult, WorkItem
from candor_registry.encoders.settings import Pooling
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError, as_candor_error


@dataclass(frozen=True)
class SerializedEncoder:
    """An encoder with its files, so that a worker needs neither the Hub nor a token."""

    source: EncoderSource
    files: dict[str, NDArray[np.uint8]]
    key: str
    poolings: Mapping[int, Pooling]
    """By job number, those that share its forward pass."""

    @classmethod
    def read(cls, source: EncoderSource, poolings: Mapping[int, Pooling]) -> Self:
        # As arrays, of which Ray keeps one copy on each node.
        files = {name: np.fromfile(source.folder / name, np.uint8) for name in source.files}
        return cls(source, files, cache_key(source), poolings)

    def load(self, device: str) -> list[Any]:
        """Load its poolings from a scratch folder, if this node would give the same vectors."""
        from candor_registry.encoders.shared_pass import load_poolings

        if cache_key(self.source) != self.key:
            raise CandorError(
                f"A Ray worker has another release of {self.source.distribution} or of "
                "candor-registry, which may give other vectors. Install the same on every node."
            )
        with tempfile.TemporaryDirectory(prefix="candor-", ignore_cleanup_errors=True) as folder:
            for name, content in self.files.items():
                content.tofile(Path(folder, name))
            source = replace(self.source, folder=Path(folder))
            source.check_unchanged()
            return load_poolings(source, [*self.poolings.values()], device)


class EmbeddingActor:
    """A `DeviceWorker` in a Ray process, with one GPU or with some cores."""

    def __init__(
        self, serialized: Sequence[SerializedEncoder], has_gpu: bool, cores: int, is_long: bool
    ) -> None:
        switch_off_telemetry()
        import torch

        from candor_registry.embedding.executors.decoding import process_count
        from candor_registry.embedding.executors.device_worker import open_device_workers

        device = "cuda" if has_gpu else "cpu"
        torch.set_num_threads(1 if has_gpu else cores)
        loaded: dict[int, Any] = {}
        for each in serialized:
            try:
                loaded |= zip(each.poolings, each.load(device), strict=True)
            except (Exception, SystemExit) as error:
                loaded |= dict.fromkeys(each.poolings, as_candor_error(error))
        encoders = {job: each for job, each in loaded.items() if not isinstance(each, CandorError)}
        self._outcomes = [
            encoders[job].encoder.parameters if job in encoders else loaded[job]
            for job in sorted(loaded)
        ]
        self._open = ExitStack()  # never closed: the driver ends the actor's process
        processes = process_count(torch.device(device), cores, is_long=is_long and bool(encoders))
        self._workers = self._open.enter_context(
            open_device_workers([encoders] if encoders else [], processes=processes)
        )

    def describe(self) -> tuple[list[int | CandorError], int]:
        """Return each job's parameter count or loading error, and the batch size."""
        return self._outcomes, min((worker.batch_size for worker in self._workers), default=1)

    def timing(self) -> Timing | None:
        return self._workers[0].timing() if self._workers else None

    def embed(self, items: Sequence[WorkItem]) -> BatchResult:
        (worker,) = self._workers
        parts: dict[int, list[Any]] = {}
        for batch in worker.map(items, ahead=len(items)):
            for job, result in batch.items():
                parts.setdefault(job, []).append(result)
        return {job: _concatenate(results) for job, results in parts.items()}


def _concatenate(results: Sequence[Any]) -> Any:
    failures = [result for result in results if isinstance(result, BaseException)]
    return as_candor_error(failures[0]) if failures else np.concatenate(results)
