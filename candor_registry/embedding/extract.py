"""Embed a data set's images, taking from the cache what it has."""

import gc
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from candor_registry.data.image_files import ImageFile
from candor_registry.embedding.by_path import path_crew
from candor_registry.embedding.cache import EmbeddingCache, Vectors
from candor_registry.embedding.cluster import Cluster
from candor_registry.embedding.job import Job
from candor_registry.embedding.schedule import Crew, complete, distinct
from candor_registry.encoders.settings import ModuleCandidate
from candor_registry.encoders.source import EncoderSource
from candor_registry.support.machine import usable_memory
from candor_registry.support.progress import Track, silently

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
    track: Track = silently
    upcoming: list[EncoderSource] = field(default_factory=list)
    cluster: Cluster | None = None
    _ahead: dict[str, Job] = field(default_factory=dict)

    def embed(self, source: EncoderSource) -> Embeddings:
        self.upcoming = [each for each in self.upcoming if each.identity != source.identity]
        job = self._ahead.pop(source.identity, None) or self._job(source)
        if job.missing and (companions := self._companions(source)):
            jobs = [job, *(self._ahead[each.identity] for each in companions)]
            self._complete([source, *companions], jobs)
            for each in jobs:
                each.failure = None  # it may do better alone, with all of the memory
        if job.missing:
            self._complete([source], [job])
        return Embeddings(job.vectors(), job.parameters)

    def embed_module(self, candidate: ModuleCandidate) -> Embeddings:
        from candor_registry.embedding.lane import load_file, open_lanes
        from candor_registry.encoders.in_memory import borrowed

        job = Job(candidate.label, candidate.precision, self.images, None)
        samples = [image.load() for image in distinct(self.images)[:2]]
        with (
            borrowed(candidate, self.device, samples) as encoder,
            open_lanes([{0: encoder}], load_file) as lanes,
        ):
            complete([job], self.images, lanes, f"Embedding on {encoder.device.type}", self.track)
        return Embeddings(job.vectors(), encoder.parameters)

    def _job(self, source: EncoderSource) -> Job:
        job = Job(source.name, source.settings.precision, self.images, EmbeddingCache(source))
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
            if fits and other.identity not in self._ahead and len(self._ahead) + 1 < tables:
                self._ahead[other.identity] = job = self._job(other)
                if job.missing:
                    chosen.append(other)
                    room -= _weight_bytes(other)
        return chosen

    def _complete(self, sources: Sequence[EncoderSource], jobs: Sequence[Job]) -> None:
        if sum(map(_weight_bytes, sources)) > _LARGE_WEIGHT_BYTES:
            gc.collect()  # earlier models may linger in reference cycles, as in a traceback
        logger.info("Loading %s.", " and ".join(source.label for source in sources))
        with self._crew(sources, jobs) as (where, workers):
            if workers:
                complete(jobs, self.images, workers, f"Embedding{where}", self.track)

    def _crew(
        self, sources: Sequence[EncoderSource], jobs: Sequence[Job]
    ) -> AbstractContextManager[Crew]:
        """A job whose encoder does not load gets that as its failure."""
        if self.cluster and sources[0].library in _PLAIN_FILES:
            return self.cluster.crew(sources, jobs)
        if self.cluster:
            logger.info("%s cannot be sent to Ray, so it runs here.", sources[0].label)
        if sources[0].library == "pyfunc":
            return path_crew(sources[0], self.images)
        from candor_registry.embedding.local import local_crew

        # A model's own code may keep state that its copies share.
        is_plain = all(s.library != "pytorch" and not s.settings.trust_remote_code for s in sources)
        copies = _weight_room() // max(1, sum(map(_weight_bytes, sources))) if is_plain else 1
        return local_crew(sources, jobs, self.device, copies)


def _weight_room() -> int:
    return min(_SHARED_WEIGHT_BYTES, usable_memory() // 8)


def _weight_bytes(source: EncoderSource) -> int:
    try:
        return sum((source.folder / name).stat().st_size for name in source.files)
    except OSError:
        return _SHARED_WEIGHT_BYTES
