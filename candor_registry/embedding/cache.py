"""Embeddings on disk, keyed by the encoder's identity and each image's content."""

import logging
import os
import uuid
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from candor_registry.data.images import DECODING_RULE
from candor_registry.digests import digest_of
from candor_registry.encoders.source import EncoderSource

logger = logging.getLogger(__name__)

Vector = NDArray[np.float32]

_SCHEMA = 1
_PARAMETERS = "parameters.txt"


def cache_folder() -> Path:
    chosen = os.environ.get("CANDOR_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("candor-registry")


class EmbeddingCache:
    """One folder of shards per encoder. A shard appears whole or not at all, and never changes."""

    def __init__(self, source: EncoderSource) -> None:
        # A library's preprocessing can change between its minor releases.
        release = version(source.distribution).split(".")[:2]
        key = digest_of([source.identity, DECODING_RULE, source.library, release])
        self.folder = cache_folder() / "embeddings" / key[:32]
        self._writable = True

    @property
    def parameters(self) -> int | None:
        """The encoder's parameter count, kept so that a cached run need not load it."""
        try:
            return int((self.folder / _PARAMETERS).read_text())
        except (OSError, ValueError):
            return None

    def keep_parameters(self, count: int) -> None:
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / _PARAMETERS).write_text(str(count))

    def read(self, images: Collection[str]) -> dict[str, Vector]:
        """The stored vectors of these images, by digest."""
        missing, found = set(images), {}
        for shard in sorted(self.folder.glob("*.npz")):
            if missing:
                vectors = self._read_shard(shard, missing)
                found.update(vectors)
                missing -= vectors.keys()
        return found

    def _read_shard(self, shard: Path, wanted: set[str]) -> dict[str, Vector]:
        try:
            # A zip member's checksum is verified as it is read.
            with shard.open("rb") as file, np.load(file, allow_pickle=False) as content:
                if int(content["schema"]) > _SCHEMA:
                    logger.warning("Skipping %s: a newer candor-registry wrote it.", shard)
                    return {}
                images = [image.decode() for image in content["images"]]
                if wanted.isdisjoint(images):
                    return {}
                stored = zip(images, content["vectors"], strict=True)
                return {image: vector for image, vector in stored if image in wanted}
        except OSError as error:
            logger.warning("Skipping %s: %s.", shard, error.strerror or error)
        except (ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile):
            logger.warning("The cache file %s is damaged; its images are embedded again.", shard)
            with suppress(OSError):
                shard.unlink()
        return {}

    def write(self, vectors: Mapping[str, Vector]) -> None:
        """A cache that cannot be written costs time later, but does not stop this run."""
        if not vectors or not self._writable:
            return
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                np.savez(
                    file,
                    schema=_SCHEMA,
                    images=np.array(list(vectors), dtype="S64"),
                    vectors=np.stack(list(vectors.values())),
                )
            partial.replace(partial.with_suffix(".npz"))
        except OSError as error:
            self._writable = False
            with suppress(OSError):
                partial.unlink()
            logger.warning(
                "Embeddings are not being cached (%s: %s). Set CANDOR_CACHE_DIR to a writable "
                "folder with free space.",
                error.strerror,
                self.folder,
            )
