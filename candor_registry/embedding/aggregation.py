"""Make one vector for each case from the vectors of its images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.encoders.settings import Aggregate


def aggregate_bag(vectors: NDArray[Any], how: Aggregate) -> NDArray[np.float32]:
    """Return the mean or the element-wise maximum of one case's vectors, which are the rows."""
    pooled = vectors.max(axis=0) if how == "max" else vectors.mean(axis=0, dtype=np.float64)
    return np.asarray(pooled, dtype=np.float32)


def aggregate_cases(vectors: NDArray[Any], sizes: Sequence[int], how: Aggregate) -> NDArray[Any]:
    """Return a vector per case. ``vectors`` holds the cases in turn, with ``sizes`` rows each."""
    if len(sizes) == len(vectors):
        return vectors
    return np.stack([aggregate_bag(bag, how) for bag in np.split(vectors, np.cumsum(sizes)[:-1])])
