"""Embeddings on disk, keyed by the encoder's identity and each image's content."""

import json
import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from candor_registry._utils.cache_files import (
    DamagedFileError,
    NewerFileError,
    atomic_write,
    cache_folder,
    read_arrays,
    write_arrays,
)
from candor_registry._utils.digests import digest_of
from candor_registry.data.images.decoding import DECODING_RULE
from candor_registry.encoders.settings import display_name
from candor_registry.encoders.source import EncoderSource

logger = logging.getLogger(__name__)

Vectors = NDArray[np.float32]

ABOUT = "about.json"
PARAMETERS = "parameters.txt"
_CHECKED = "weights-checked"


def embeddings_folder() -> Path:
    return cache_folder() / "embeddings"


def cache_key(source: EncoderSource) -> str:
    """Return the name of the encoder's folder: a digest of all that decides its vectors."""
    # A library's preprocessing can change between its minor releases.
    release = version(source.distribution).split(".")[:2]
    loader = source.library if source.random_seed is None else "untrained"
    if source.backend.runs_remote_code and source.settings.trust_remote_code:
        loader += ", buffers restored"  # 0.1.0 could leave them uninitialised
    return digest_of([source.image_vectors_key, DECODING_RULE, loader, release])[:32]


def read_shard(shard: Path) -> tuple[list[str], Vectors]:
    """Return a shard's image digests and their vectors."""
    images, vectors = read_arrays(shard, "images", "vectors")
    if images.dtype.kind != "S" or vectors.dtype != np.float32 or vectors.ndim != 2:
        raise DamagedFileError
    return [image.decode(errors="replace") for image in images.tolist()], vectors


class EmbeddingCache:
    """One encoder's cached vectors, in shards that never change, so that runs need no lock."""

    def __init__(self, source: EncoderSource) -> None:
        self.folder = embeddings_folder() / cache_key(source)
        settings = {k: v for k, v in source.settings.changed().items() if k != "aggregate"}
        label = display_name(source.name, settings)
        self._about = {"schema": 1, "encoder": label, "revision": source.revision}
        self._seen: set[Path] = set()
        self._writable = True
        if self.folder.is_dir():
            self._mark_used()

    def _mark_used(self) -> None:
        """Label the folder for `cache info`, and set its time to that of this use."""
        with suppress(OSError):
            if not (self.folder / ABOUT).exists():
                atomic_write(self.folder / ABOUT, json.dumps(self._about).encode())
            os.utime(self.folder)

    @property
    def parameters(self) -> int | None:
        """The encoder's parameter count, kept so that a cached run need not load it."""
        try:
            return int((self.folder / PARAMETERS).read_text())
        except (OSError, ValueError):
            return None

    def save_parameters(self, count: int) -> None:
        with suppress(OSError):
            atomic_write(self.folder / PARAMETERS, str(count).encode())

    @property
    def is_checked(self) -> bool:
        """Whether the encoder has loaded since unused weights are refused, which 0.1.0 allowed."""
        return (self.folder / _CHECKED).exists()

    def mark_checked(self) -> None:
        with suppress(OSError):
            atomic_write(self.folder / _CHECKED, b"")

    def new_shards(self) -> Iterator[tuple[list[str], Vectors]]:
        """Yield the image digests and vectors of each shard that is not yet read or written."""
        for shard in sorted(set(self.folder.glob("*.npz")) - self._seen):
            self._seen.add(shard)
            try:
                yield read_shard(shard)
            except FileNotFoundError:
                pass  # pruned just now
            except OSError as error:
                logger.warning("Skipping %s: %s.", shard, error.strerror or error)
            except NewerFileError:
                logger.warning("Skipping %s: a newer candor-registry wrote it.", shard)
            except DamagedFileError:
                logger.warning(
                    "The cache file %s is damaged; its images are embedded again.", shard
                )
                with suppress(OSError):
                    shard.unlink()

    def write(self, images: Sequence[str], vectors: Vectors) -> None:
        """Add a shard. If the cache cannot be written, warn once and let the run go on."""
        if not self._writable:
            return
        shard = self.folder / f"{uuid.uuid4().hex}.npz"
        self._seen.add(shard)
        try:
            write_arrays(shard, images=np.array(images, dtype="S64"), vectors=vectors)
            self._mark_used()
        except OSError as error:
            self._writable = False
            logger.warning(
                "Embeddings are not being cached (%s: %s). Set CANDOR_CACHE_DIR to a writable "
                "folder with free space.",
                error.strerror,
                self.folder,
            )
