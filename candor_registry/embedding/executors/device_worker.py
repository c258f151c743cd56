"""Feed the encoders on one device, so that decoding, copying and computing all overlap."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from operator import methodcaller
from typing import Any

from candor_registry.embedding.executors.bottleneck import Timing
from candor_registry.embedding.executors.decoding import (
    Decoded,
    Decoders,
    Load,
    open_decoders,
    or_error,
)
from candor_registry.embedding.executors.scheduler import IN_FLIGHT, BatchResult, WorkItem
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.shared_pass import PooledEncoder

Encoders = Mapping[int, Encoder | PooledEncoder]
_LOAD_FILE: Load = methodcaller("load")


def _as_pooled(encoder: Encoder | PooledEncoder) -> PooledEncoder:
    return encoder if isinstance(encoder, PooledEncoder) else PooledEncoder(encoder, slice(None))


class DeviceWorker:
    """Embeds batches with the encoders on one device, which it holds by job number.

    Jobs that are poolings of one encoder share its preprocessing and its forward pass, which go
    by the number of the first of them.
    """

    def __init__(self, encoders: Encoders, decoders: Decoders) -> None:
        self._jobs = {job: _as_pooled(each) for job, each in encoders.items()}
        firsts = {each.encoder: job for job, each in reversed(self._jobs.items())}
        self._pass_of = {job: firsts[each.encoder] for job, each in self._jobs.items()}
        self._decoders = decoders
        # One thread each, so that a model's own code never runs twice at once.
        self._stager, self._runner = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.batch_size = min(encoder.batch_size for encoder in firsts)
        self._timing = Timing(next(iter(firsts)).device.type)

    def submit(self, items: Sequence[WorkItem]) -> Future[BatchResult]:
        decoded = self._decoders.submit([(item.image, self._passes(item)) for item in items])
        return self._runner.submit(self._run, items, self._stager.submit(self._stage, decoded))

    def timing(self) -> Timing:
        return self._timing

    def map(self, items: Sequence[WorkItem], ahead: int = IN_FLIGHT) -> Iterator[BatchResult]:
        """Yield each batch's result in order, with up to ``ahead`` batches under way."""
        running: deque[Future[BatchResult]] = deque()
        for start in range(0, len(items), self.batch_size):
            running.append(self.submit(items[start : start + self.batch_size]))
            if len(running) == ahead:
                yield running.popleft().result()
        yield from (batch.result() for batch in running)

    def _passes(self, item: WorkItem) -> list[int]:
        return list(dict.fromkeys(self._pass_of[job] for job in item.jobs))

    def _stage(self, decoded: Sequence[Future[list[Decoded]]]) -> dict[int, Any]:
        batches: dict[int, list[Any]] = {}
        for image in (image for part in decoded for image in part.result()):
            for number, pixels in image.items():
                batches.setdefault(number, []).append(pixels)
        return {n: or_error(self._jobs[n].encoder.stage, batch) for n, batch in batches.items()}

    def _run(self, items: Sequence[WorkItem], staged: Future[dict[int, Any]]) -> BatchResult:
        asked = time.monotonic()
        batches, started = staged.result(), time.monotonic()
        outputs = {n: or_error(self._jobs[n].encoder.run, batch) for n, batch in batches.items()}
        self._timing.waiting += started - asked
        self._timing.computing += time.monotonic() - started
        results: BatchResult = {}
        for job in dict.fromkeys(job for item in items for job in item.jobs):
            number, columns = self._pass_of[job], self._jobs[job].columns
            output = outputs[number]
            if not isinstance(output, BaseException) and columns != slice(None):
                # The pass also took the images that only another pooling lacks.
                passed = (item for item in items if number in self._passes(item))
                output = output[[job in item.jobs for item in passed], columns]
            results[job] = output
        return results

    def close(self) -> None:
        for threads in (self._runner, self._stager):
            threads.shutdown(cancel_futures=True)


@contextmanager
def open_device_workers(
    devices: Sequence[Encoders], load: Load = _LOAD_FILE, processes: int = 0
) -> Iterator[list[DeviceWorker]]:
    """Yield a worker for each device. They share the decoding threads or ``processes``."""
    first = devices[0] if devices else {}
    preprocessors = {job: _as_pooled(each).encoder.preprocessor for job, each in first.items()}
    with ExitStack() as stack:
        decoders = stack.enter_context(open_decoders(preprocessors, load, processes))
        yield [stack.enter_context(closing(DeviceWorker(each, decoders))) for each in devices]
