"""Embed a data set's images, taking from the cache what it has."""

import gc
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from candor_registry._utils.machine import usable_memory
from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.cache.store import EmbeddingCache, Vectors
from candor_registry.embedding.executors.pyfunc import pyfunc_pool
from candor_registry.embedding.executors.ray_cluster import RayCluster
from candor_registry.embedding.executors.scheduler import WorkerPool, run_jobs, unique_images
from candor_registry.embedding.job import EmbeddingJob
from candor_registry.encoders.settings import ModuleCandidate
from candor_registry.encoders.source import EncoderSource

logger = logging.getLogger(__name__)

_PLAIN_FILES = ("timm", "transformers", "open_clip")
_SHARED_WEIGHT_BYTES = 4 << 30
_LARGE_WEIGHT_BYTES = 20 << 20
_ASSUMED_VECTOR_BYTES = 8192


@dataclass(frozen=True)
class Embeddings:
    vectors: Vectors
    parameters: int | None
    """The encoder's count, if it is known."""


@dataclass
class Embedder:
    """Candidates that are ``upcoming`` are embedded along with an earlier one, if they fit.

    So each image is decoded once for all of them.
    """

    images: Sequence[ImageFile]
    device: str = "auto"
    track: ProgressTracker = no_progress
    upcoming: list[EncoderSource] = field(default_factory=list)
    cluster: RayCluster | None = None
    _ahead: dict[str, EmbeddingJob] = field(default_factory=dict)

    def embed(self, source: EncoderSource) -> Embeddings:
        self.upcoming = [each for each in self.upcoming if each.vectors_key != source.vectors_key]
        job = self._ahead.pop(source.vectors_key, None) or self._job(source)
        if job.missing and (companions := self._companions(source)):
            jobs = [job, *(self._ahead[each.vectors_key] for each in companions)]
            self._complete([source, *companions], jobs)
            for each in jobs:
                each.failure = None  # it may do better alone, with all of the memory
        if job.missing:
            self._complete([source], [job])
        return Embeddings(job.vectors(), job.parameters)

    def embed_module(self, candidate: ModuleCandidate) -> Embeddings:
        from candor_registry.embedding.executors.device_worker import load_file, open_device_workers
        from candor_registry.encoders.in_memory import borrowed

        job = EmbeddingJob(candidate.label, candidate.precision, self.images, None)
        samples = [image.load() for image in unique_images(self.images)[:2]]
        with (
            borrowed(candidate, self.device, samples) as encoder,
            open_device_workers([{0: encoder}], load_file) as lanes,
        ):
            run_jobs([job], self.images, lanes, f"Embedding on {encoder.device.type}", self.track)
        return Embeddings(job.vectors(), encoder.parameters)

    def _job(self, source: EncoderSource) -> EmbeddingJob:
        job = EmbeddingJob(
            source.name, source.settings.precision, self.images, EmbeddingCache(source)
        )
        if not job.missing:
            logger.info(
                "%s: all %s embeddings are in the cache.", source.label, f"{len(self.images):,}"
            )
        return job

    def _companions(self, source: EncoderSource) -> list[EncoderSource]:
        if source.library not in _PLAIN_FILES:
            return []
        room, chosen = _weight_room() - _weight_bytes(source), []
        tables = usable_memory() // 4 // (len(self.images) * _ASSUMED_VECTOR_BYTES)
        for other in self.upcoming:
            fits = other.library in _PLAIN_FILES and _weight_bytes(other) <= room
            if fits and other.vectors_key not in self._ahead and len(self._ahead) + 1 < tables:
                self._ahead[other.vectors_key] = job = self._job(other)
                if job.missing:
                    chosen.append(other)
                    room -= _weight_bytes(other)
        return chosen

    def _complete(self, sources: Sequence[EncoderSource], jobs: Sequence[EmbeddingJob]) -> None:
        if sum(map(_weight_bytes, sources)) > _LARGE_WEIGHT_BYTES:
            gc.collect()  # earlier models may linger in reference cycles, as in a traceback
        logger.info("Loading %s.", " and ".join(source.label for source in sources))
        with self._pool(sources, jobs) as (where, workers):
            if workers:
                run_jobs(jobs, self.images, workers, f"Embedding{where}", self.track)

    def _pool(
        self, sources: Sequence[EncoderSource], jobs: Sequence[EmbeddingJob]
    ) -> AbstractContextManager[WorkerPool]:
        """A job whose encoder does not load gets that as its failure."""
        if self.cluster and sources[0].library in _PLAIN_FILES:
            return self.cluster.pool(sources, jobs)
        if self.cluster:
            logger.info("%s cannot be sent to Ray, so it runs here.", sources[0].label)
        if sources[0].library == "pyfunc":
            return pyfunc_pool(sources[0], self.images)
        from candor_registry.embedding.executors.local import local_pool

        # A model's own code may keep state that its copies share.
        is_plain = all(s.library != "pytorch" and not s.settings.trust_remote_code for s in sources)
        copies = _weight_room() // max(1, sum(map(_weight_bytes, sources))) if is_plain else 1
        return local_pool(sources, jobs, self.device, copies)


def _weight_room() -> int:
    return min(_SHARED_WEIGHT_BYTES, usable_memory() // 8)


def _weight_bytes(source: EncoderSource) -> int:
    try:
        return sum((source.folder / name).stat().st_size for name in source.files)
    except OSError:
        return _SHARED_WEIGHT_BYTES
