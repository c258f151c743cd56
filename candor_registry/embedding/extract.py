"""Embed a data set's images, taking from the cache what it has."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from candor_registry.data.image_files import ImageFile
from candor_registry.embedding.by_path import PathEncoder
from candor_registry.embedding.cache import EmbeddingCache, Vector
from candor_registry.encoders.probe import not_finite, probe
from candor_registry.encoders.settings import ModuleCandidate, Precision
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import InputError
from candor_registry.progress import Track

if TYPE_CHECKING:
    from candor_registry.encoders.encoder import Encoder

logger = logging.getLogger(__name__)

T = TypeVar("T")

_BATCH_SIZE = 16
_SECONDS_PER_SHARD = 20


@dataclass(frozen=True)
class Embeddings:
    vectors: NDArray[np.float32]
    parameters: int | None
    """The encoder's count, if it is known."""


def _batched(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _BATCH_SIZE] for start in range(0, len(items), _BATCH_SIZE)]


def embed_batches(
    encoder: "Encoder", items: Sequence[T], load: Callable[[T], Image.Image]
) -> Iterator[tuple[Sequence[T], NDArray[np.float32]]]:
    """Decode the next batch while this one runs. Threads need no shared memory, unlike workers."""
    batches = _batched(items)
    with ThreadPoolExecutor(min(_BATCH_SIZE, os.cpu_count() or 1)) as pool:
        started = (pool.map(lambda item: encoder.preprocess(load(item)), b) for b in batches)
        upcoming = next(started, iter(()))
        for batch in batches:
            current, upcoming = upcoming, next(started, iter(()))
            yield batch, encoder.embed(list(current))


def embed_with_source(
    source: EncoderSource, images: Sequence[ImageFile], device: str, track: Track
) -> Embeddings:
    cache = EmbeddingCache(source)
    vectors, parameters = cache.read({image.digest for image in images}), cache.parameters
    if missing := [image for image in _distinct(images) if image.digest not in vectors]:
        logger.info("Loading %s.", source.label)
        if source.library == "pyfunc":
            work = _by_path(source, missing, images)
        else:
            from candor_registry.encoders.encoder import load_encoder

            encoder = load_encoder(source, device)
            parameters, work = encoder.parameters, _by_pixels(encoder, missing)
            cache.keep_parameters(parameters)
        vectors |= _compute(work, source.name, source.settings.precision, cache.write, track)
    else:
        logger.info("%s: all %s embeddings are in the cache.", source.label, f"{len(vectors):,}")
    return Embeddings(np.stack([vectors[image.digest] for image in images]), parameters)


def embed_with_module(
    candidate: ModuleCandidate, images: Sequence[ImageFile], device: str, track: Track
) -> Embeddings:
    from candor_registry.encoders.in_memory import borrowed

    samples = [image.load() for image in _distinct(images)[:2]]
    with borrowed(candidate, device, samples) as encoder:
        work = _by_pixels(encoder, _distinct(images))
        vectors = _compute(work, candidate.label, candidate.precision, lambda _: None, track)
    return Embeddings(np.stack([vectors[image.digest] for image in images]), encoder.parameters)


def _distinct(images: Sequence[ImageFile]) -> list[ImageFile]:
    """In order of content, so that no vector depends on the order of the rows."""
    by_digest = {image.digest: image for image in images}
    return [by_digest[digest] for digest in sorted(by_digest)]


@dataclass(frozen=True)
class _Work:
    description: str
    total: int
    batches: Iterator[tuple[Sequence[ImageFile], NDArray[np.float32]]]


def _by_pixels(encoder: "Encoder", images: Sequence[ImageFile]) -> _Work:
    batches = embed_batches(encoder, images, lambda image: image.load())
    return _Work(f"Embedding on {encoder.device.type}", len(images), batches)


def _by_path(
    source: EncoderSource, images: Sequence[ImageFile], samples: Sequence[ImageFile]
) -> _Work:
    encoder = PathEncoder(source)
    # With real images, since the model may read no other format than theirs.
    probe(source.name, encoder.embed, lambda: _distinct(samples)[:3])
    return _Work("Embedding", len(images), ((b, encoder.embed(b)) for b in _batched(images)))


def _compute(
    work: _Work,
    name: str,
    precision: Precision,
    save: Callable[[dict[str, Vector]], None],
    track: Track,
) -> dict[str, Vector]:
    computed: dict[str, Vector] = {}
    unsaved: dict[str, Vector] = {}
    saved_at = time.monotonic()
    try:
        with track(work.description, work.total) as advance:
            for batch, vectors in work.batches:
                if len(vectors) != len(batch):
                    raise InputError(
                        f"{name} gives {len(vectors)} vectors for {len(batch)} images. "
                        "It must not skip or add any."
                    )
                for image, vector in zip(batch, vectors, strict=True):
                    if not np.isfinite(vector).all():
                        raise not_finite(name, precision, f" for {image.name}")
                    computed[image.digest] = unsaved[image.digest] = vector
                if time.monotonic() - saved_at > _SECONDS_PER_SHARD:
                    save(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
                advance(len(batch))
    finally:
        save(unsaved)
    return computed
