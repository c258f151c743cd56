"""Deal the missing images out to workers, and save their vectors as they come."""

import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple, Protocol

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.cache.store import Vectors
from candor_registry.embedding.job import EmbeddingJob
from candor_registry.errors import InputError

SECONDS_PER_SHARD = 10
IN_FLIGHT = 3
"""Batches per worker: one is decoded, one copied and one computed."""

BatchResult = dict[int, Vectors | BaseException]
"""By job: a vector for each image that it ordered, or why there are none."""


class WorkItem(NamedTuple):
    image: Any
    jobs: tuple[int, ...]


class Worker(Protocol):
    batch_size: int

    def submit(self, orders: Sequence[WorkItem]) -> Future[BatchResult]: ...


WorkerPool = tuple[str, Sequence[Worker]]
"""Where the work is done, to follow "Embedding", and the workers."""


def unique_images(images: Sequence[ImageFile]) -> list[ImageFile]:
    """In order of content, so that no vector depends on the order of the rows."""
    by_digest = {image.digest: image for image in images}
    return [by_digest[digest] for digest in sorted(by_digest)]


def _orders(images: Sequence[ImageFile], jobs: Sequence[EmbeddingJob]) -> list[WorkItem]:
    wanted = ((i, tuple(n for n, job in enumerate(jobs) if job.wants(i))) for i in images)
    return [WorkItem(image, numbers) for image, numbers in wanted if numbers]


def _batches(images: Sequence[ImageFile], size: int) -> Iterator[Sequence[ImageFile]]:
    """In an order of this run's own, so that concurrent runs each do a part."""
    starts = list(range(0, len(images), size))
    random.Random().shuffle(starts)
    return (images[start : start + size] for start in starts)


def _deliver(
    orders: Sequence[WorkItem], answers: BatchResult, jobs: Sequence[EmbeddingJob]
) -> None:
    for number, answer in answers.items():
        job = jobs[number]
        if isinstance(answer, BaseException):
            job.failure = job.failure or answer
            continue
        try:
            job.add([order.image for order in orders if number in order.jobs], answer)
        except InputError as error:
            job.failure = job.failure or error


def run_jobs(
    jobs: Sequence[EmbeddingJob],
    images: Sequence[ImageFile],
    workers: Sequence[Worker],
    description: str,
    track: ProgressTracker,
) -> None:
    """Afterwards each job is whole or has failed. An image that cannot be read is raised."""
    needed = [order.image for order in _orders(unique_images(images), jobs)]
    batches = _batches(needed, min(worker.batch_size for worker in workers))
    running: dict[Future[BatchResult], tuple[Worker, list[WorkItem]]] = {}
    idle, synced_at = [*workers] * IN_FLIGHT, time.monotonic()
    try:
        with track(description, len(needed)) as advance:
            while True:
                while idle and (batch := next(batches, None)):
                    if orders := _orders(batch, jobs):
                        worker = idle.pop()
                        running[worker.submit(orders)] = worker, orders
                    if len(orders) < len(batch) and not all(job.failure for job in jobs):
                        advance(len(batch) - len(orders))
                if not running:
                    return
                finished = wait(running, return_when=FIRST_COMPLETED).done
                for future in sorted(finished, key=lambda each: each.exception() is not None):
                    worker, orders = running.pop(future)
                    _deliver(orders, future.result(), jobs)
                    idle.append(worker)
                    advance(len(orders))
                if time.monotonic() - synced_at > SECONDS_PER_SHARD:
                    for job in jobs:
                        job.sync()
                    synced_at = time.monotonic()
    finally:
        for job in jobs:
            job.save()
