"""Hand the missing images to workers in batches, and save their vectors as they come."""

import logging
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple, Protocol

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.cache.store import Vectors
from candor_registry.embedding.executors.bottleneck import Timing, describe_bottleneck
from candor_registry.embedding.job import EmbeddingJob
from candor_registry.errors import InputError

logger = logging.getLogger(__name__)

SECONDS_PER_SHARD = 10
IN_FLIGHT = 3
"""Batches per worker: one is decoded, one copied and one computed."""

BatchResult = dict[int, Vectors | BaseException]
"""By job number: a vector for each of the job's images in the batch, or the error."""


class WorkItem(NamedTuple):
    """An image, and the numbers of the jobs that need its vector."""

    image: Any
    jobs: tuple[int, ...]


class Worker(Protocol):
    """Anything that embeds batches: a device, a Ray actor or a pyfunc model."""

    batch_size: int

    def submit(self, items: Sequence[WorkItem]) -> Future[BatchResult]: ...

    def timing(self) -> Timing | None:
        """Return how it has spent its time, or None if its decoding cannot be told apart."""


WorkerPool = tuple[str, Sequence[Worker]]
"""The progress bar's text, such as "Embedding on cpu", and the workers."""


def unique_images(images: Sequence[ImageFile]) -> list[ImageFile]:
    """Return the distinct images by digest, so that no vector depends on the rows' order."""
    by_digest = {image.digest: image for image in images}
    return [by_digest[digest] for digest in sorted(by_digest)]


def _work_items(images: Sequence[ImageFile], jobs: Sequence[EmbeddingJob]) -> list[WorkItem]:
    needed = ((i, tuple(n for n, job in enumerate(jobs) if job.needs(i))) for i in images)
    return [WorkItem(image, numbers) for image, numbers in needed if numbers]


def _shuffled_batches(images: Sequence[ImageFile], size: int) -> Iterator[Sequence[ImageFile]]:
    """Yield the batches in a random order, so that concurrent runs each do a part.

    Batches that share a volume stay in turn, so that it is decoded once.
    """
    runs: list[list[int]] = []
    for start in range(0, len(images), size):
        if not (runs and images[start].slice_number):
            runs.append([])
        runs[-1].append(start)
    random.Random().shuffle(runs)
    return (images[start : start + size] for run in runs for start in run)


def _deliver(items: Sequence[WorkItem], results: BatchResult, jobs: Sequence[EmbeddingJob]) -> None:
    for number, result in results.items():
        job = jobs[number]
        try:
            if isinstance(result, BaseException):
                job.failure = job.failure or result
            else:
                job.add([item.image for item in items if number in item.jobs], result)
        except InputError as error:
            job.failure = job.failure or error


def run_jobs(
    jobs: Sequence[EmbeddingJob],
    images: Sequence[ImageFile],
    pool: WorkerPool,
    track: ProgressTracker,
) -> None:
    """Embed until each job is complete or has failed. Raise if an image cannot be read."""
    description, workers = pool
    if not workers:  # no encoder loaded, so every job has its failure
        return
    needed = [item.image for item in _work_items(unique_images(images), jobs)]
    batches = _shuffled_batches(needed, min(worker.batch_size for worker in workers))
    running: dict[Future[BatchResult], tuple[Worker, list[WorkItem]]] = {}
    idle, embedded = [*workers] * IN_FLIGHT, 0
    started = synced_at = time.monotonic()
    try:
        with track(description, len(needed)) as advance:
            while True:
                while idle and (batch := next(batches, None)):
                    if items := _work_items(batch, jobs):
                        worker = idle.pop()
                        running[worker.submit(items)] = worker, items
                    if len(items) < len(batch) and not all(job.failure for job in jobs):
                        advance(len(batch) - len(items))
                if not running:
                    break
                finished = wait(running, return_when=FIRST_COMPLETED).done
                for future in sorted(finished, key=lambda each: each.exception() is not None):
                    worker, items = running.pop(future)
                    _deliver(items, future.result(), jobs)
                    idle.append(worker)
                    advance(len(items))
                    embedded += len(items)
                if time.monotonic() - synced_at > SECONDS_PER_SHARD:
                    for job in jobs:
                        job.sync()
                    synced_at = time.monotonic()
    finally:
        for job in jobs:
            job.save()
    seconds, timings = time.monotonic() - started, filter(None, (each.timing() for each in workers))
    if line := describe_bottleneck(embedded, seconds, [*timings], [job.precision for job in jobs]):
        logger.info("%s", line)
