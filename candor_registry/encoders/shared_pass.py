"""Take several poolings of one encoder from a single forward pass."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from candor_registry._utils.devices import choose_device
from candor_registry.encoders.base import Backbone
from candor_registry.encoders.encoder import Encoder, load_backbone, load_encoder, loading
from candor_registry.encoders.preprocessing import Pixels, noise_images
from candor_registry.encoders.settings import Pooling
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError


class PooledEncoder(NamedTuple):
    """One pooling: an encoder that may give several side by side, and this one's columns."""

    encoder: Encoder
    columns: slice


def load_poolings(
    source: EncoderSource, poolings: Sequence[Pooling], device: str | torch.device
) -> list[PooledEncoder | CandorError]:
    """Load an encoder once, and return each of its poolings or the reason why it has none such.

    Each is checked alone, as `load_encoder` would, and gives the vectors that it gives alone.
    """
    if list(poolings) == [source.settings.pooling]:
        return [PooledEncoder(load_encoder(source, device), slice(None))]
    chosen, images = choose_device(device) if isinstance(device, str) else device, noise_images()
    with loading(source):
        backbone = load_backbone(source)

    def encoder_of(passes: Sequence[Sequence[Pooling]]) -> Encoder:
        return Encoder(_side_by_side(backbone, passes), source.settings.precision, chosen)

    alone, outcomes = {}, dict[Pooling, PooledEncoder | CandorError]()
    for pooling in poolings:
        try:
            with loading(source):
                alone[pooling] = encoder_of([[pooling]]).check(source.name, images)
        except CandorError as error:
            outcomes[pooling] = error
    if alone:
        with loading(source):
            encoder = encoder_of([list(alone)])
            # A rare architecture's own pooling is not its head applied to its last features.
            if not _gives(encoder, images, np.hstack(list(alone.values()))):
                encoder = encoder_of([[pooling] for pooling in alone])
            encoder.try_channels_last(images)
        edges = pairwise([0, *accumulate(vectors.shape[1] for vectors in alone.values())])
        for pooling, (start, end) in zip(alone, edges, strict=True):
            outcomes[pooling] = PooledEncoder(encoder, slice(start, end))
    return [outcomes[pooling] for pooling in poolings]


def _gives(encoder: Encoder, images: Sequence[Image.Image], vectors: NDArray[np.float32]) -> bool:
    with suppress(Exception):
        return np.array_equal(encoder.embed([*map(encoder.preprocessor, images)]), vectors)
    return False


def _side_by_side(backbone: Backbone, passes: Sequence[Sequence[Pooling]]) -> Backbone:
    """Return a backbone that makes these passes, and joins the vectors of all their poolings."""
    forward_poolings = backbone.forward_poolings
    assert forward_poolings is not None

    def forward(pixels: Pixels) -> torch.Tensor:
        inputs = [*(deepcopy(pixels) for _ in passes[1:]), pixels]  # a model may change its input
        outputs = map(forward_poolings, inputs, passes)
        return torch.cat([vectors.float() for each in outputs for vectors in each], dim=-1)

    return replace(backbone, forward=forward)
