"""Feed the encoders on one device, so that decoding, copying and computing all overlap."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from operator import methodcaller
from typing import Any, TypeVar

import torch
from PIL import Image
from threadpoolctl import ThreadpoolController

from candor_registry._utils.machine import usable_cores
from candor_registry.embedding.executors.scheduler import IN_FLIGHT, BatchResult, WorkItem
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.shared_pass import PooledEncoder

R = TypeVar("R")
Encoders = Mapping[int, Encoder | PooledEncoder]
Load = Callable[[Any], Image.Image]
_LOAD_FILE: Load = methodcaller("load")


def _or_error(work: Callable[..., R], argument: Any) -> R | BaseException:
    """Return the result, or an error from this step or the last: it must not stop other jobs."""
    for each in argument if isinstance(argument, list) else [argument]:
        if isinstance(each, BaseException):
            return each
    try:
        return work(argument)
    except (Exception, SystemExit) as error:
        return error


def _single_threaded(runtimes: ThreadpoolController) -> None:
    """Limit this thread to one OpenMP thread, or each decoding thread would start a team."""
    torch.get_num_threads()  # its first call in a thread sets the count
    runtimes.limit(limits=1)


class DeviceWorker:
    """Embeds batches with the encoders on one device, which it holds by job number.

    Jobs that are poolings of one encoder share its preprocessing and its forward pass.
    """

    def __init__(self, encoders: Encoders, load: Load, decoders: ThreadPoolExecutor) -> None:
        self._jobs = {
            job: each if isinstance(each, PooledEncoder) else PooledEncoder(each, slice(None))
            for job, each in encoders.items()
        }
        self._load = load
        self._decoders = decoders
        # One thread each, so that a model's own code never runs twice at once.
        self._stager, self._runner = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.batch_size = min(each.encoder.batch_size for each in self._jobs.values())

    def submit(self, items: Sequence[WorkItem]) -> Future[BatchResult]:
        decoded = [self._decoders.submit(self._decode, item) for item in items]
        return self._runner.submit(self._run, items, self._stager.submit(self._stage, decoded))

    def map(self, items: Sequence[WorkItem], ahead: int = IN_FLIGHT) -> Iterator[BatchResult]:
        """Yield each batch's result in order, with up to ``ahead`` batches under way."""
        running: deque[Future[BatchResult]] = deque()
        for start in range(0, len(items), self.batch_size):
            running.append(self.submit(items[start : start + self.batch_size]))
            if len(running) == ahead:
                yield running.popleft().result()
        yield from (batch.result() for batch in running)

    def _encoders_of(self, item: WorkItem) -> list[Encoder]:
        return list(dict.fromkeys(self._jobs[job].encoder for job in item.jobs))

    def _decode(self, item: WorkItem) -> dict[Encoder, Any]:
        """Decode an image once, and return its pixels or an error for each of its encoders."""
        image, encoders = self._load(item.image), self._encoders_of(item)
        shared = len(encoders) > 1  # then it is copied, since a transform may draw on it
        return {e: _or_error(e.preprocessor, image.copy() if shared else image) for e in encoders}

    def _stage(self, decoded: Sequence[Future[dict[Encoder, Any]]]) -> dict[Encoder, Any]:
        batches: dict[Encoder, list[Any]] = {}
        for image in decoded:
            for encoder, pixels in image.result().items():
                batches.setdefault(encoder, []).append(pixels)
        return {encoder: _or_error(encoder.stage, batch) for encoder, batch in batches.items()}

    def _run(self, items: Sequence[WorkItem], staged: Future[dict[Encoder, Any]]) -> BatchResult:
        outputs = {encoder: _or_error(encoder.run, b) for encoder, b in staged.result().items()}
        results: BatchResult = {}
        for job in dict.fromkeys(job for item in items for job in item.jobs):
            encoder, columns = self._jobs[job]
            output = outputs[encoder]
            if not isinstance(output, BaseException) and columns != slice(None):
                # The pass also took the images that only another pooling lacks.
                passed = (item for item in items if encoder in self._encoders_of(item))
                output = output[[job in item.jobs for item in passed], columns]
            results[job] = output
        return results

    def close(self) -> None:
        for threads in (self._runner, self._stager):
            threads.shutdown(cancel_futures=True)


@contextmanager
def open_device_workers(
    devices: Sequence[Encoders], load: Load = _LOAD_FILE
) -> Iterator[list[DeviceWorker]]:
    """Yield a worker for each device. They share decoding threads, which need no shared memory."""
    runtimes = ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])
    with ExitStack() as stack:
        decoders = ThreadPoolExecutor(usable_cores(), "decode", _single_threaded, (runtimes,))
        stack.callback(decoders.shutdown, cancel_futures=True)
        yield [stack.enter_context(closing(DeviceWorker(each, load, decoders))) for each in devices]
