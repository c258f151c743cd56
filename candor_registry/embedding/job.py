"""One encoder's vectors for a data set, as they come from the cache and from the workers."""

from collections.abc import Sequence

import numpy as np

from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.cache.store import EmbeddingCache, Vectors
from candor_registry.encoders.sanity_check import not_finite_error
from candor_registry.encoders.settings import Precision
from candor_registry.errors import InputError

_ROUNDING = 32 * float(np.finfo(np.float32).eps)
PROCESSES_FROM = 4096
"""With fewer images to decode, threads are done before processes have imported torch."""


class EmbeddingJob:
    """Collects one vector for each image, or in `failure` the reason why it cannot."""

    def __init__(
        self,
        name: str,
        precision: Precision,
        images: Sequence[ImageFile],
        cache: EmbeddingCache | None,
    ) -> None:
        self.name = name
        self.failure: BaseException | None = None
        self.precision = precision
        self._cache = cache
        self.parameters = cache.parameters if cache else None
        self._digests = [image.digest for image in images]
        self.has_volumes = any(image.slice_number is not None for image in images)
        self._rows = {digest: row for row, digest in reversed(list(enumerate(self._digests)))}
        self._missing = set(self._rows)
        self._unsaved: list[str] = []
        self._vectors: Vectors | None = None
        self.sync()

    @property
    def missing(self) -> int:
        """The number of distinct images that have no vector yet."""
        return len(self._missing)

    def set_parameters(self, count: int) -> None:
        self.parameters = count
        if self._cache:
            self._cache.save_parameters(count)

    def needs(self, image: ImageFile) -> bool:
        return self.failure is None and image.digest in self._missing

    def add(self, images: Sequence[ImageFile], vectors: Vectors) -> None:
        """Check and keep a batch of new vectors. `save` writes them to the cache."""
        if len(vectors) != len(images):
            raise InputError(
                f"{self.name} gives {len(vectors)} vectors for {len(images)} images. "
                "It must not skip or add any."
            )
        if len(bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
            raise not_finite_error(self.name, self.precision, f" for {images[bad[0]].name}")
        self._unsaved += self._store([image.digest for image in images], vectors)

    def _store(self, digests: Sequence[str], vectors: Vectors) -> list[str]:
        places = [place for place, digest in enumerate(digests) if digest in self._missing]
        taken = [digests[place] for place in places]
        if taken:
            if self._vectors is None:
                self._vectors = np.empty((len(self._digests), vectors.shape[1]), np.float32)
            if vectors.shape[1:] != self._vectors.shape[1:]:
                raise InputError(f"{self.name} gives vectors of several lengths. It must not.")
            self._vectors[[self._rows[digest] for digest in taken]] = vectors[places]
            self._missing.difference_update(taken)
        return taken

    def save(self) -> None:
        if self._cache and self._unsaved and self._vectors is not None:
            rows = [self._rows[digest] for digest in self._unsaved]
            self._cache.write(self._unsaved, self._vectors[rows])
        self._unsaved = []

    def sync(self) -> None:
        """Save what is new, and take what earlier or concurrent runs have saved."""
        self.save()
        for shard in self._cache.new_shards() if self._cache and self._missing else ():
            self._store(*shard)
            if not self._missing:
                return

    def vectors(self) -> Vectors:
        """Return one vector for each image, duplicates included, or raise the job's failure."""
        if self.failure:
            raise self.failure
        assert not self._missing
        assert self._vectors is not None
        firsts = np.array([self._rows[digest] for digest in self._digests])
        copies = np.flatnonzero(firsts != np.arange(len(firsts)))
        self._vectors[copies] = self._vectors[firsts[copies]]
        # How a device or a batch rounds must not tell a collapsed encoder's images apart.
        spread = np.ptp(self._vectors, axis=0).max()
        if 0 < spread <= _ROUNDING * np.abs(self._vectors[0]).max():
            self._vectors[1:] = self._vectors[0]
        return self._vectors


def repay_processes(jobs: Sequence[EmbeddingJob]) -> bool:
    """Return whether decoding processes are worth starting. Each would decode a volume anew."""
    return any(j.missing >= PROCESSES_FROM and not (j.has_volumes or j.failure) for j in jobs)
