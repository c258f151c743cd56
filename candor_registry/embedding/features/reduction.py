"""Reduce one bag to its pooled vector and its digest, reading it once, in blocks."""

import hashlib

import numpy as np

from candor_registry.embedding.aggregation import aggregate_bag
from candor_registry.embedding.features.base import Array, Bag
from candor_registry.encoders.settings import Aggregate

_ROWS_PER_BLOCK = 256  # so that a block is still in the processor's cache for its second use


def reduce_bag(bag: Bag, how: Aggregate) -> tuple[Array, bytes]:
    """Return the pooled vector, and a digest of the bag's vectors in any order.

    SHA-256 of all bytes would take several times as long as reading them. So it is taken of each
    dimension's sum of the values' bits, which is exact. Its recipe never changes: it is stored.
    """
    (count, width), native = bag.shape, bag.dtype.newbyteorder("=")
    bits, wide = np.dtype(f"u{native.itemsize}"), np.result_type(native, np.float32)
    sums, parts, is_split = np.zeros(width, bits), [], count > _ROWS_PER_BLOCK
    with np.errstate(invalid="ignore", over="ignore"):  # the caller refuses what is not finite
        for start in range(0, count, _ROWS_PER_BLOCK):
            block = bag[start : start + _ROWS_PER_BLOCK].astype(native, copy=False)
            sums += block.view(bits).sum(axis=0, dtype=bits)
            if is_split:
                parts.append(block.max(axis=0) if how == "max" else block.sum(axis=0, dtype=wide))
        pooled = aggregate_bag(np.stack(parts) if is_split else block, how)
    if is_split and how == "mean":
        pooled *= len(parts) / count
    content = f"{count} ".encode() + sums.astype(bits.newbyteorder("<")).tobytes()
    return pooled, hashlib.sha256(content).digest()
