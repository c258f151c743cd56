"""Decode and preprocess images, in threads of this process or in processes of their own."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from threadpoolctl import ThreadpoolController

from candor_registry._utils.machine import usable_cores, usable_memory
from candor_registry._utils.worker_process import UnavailableError, WorkerProcess
from candor_registry.encoders.byte_pixels import trial_images
from candor_registry.encoders.preprocessing import Preprocessor

logger = logging.getLogger(__name__)

R = TypeVar("R")
Load = Callable[[Any], Image.Image]
Request = tuple[Any, Sequence[int]]
"""An image, and the numbers of the preprocessors that it is to go through."""
Decoded = dict[int, Any]
"""By preprocessor: an image's pixels, or the error."""

_MOST_PROCESSES = 48
_BYTES_PER_PROCESS = 1 << 30
_IMAGES_PER_TASK = 8


def or_error(work: Callable[..., R], argument: Any) -> R | BaseException:
    """Return the result, or an error from this step or the last: it must not stop other jobs."""
    for each in argument if isinstance(argument, list) else [argument]:
        if isinstance(each, BaseException):
            return each
    try:
        return work(argument)
    except (Exception, SystemExit) as error:
        return error


def process_count(device: torch.device, cores: int, *, is_long: bool) -> int:
    """Return how many processes should decode for a device, or 0 if threads are the faster."""
    if device.type != "cuda" or not is_long or cores < 2:
        return 0
    return min(cores, _MOST_PROCESSES, usable_memory() // 2 // _BYTES_PER_PROCESS)


class _Task:
    """Turns images into pixels. A process gets a copy of it."""

    def __init__(self, preprocessors: Mapping[int, Preprocessor], load: Load) -> None:
        self.preprocessors, self._load = preprocessors, load

    def __call__(self, requests: Sequence[Request]) -> list[Decoded]:
        return [self._decode(*request) for request in requests]

    def _decode(self, source: Any, numbers: Sequence[int]) -> Decoded:
        image = source if isinstance(source, Image.Image) else self._load(source)
        shared = len(numbers) > 1  # then it is copied, since a transform may draw on it
        return {
            number: or_error(self.preprocessors[number].prepare, image.copy() if shared else image)
            for number in numbers
        }


class Decoders:
    """A pool of threads that decode, each by itself or through a process that it borrows."""

    def __init__(
        self, task: _Task, threads: ThreadPoolExecutor, processes: Sequence[WorkerProcess]
    ) -> None:
        self._task, self._threads, self._has_processes = task, threads, bool(processes)
        self._idle = SimpleQueue[WorkerProcess]()
        for process in processes:
            self._idle.put(process)

    def submit(self, requests: Sequence[Request]) -> list[Future[list[Decoded]]]:
        """Start decoding. The futures' results, joined in order, are one for each request."""
        work, size = (
            (self._in_process, _IMAGES_PER_TASK) if self._has_processes else (self._task, 1)
        )
        parts = (requests[start : start + size] for start in range(0, len(requests), size))
        return [self._threads.submit(work, part) for part in parts]

    def _in_process(self, requests: Sequence[Request]) -> list[Decoded]:
        process = self._idle.get()
        try:
            decoded: list[Decoded] = process.call(requests)
        except UnavailableError:
            return self._task(requests)  # whatever is wrong with an image is raised here
        finally:
            self._idle.put(process)
        return decoded


def _single_threaded(runtimes: ThreadpoolController) -> None:
    """Limit this thread to one OpenMP thread, or each decoding thread would start a team."""
    torch.get_num_threads()  # its first call in a thread sets the count
    runtimes.limit(limits=1)


def _equal(first: Any, second: Any) -> bool:
    """Compare pixels, or lists or mappings of them."""
    if isinstance(first, dict):
        first, second = list(first.values()), list(second.values())
    if isinstance(first, list):
        return all(map(_equal, first, second))
    return np.array_equal(first, second)


def _start_processes(task: _Task, count: int, stack: ExitStack) -> list[WorkerProcess]:
    """Start processes that give the same pixels as this one, or raise `UnavailableError`."""
    trial = [(image, list(task.preprocessors)) for image in trial_images()]
    expected = task(trial)
    room = _IMAGES_PER_TASK * max(map(WorkerProcess.room_for, expected))
    processes = [stack.enter_context(WorkerProcess("decoding", room)) for _ in range(count)]
    for process in processes:
        process.install(task)
    for process in processes:
        if not _equal(process.call(trial), expected):  # it may read a global that was set here
            raise UnavailableError("a transform gives other pixels in another process")
    return processes


@contextmanager
def open_decoders(
    preprocessors: Mapping[int, Preprocessor], load: Load, processes: int
) -> Iterator[Decoders]:
    """Yield decoders with that many processes, or with threads alone if those cannot be had."""
    task, started = _Task(preprocessors, load), []
    runtimes = ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])
    threads = ThreadPoolExecutor(
        processes or usable_cores(), "decode", _single_threaded, (runtimes,)
    )
    with ExitStack() as stack:
        stack.callback(threads.shutdown, cancel_futures=True)
        try:
            with ExitStack() as starting:
                started = _start_processes(task, processes, starting) if processes else []
                stack.push(starting.pop_all())
        except UnavailableError as error:
            logger.warning("Decoding in threads, which may be slower, since %s.", error)
        yield Decoders(task, threads, started)
