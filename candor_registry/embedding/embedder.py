"""Embed a data set's images, taking from the cache what it has."""

import gc
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from candor_registry._utils.machine import usable_cores, usable_memory
from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.cache.store import EmbeddingCache, Vectors
from candor_registry.embedding.executors.pyfunc import PyfuncEncoder
from candor_registry.embedding.executors.ray_cluster import RayCluster
from candor_registry.embedding.executors.scheduler import WorkerPool, run_jobs, unique_images
from candor_registry.embedding.job import EmbeddingJob, repay_processes
from candor_registry.encoders.sanity_check import sanity_check
from candor_registry.encoders.settings import ModuleCandidate
from candor_registry.encoders.source import EncoderSource, group_by_pass

logger = logging.getLogger(__name__)

_SHARED_WEIGHT_BYTES = 4 << 30
_LARGE_WEIGHT_BYTES = 20 << 20
_ASSUMED_VECTOR_BYTES = 8192


@dataclass(frozen=True)
class Embeddings:
    """One vector for each image, in their order, and the encoder's parameter count if known."""

    vectors: Vectors
    parameters: int | None


@dataclass
class Embedder:
    """Embeds one list of images with any number of encoders, on this machine or on ``cluster``.

    The encoders in ``upcoming`` run along with an earlier one if memory allows, so that each
    image is decoded once for all of them, and poolings share a forward pass. Their vectors wait
    until `embed` asks for them.
    """

    images: Sequence[ImageFile]
    device: str = "auto"
    track: ProgressTracker = no_progress
    upcoming: list[EncoderSource] = field(default_factory=list)
    cluster: RayCluster | None = None
    _early_jobs: dict[str, EmbeddingJob] = field(default_factory=dict)

    def embed(self, source: EncoderSource) -> Embeddings:
        """Return the encoder's vectors, computing and caching those that the cache lacks."""
        key = source.image_vectors_key
        self.upcoming = [each for each in self.upcoming if each.image_vectors_key != key]
        job = self._early_jobs.pop(key, None) or self._job(source)
        was_cached = not job.missing
        if job.missing and (companions := self._companions(source)):
            jobs = [job, *(self._early_jobs[each.image_vectors_key] for each in companions)]
            self._run([source, *companions], jobs)
            for each in jobs:
                each.failure = None  # it may do better alone, with all of the memory
        if job.missing:
            self._run([source], [job])
        vectors = job.vectors()
        if source.backend.skips_unused_weights:
            _check_once(source, has_loaded=not was_cached)
        return Embeddings(vectors, job.parameters)

    def embed_module(self, candidate: ModuleCandidate) -> Embeddings:
        """Return the vectors of a module in memory. They are never cached."""
        from candor_registry.embedding.executors.decoding import process_count
        from candor_registry.embedding.executors.device_worker import open_device_workers
        from candor_registry.encoders.in_memory import borrow_module

        job = EmbeddingJob(candidate.label, candidate.precision, self.images, None)
        samples = [image.load() for image in unique_images(self.images)[:2]]
        with borrow_module(candidate, self.device, samples) as encoder:
            count = process_count(encoder.device, usable_cores(), is_long=repay_processes([job]))
            with open_device_workers([{0: encoder}], processes=count) as workers:
                pool = f"Embedding on {encoder.device.type}", workers
                run_jobs([job], self.images, pool, self.track)
        return Embeddings(job.vectors(), encoder.parameters)

    def _job(self, source: EncoderSource) -> EmbeddingJob:
        cache = EmbeddingCache(source)
        job = EmbeddingJob(source.name, source.settings.precision, self.images, cache)
        if not job.missing:
            count = f"{len(self.images):,}"
            logger.info("%s: all %s embeddings are in the cache.", source.label, count)
        return job

    def _companions(self, source: EncoderSource) -> list[EncoderSource]:
        """Choose the upcoming encoders that fit in memory beside this one, and open their jobs."""
        if not source.backend.loads_checkpoints:
            return []
        room, early, chosen = _weight_budget() - _weight_bytes(source), self._early_jobs, []
        max_jobs = usable_memory() // 4 // (len(self.images) * _ASSUMED_VECTOR_BYTES)
        passes = {source.pass_key}
        # Its own poolings first, since they cost nothing but room for their vectors.
        for other in sorted(self.upcoming, key=lambda each: each.pass_key != source.pass_key):
            size = 0 if other.pass_key in passes else _weight_bytes(other)
            fits = other.backend.loads_checkpoints and size <= max(room, 0)
            if fits and other.image_vectors_key not in early and len(early) + 1 < max_jobs:
                early[other.image_vectors_key] = job = self._job(other)
                if job.missing:
                    chosen.append(other)
                    passes.add(other.pass_key)
                    room -= size
        return chosen

    def _run(self, sources: Sequence[EncoderSource], jobs: Sequence[EmbeddingJob]) -> None:
        if _loaded_bytes(sources) > _LARGE_WEIGHT_BYTES:
            gc.collect()  # earlier models may linger in reference cycles, as in a traceback
        logger.info("Loading %s.", " and ".join(source.label for source in sources))
        with self._pool(sources, jobs) as pool:
            run_jobs(jobs, self.images, pool, self.track)

    def _pool(
        self, sources: Sequence[EncoderSource], jobs: Sequence[EmbeddingJob]
    ) -> AbstractContextManager[WorkerPool]:
        """Choose where the encoders run. One that fails to load there fails only its own job."""
        if self.cluster and sources[0].backend.loads_checkpoints:
            return self.cluster.pool(sources, jobs)
        if self.cluster:
            logger.info("%s cannot be sent to Ray, so it runs here.", sources[0].label)
        if not sources[0].backend.takes_pixels:
            model = PyfuncEncoder(sources[0])
            # With real images, since the model may read no other format than theirs.
            sanity_check(sources[0].name, model.embed, lambda: unique_images(self.images)[:3])
            return nullcontext(("Embedding", [model]))
        from candor_registry.embedding.executors.local import local_pool

        # A model's own code may keep state that its copies share.
        own_code = any(s.restore or s.settings.trust_remote_code for s in sources)
        copies = 1 if own_code else _weight_budget() // max(1, _loaded_bytes(sources))
        return local_pool(sources, jobs, self.device, copies)


def _check_once(source: EncoderSource, *, has_loaded: bool) -> None:
    """Load an encoder whose cached vectors may be of a model that is now refused."""
    cache = EmbeddingCache(source)
    if not (cache.is_checked or has_loaded):
        from candor_registry.encoders.encoder import load_backbone, loading

        with loading(source):
            load_backbone(source)
    if not cache.is_checked:
        cache.mark_checked()


def _weight_budget() -> int:
    return min(_SHARED_WEIGHT_BYTES, usable_memory() // 8)


def _loaded_bytes(sources: Sequence[EncoderSource]) -> int:
    return sum(_weight_bytes(source) for source, _ in group_by_pass(sources))


def _weight_bytes(source: EncoderSource) -> int:
    try:
        return sum((source.folder / name).stat().st_size for name in source.files)
    except OSError:
        return _SHARED_WEIGHT_BYTES
