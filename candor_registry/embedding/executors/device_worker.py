"""Feed the encoders on one device, so that decoding, copying and computing all overlap."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import torch
from PIL import Image
from threadpoolctl import ThreadpoolController

from candor_registry._utils.machine import usable_cores
from candor_registry.embedding.executors.scheduler import IN_FLIGHT, BatchResult, WorkItem
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.preprocessing import Preprocessor

R = TypeVar("R")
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


def _decode(item: WorkItem, load: Load, preprocessors: dict[int, Preprocessor]) -> dict[int, Any]:
    """Decode an image once, and return its pixels or an error for each job that needs it."""
    image = load(item.image)
    shared = len(item.jobs) > 1  # then it is copied, since a transform may draw on it
    return {
        job: _or_error(preprocessors[job], image.copy() if shared else image) for job in item.jobs
    }


class DeviceWorker:
    """Embeds batches with the encoders on one device, which it holds by job number."""

    def __init__(
        self, encoders: Mapping[int, Encoder], load: Load, decoders: ThreadPoolExecutor
    ) -> None:
        self._encoders = encoders
        preprocessors = {job: encoder.preprocessor for job, encoder in encoders.items()}
        self._decode = partial(_decode, load=load, preprocessors=preprocessors)
        self._decoders = decoders
        # One thread each, so that a model's own code never runs twice at once.
        self._stager, self._runner = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.batch_size = min(encoder.batch_size for encoder in encoders.values())

    def submit(self, items: Sequence[WorkItem]) -> Future[BatchResult]:
        decoded = [self._decoders.submit(self._decode, item) for item in items]
        return self._runner.submit(self._run, self._stager.submit(self._stage, decoded))

    def map(self, items: Sequence[WorkItem], ahead: int = IN_FLIGHT) -> Iterator[BatchResult]:
        """Yield each batch's result in order, with up to ``ahead`` batches under way."""
        running: deque[Future[BatchResult]] = deque()
        for start in range(0, len(items), self.batch_size):
            running.append(self.submit(items[start : start + self.batch_size]))
            if len(running) == ahead:
                yield running.popleft().result()
        yield from (batch.result() for batch in running)

    def _stage(self, decoded: Sequence[Future[dict[int, Any]]]) -> dict[int, Any]:
        batches: dict[int, list[Any]] = {}
        for image in decoded:
            for job, pixels in image.result().items():
                batches.setdefault(job, []).append(pixels)
        return {job: _or_error(self._encoders[job].stage, batch) for job, batch in batches.items()}

    def _run(self, staged: Future[dict[int, Any]]) -> BatchResult:
        batches = staged.result()
        return {job: _or_error(self._encoders[job].run, batch) for job, batch in batches.items()}

    def close(self) -> None:
        for threads in (self._runner, self._stager):
            threads.shutdown(cancel_futures=True)


@contextmanager
def open_device_workers(
    devices: Sequence[Mapping[int, Encoder]], load: Load = _LOAD_FILE
) -> Iterator[list[DeviceWorker]]:
    """Yield a worker for each device. They share decoding threads, which need no shared memory."""
    runtimes = ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])
    with ExitStack() as stack:
        decoders = ThreadPoolExecutor(usable_cores(), "decode", _single_threaded, (runtimes,))
        stack.callback(decoders.shutdown, cancel_futures=True)
        yield [stack.enter_context(closing(DeviceWorker(each, load, decoders))) for each in devices]
