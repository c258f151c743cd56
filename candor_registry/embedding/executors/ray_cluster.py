"""Embed on Ray, with one actor for each GPU. The driver alone reads and writes the cache."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from candor_registry._utils.addresses import absolute
from candor_registry.embedding.executors.bottleneck import Timing
from candor_registry.embedding.executors.ray_placement import SECONDS_PER_NOTICE, reserve
from candor_registry.embedding.executors.ray_session import ray_session
from candor_registry.embedding.executors.scheduler import (
    IN_FLIGHT,
    BatchResult,
    WorkerPool,
    WorkItem,
)
from candor_registry.embedding.job import EmbeddingJob, repay_processes
from candor_registry.encoders.source import EncoderSource, group_by_pass
from candor_registry.errors import CandorError, first_line, pluralise

logger = logging.getLogger(__name__)

RESTARTS = 3
_BATCHES_PER_TASK = 8
_SECONDS_TO_ASK = 5


class _RayWorker:
    def __init__(self, handle: Any, batch_size: int) -> None:
        self.batch_size = batch_size * _BATCHES_PER_TASK
        self._handle = handle

    def submit(self, items: Sequence[WorkItem]) -> Future[BatchResult]:
        # Workers have another working folder, and no use for DICOM headers.
        sent = [
            WorkItem(replace(image, path=absolute(image.path), headers=None), jobs)
            for image, jobs in items
        ]
        future: Future[BatchResult] = self._handle.embed.remote(sent).future()
        return future

    def timing(self) -> Timing | None:
        try:
            timing: Timing | None = self._handle.timing.remote().future().result(_SECONDS_TO_ASK)
        except Exception:  # the vectors are all in, so a lost actor costs only this advice
            return None
        return timing


class RayCluster:
    """A connection to Ray, made on first use, so that a run on a warm cache starts nothing."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._session = ExitStack()
        self._ray: Any = None

    def close(self) -> None:
        self._session.close()

    @contextmanager
    def pool(
        self, sources: Sequence[EncoderSource], jobs: Sequence[EmbeddingJob]
    ) -> Iterator[WorkerPool]:
        """Start actors with the encoders, yield them as workers, and end them afterwards."""
        from candor_registry.embedding.executors.ray_actor import EmbeddingActor, SerializedEncoder

        ray = self._ray = self._ray or self._session.enter_context(ray_session())
        serialized = ray.put([SerializedEncoder.read(*each) for each in group_by_pass(sources)])
        actor = ray.remote(
            max_restarts=RESTARTS, max_task_retries=RESTARTS, max_concurrency=IN_FLIGHT
        )(EmbeddingActor)
        with reserve(ray, self._device) as placements:
            handles = [
                actor.options(**place.options).remote(
                    serialized, place.has_gpu, place.cores, repay_processes(jobs)
                )
                for place in placements
            ]
            try:
                workers = self._start(handles, jobs)
                yield f"Embedding on {pluralise(len(workers), 'Ray actor')}", workers
            except ray.exceptions.RayError as error:
                raise _translate_error(error) from error
            finally:
                for handle in handles:
                    ray.kill(handle)

    def _start(self, handles: Sequence[Any], jobs: Sequence[EmbeddingJob]) -> list[_RayWorker]:
        """Wait until the actors have loaded the encoders, and note in each job how that went."""
        futures = [handle.describe.remote() for handle in handles]
        wait_for_all = partial(self._ray.wait, futures, num_returns=len(futures))
        while late := wait_for_all(timeout=SECONDS_PER_NOTICE)[1]:
            logger.info("Waiting for %s to load the encoders.", pluralise(len(late), "Ray actor"))
        workers = []
        for handle, (outcomes, batch_size) in zip(handles, self._ray.get(futures), strict=True):
            workers.append(_RayWorker(handle, batch_size))
            for job, outcome in zip(jobs, outcomes, strict=True):
                if isinstance(outcome, BaseException):
                    job.failure = outcome
                else:
                    job.set_parameters(outcome)
        return workers


def _translate_error(error: Exception) -> CandorError:
    cause = getattr(error, "cause", None)
    if isinstance(cause, CandorError):
        return type(cause)(f"{cause} With Ray, every node must see the images at the same path.")
    return CandorError(
        f"A Ray worker failed ({first_line(cause or error)}). Check that every node has this "
        "release of candor-registry and enough memory. Finished work is kept for the next run."
    )
