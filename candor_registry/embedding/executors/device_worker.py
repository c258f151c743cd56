"""The encoders on one device, fed so that decoding, copying and computing all overlap."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from PIL import Image
from threadpoolctl import ThreadpoolController

from candor_registry._utils.machine import usable_cores
from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.cache.store import Vectors
from candor_registry.embedding.executors.scheduler import IN_FLIGHT, BatchResult, WorkItem
from candor_registry.encoders.encoder import Encoder

R = TypeVar("R")
T = TypeVar("T")

Load = Callable[[Any], Image.Image]


def _kept(work: Callable[..., R], *arguments: Any) -> R | BaseException:
    """One encoder's failure must not cost the others their batch."""
    for argument in arguments:
        for each in argument if isinstance(argument, list) else [argument]:
            if isinstance(each, BaseException):
                return each
    try:
        return work(*arguments)
    except (Exception, SystemExit) as error:
        return error


def _single_threaded(runtimes: ThreadpoolController) -> None:
    """Or each decoding thread would start a whole team. OpenMP keeps this setting per thread."""
    torch.get_num_threads()  # its first call in a thread sets the count
    runtimes.limit(limits=1)


class DeviceWorker:
    def __init__(
        self, encoders: Mapping[int, Encoder], load: Load, decoders: ThreadPoolExecutor
    ) -> None:
        self._encoders = encoders
        self._load = load
        self._decoders = decoders
        # One thread each, so that a model's own code never runs twice at once.
        self._stager, self._runner = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.batch_size = min(encoder.batch_size for encoder in encoders.values())

    def submit(self, orders: Sequence[WorkItem]) -> Future[BatchResult]:
        decoded = [self._decoders.submit(self._prepare, order) for order in orders]
        return self._runner.submit(self._run, self._stager.submit(self._stage, decoded))

    def _prepare(self, order: WorkItem) -> dict[int, Any]:
        picture = self._load(order.image)
        # Copied where it is shared, since a transform may draw on it.
        shared = len(order.jobs) > 1
        return {
            job: _kept(self._encoders[job].preprocess, picture.copy() if shared else picture)
            for job in order.jobs
        }

    def _stage(self, decoded: Sequence[Future[dict[int, Any]]]) -> dict[int, Any]:
        batches: dict[int, list[Any]] = {}
        for image in decoded:
            for job, pixels in image.result().items():
                batches.setdefault(job, []).append(pixels)
        return {job: _kept(self._encoders[job].stage, batch) for job, batch in batches.items()}

    def _run(self, staged: Future[dict[int, Any]]) -> BatchResult:
        return {job: _kept(self._encoders[job].run, each) for job, each in staged.result().items()}

    def close(self) -> None:
        for threads in (self._runner, self._stager):
            threads.shutdown(cancel_futures=True)


@contextmanager
def open_device_workers(
    devices: Sequence[Mapping[int, Encoder]], load: Load
) -> Iterator[list[DeviceWorker]]:
    """Threads decode for all lanes. Unlike worker processes, they need no shared memory."""
    runtimes = ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])
    with ExitStack() as stack:
        decoders = ThreadPoolExecutor(usable_cores(), "decode", _single_threaded, (runtimes,))
        stack.callback(decoders.shutdown, cancel_futures=True)
        lanes = [DeviceWorker(encoders, load, decoders) for encoders in devices]
        for lane in lanes:
            stack.callback(lane.close)
        yield lanes


def load_file(image: ImageFile) -> Image.Image:
    return image.load()


def embed_in_order(
    encoder: Encoder, items: Sequence[T], load: Callable[[T], Image.Image]
) -> Iterator[Vectors]:
    """Batch by batch, and without the cache."""
    with open_device_workers([{0: encoder}], load) as (lane,):
        starts = deque(range(0, len(items), lane.batch_size))
        running: deque[Future[BatchResult]] = deque()
        while starts or running:
            while starts and len(running) < IN_FLIGHT:
                batch = items[(start := starts.popleft()) : start + lane.batch_size]
                running.append(lane.submit([WorkItem(item, (0,)) for item in batch]))
            answer = running.popleft().result()[0]
            if isinstance(answer, BaseException):
                raise answer
            yield answer
