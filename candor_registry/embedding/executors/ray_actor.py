"""What runs on a Ray worker."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from candor_registry._utils.environment import switch_off_telemetry
from candor_registry.embedding.cache.store import cache_key
from candor_registry.embedding.executors.scheduler import BatchResult, WorkItem
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError, as_candor_error


@dataclass(frozen=True)
class SerializedEncoder:
    """An encoder with its files, so that a worker needs neither the Hub nor a token."""

    source: EncoderSource
    files: dict[str, NDArray[np.uint8]]
    key: str

    @classmethod
    def of(cls, source: EncoderSource) -> Self:
        # As arrays, of which Ray keeps one copy on each node.
        files = {name: np.fromfile(source.folder / name, np.uint8) for name in source.files}
        return cls(source, files, cache_key(source))

    def load(self, device: str) -> Any:
        from candor_registry.encoders.encoder import load_encoder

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
            return load_encoder(source, device)


class EmbeddingActor:
    def __init__(
        self, serialized_encoders: Sequence[SerializedEncoder], has_gpu: bool, cores: int
    ) -> None:
        switch_off_telemetry()
        import torch

        from candor_registry.embedding.executors.device_worker import load_file, open_device_workers

        torch.set_num_threads(max(1, cores))
        encoders, self._outcomes = {}, list[int | CandorError]()
        for number, serialized_encoder in enumerate(serialized_encoders):
            try:
                encoders[number] = serialized_encoder.load("cuda" if has_gpu else "cpu")
                self._outcomes.append(encoders[number].parameters)
            except (Exception, SystemExit) as error:
                self._outcomes.append(as_candor_error(error))
        self._open = ExitStack()
        self._lanes = self._open.enter_context(
            open_device_workers([encoders] if encoders else [], load_file)
        )

    def describe(self) -> tuple[list[int | CandorError], int]:
        """Each encoder's parameter count or failure, and the batch size."""
        return self._outcomes, min((lane.batch_size for lane in self._lanes), default=1)

    def embed(self, orders: Sequence[WorkItem]) -> BatchResult:
        (lane,) = self._lanes
        starts = range(0, len(orders), lane.batch_size)
        running = [lane.submit(orders[start : start + lane.batch_size]) for start in starts]
        parts: dict[int, list[Any]] = {}
        for batch in running:
            for job, answer in batch.result().items():
                parts.setdefault(job, []).append(answer)
        return {job: _joined(answers) for job, answers in parts.items()}


def _joined(answers: Sequence[Any]) -> Any:
    failures = [answer for answer in answers if isinstance(answer, BaseException)]
    return as_candor_error(failures[0]) if failures else np.concatenate(answers)
