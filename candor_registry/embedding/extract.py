"""Embed a data set's images, taking from the cache what it has."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from candor_registry.data.image_files import ImageFile
from candor_registry.embedding.cache import EmbeddingCache, Vector
from candor_registry.encoders.source import EncoderSource
from candor_registry.progress import Track

if TYPE_CHECKING:
    from candor_registry.encoders.encoder import Encoder

logger = logging.getLogger(__name__)

T = TypeVar("T")

_BATCH_SIZE = 16
_SECONDS_PER_SHARD = 20


def embed_batches(
    encoder: "Encoder", items: Sequence[T], load: Callable[[T], Image.Image]
) -> Iterator[tuple[Sequence[T], NDArray[np.float32]]]:
    """Decode the next batch while this one runs. Threads need no shared memory, unlike workers."""
    batches = [items[start : start + _BATCH_SIZE] for start in range(0, len(items), _BATCH_SIZE)]
    with ThreadPoolExecutor(min(_BATCH_SIZE, os.cpu_count() or 1)) as pool:
        started = (pool.map(lambda item: encoder.preprocess(load(item)), b) for b in batches)
        upcoming = next(started, iter(()))
        for batch in batches:
            current, upcoming = upcoming, next(started, iter(()))
            yield batch, encoder.embed(list(current))


def embed_images(
    source: EncoderSource, images: Sequence[ImageFile], device: str, track: Track
) -> NDArray[np.float32]:
    by_digest = {image.digest: image for image in images}
    cache = EmbeddingCache(source)
    vectors = cache.read(by_digest)
    # In order of content, so that no vector depends on the order of the rows.
    missing = [by_digest[digest] for digest in sorted(by_digest.keys() - vectors.keys())]
    if missing:
        vectors.update(_compute(source, missing, cache, device, track))
    else:
        logger.info("%s: all %s embeddings are in the cache.", source.label, f"{len(vectors):,}")
    return np.stack([vectors[image.digest] for image in images])


def _compute(
    source: EncoderSource,
    images: Sequence[ImageFile],
    cache: EmbeddingCache,
    device: str,
    track: Track,
) -> dict[str, Vector]:
    logger.info("Loading %s.", source.label)
    from candor_registry.encoders.encoder import load_encoder

    encoder = load_encoder(source, device)
    computed: dict[str, Vector] = {}
    unsaved: dict[str, Vector] = {}
    saved_at = time.monotonic()
    try:
        with track(f"Embedding on {encoder.device.type}", len(images)) as advance:
            for batch, vectors in embed_batches(encoder, images, ImageFile.load):
                for image, vector in zip(batch, vectors, strict=True):
                    computed[image.digest] = vector
                    if np.isfinite(vector).all():
                        unsaved[image.digest] = vector
                if time.monotonic() - saved_at > _SECONDS_PER_SHARD:
                    cache.write(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
                advance(len(batch))
    finally:
        cache.write(unsaved)
    return computed
