"""Make one vector for each case from the vectors of its images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.dataset import Dataset
from candor_registry.embedding.embedder import Embedder, Embeddings
from candor_registry.encoders.settings import Aggregate
from candor_registry.metric.inputs import Integers

if TYPE_CHECKING:
    from candor_registry.embedding.source import EmbeddingSource


@dataclass(frozen=True, kw_only=True)
class CaseEmbeddings(Embeddings):
    """One vector for each case, with the number of vectors that were pooled into it."""

    bag_sizes: Integers


def embed_cases(
    source: "EmbeddingSource", dataset: Dataset, embedder: Embedder, how: Aggregate
) -> CaseEmbeddings:
    """Return a source's vector for each case. ``embedder`` holds `Dataset.all_images`."""
    if source.encoder:  # a version holds its own settings, which its entry does not repeat
        how = source.encoder.settings.aggregate
    embedded = source.embed(dataset, embedder)
    if isinstance(embedded, CaseEmbeddings):
        return embedded
    if source.needs_images:
        return pool_images(embedded, dataset, how)
    sizes = np.ones(len(dataset), np.intp)
    return CaseEmbeddings(embedded.vectors, embedded.parameters, bag_sizes=sizes)


def pool_images(embedded: Embeddings, dataset: Dataset, how: Aggregate) -> CaseEmbeddings:
    """Pool the vectors of `Dataset.all_images` into one for each case."""
    sizes = [len(images) for images in dataset.case_images or ()]
    assert sum(sizes) == len(embedded.vectors)
    vectors = aggregate_cases(embedded.vectors, sizes, how)
    return CaseEmbeddings(vectors, embedded.parameters, bag_sizes=np.array(sizes))


def pool_rows(
    vectors: NDArray[Any], positions: Integers, dataset: Dataset, how: Aggregate
) -> CaseEmbeddings:
    """Pool ready vectors into one for each case, reading one case's at a time.

    ``positions`` says where in ``vectors`` each row of `Dataset.table` has its vector. An image
    with several rows counts once.
    """
    counted = ~dataset.repeats_image
    cases = dataset.case_of_row[counted]
    sizes, ordered = np.bincount(cases), positions[counted][np.argsort(cases, kind="stable")]
    if len(sizes) < len(ordered):
        bags = np.split(ordered, np.cumsum(sizes)[:-1])
        vectors = np.stack([aggregate_bag(vectors[bag], how) for bag in bags])
    elif not np.array_equal(ordered, np.arange(len(vectors))):  # or a mapped file stays one
        vectors = vectors[ordered]
    return CaseEmbeddings(vectors, None, bag_sizes=sizes)


def aggregate_bag(vectors: NDArray[Any], how: Aggregate) -> NDArray[np.float32]:
    """Return the mean or the element-wise maximum of one case's vectors, which are the rows."""
    pooled = vectors.max(axis=0) if how == "max" else vectors.mean(axis=0, dtype=np.float64)
    return np.asarray(pooled, dtype=np.float32)


def aggregate_cases(vectors: NDArray[Any], sizes: Sequence[int], how: Aggregate) -> NDArray[Any]:
    """Return a vector per case. ``vectors`` holds the cases in turn, with ``sizes`` rows each."""
    if len(sizes) == len(vectors):
        return vectors
    return np.stack([aggregate_bag(bag, how) for bag in np.split(vectors, np.cumsum(sizes)[:-1])])
