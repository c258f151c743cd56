"""What decoding shows of one image: digests that find its copies, its scale and its contrast.

These are needed before any encoder runs, so they come from as few of the image's rows as will do.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.images.decoding import Content, decode_compactly, decode_picture
from candor_registry.data.images.pixels import (
    EIGHT_BITS,
    UNSTATED,
    Decoding,
    Picture,
    Scale,
    UndecodableError,
    Window,
)
from candor_registry.data.images.top_rows import rows_in

SHARES = (1 / 32, 1 / 4, 1 / 2, 1)
"""The parts of an image, from the top, that are decoded in turn while it could be a copy."""
WHOLE = len(SHARES) - 1

_FEW_GREYS = 24
_NARROW_BAND = 32
_SAMPLED_VALUES = 65_536


class VolumeFacts(NamedTuple):
    """What is known of a volume or clip. A series' files go by their place in its folder."""

    kind: str
    slices: int  # that are embedded
    first_file: int | None  # whose headers stand for the series
    left_out: list[tuple[int, str]]  # with the reason


class PixelFacts(NamedTuple):
    """What is known of an image's pixels. It names no patient, so it can be cached."""

    digests: list[list[str]]  # by stage so far: of the picture, then of the stored values
    scale: Scale
    transform: str
    flat: bool  # whether decoding took its contrast
    usual_range: Window | None  # of its values, if it is flat or its scale is not stated
    corrected: bool  # whether the first release gave other pixels
    volume: VolumeFacts | None = None

    @property
    def whole_digests(self) -> list[str]:
        """The digests of all its pixels. An image that was not decoded whole has no copy."""
        return self.digests[WHOLE] if len(self.digests) > WHOLE else []

    def text(self) -> str:
        return json.dumps(self if self.volume else self[:-1], separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> "PixelFacts":
        digests, scale, transform, flat, usual, corrected, *rest = json.loads(text)
        usual, volume = usual and tuple(usual), VolumeFacts(*rest[0]) if rest else None
        return cls(digests, Scale(*scale), transform, flat, usual, corrected, volume)


def examine(content: Content, decoding: Decoding, stage: int) -> PixelFacts:
    """Decode the image at least as far as ``stage``, and further until it shows contrast."""
    picture = decode_picture(content, decoding, SHARES[stage])
    few_greys = has_few_greys(picture)
    if picture.full_height and few_greys:
        return examine(content, decoding, stage + 1)
    arrays = _arrays(picture)
    digests = [
        [_digest(each, picture.full_height or len(each), share) for each in arrays]
        for share in (SHARES[: stage + 1] if picture.full_height else SHARES)
    ]
    flat = few_greys and is_flat(picture)
    usual = usual_range(picture) if flat or picture.scale.source in UNSTATED else None
    return PixelFacts(
        digests,
        picture.scale,
        picture.transform,
        flat,
        usual,
        _is_corrected(picture, content, decoding),
    )


def possible_copies(known: Mapping[str, PixelFacts], stage: int) -> set[str]:
    """Return the files, by digest, that match another up to ``stage`` and are known no further."""
    holders = defaultdict(list)
    for file, facts in known.items():
        for digest in set(facts.digests[stage]) if len(facts.digests) > stage else ():
            holders[digest].append(file)
    shared = (file for files in holders.values() if len(files) > 1 for file in files)
    return {file for file in shared if len(known[file].digests) == stage + 1}


def whole_digests(picture: Picture) -> list[str]:
    """Return the digests of all of a picture's pixels, as `PixelFacts.digests` holds them."""
    return [_digest(each, len(each), 1) for each in _arrays(picture)]


def _arrays(picture: Picture) -> list[NDArray[Any]]:
    return [np.asarray(picture.image), *([] if picture.stored is None else [picture.stored])]


def _digest(pixels: NDArray[Any], height: int, share: float) -> str:
    """Digest the top rows, alike for grey and grey RGB, and for any type that holds the values."""
    top = pixels[: rows_in(height, share)]
    if top.ndim == 3 and all(np.array_equal(top[..., 0], top[..., each]) for each in (1, 2)):
        top = top[..., 0]
    digest = hashlib.sha256(f"{height} {top.shape}".encode())
    digest.update(np.ascontiguousarray(top, np.uint8 if top.dtype == np.uint8 else np.float32).data)
    return digest.hexdigest()[: 32 if share == 1 else 12]  # a false match in a part costs only time


def _grey_counts(picture: Picture) -> NDArray[Any]:
    counts: NDArray[Any] = np.reshape(picture.image.histogram(), (-1, 256)).sum(axis=0)
    return counts


def has_few_greys(picture: Picture) -> bool:
    is_scaled = picture.values is not None and picture.scale != EIGHT_BITS
    return is_scaled and int(np.count_nonzero(_grey_counts(picture))) <= _FEW_GREYS


def is_flat(picture: Picture) -> bool:
    """Return whether many values became a narrow band of greys, apart from black and white.

    A blank image is not flat in this sense: it had no contrast to lose.
    """
    assert picture.values is not None
    counts = _grey_counts(picture)
    if len(np.unique(picture.values)) < 2 * np.count_nonzero(counts):
        return False
    between = np.cumsum(counts[1:-1])
    darkest, brightest = np.searchsorted(between, between[-1] * np.array([0.01, 0.99]))
    return bool(brightest - darkest < _NARROW_BAND)


def usual_range(picture: Picture) -> Window:
    """Return the range of most values. The two extremes are often padding or a marker."""
    assert picture.values is not None
    values = picture.values.ravel()
    values = values[:: (len(values) // _SAMPLED_VALUES) | 1].astype(np.float64)
    inner = values[(values > values.min()) & (values < values.max())]
    low, high = np.percentile(inner if inner.size and np.ptp(inner) else values, [0.5, 99.5])
    return float(low), float(high)


def _is_corrected(picture: Picture, content: Content, decoding: Decoding) -> bool:
    if decoding.window or not picture.may_be_corrected:  # the first release had no `window`
        return False
    try:
        former = decode_compactly(content, replace(decoding, first_release=True))
    except UndecodableError:
        return True
    return not np.array_equal(np.asarray(former), np.asarray(picture.image))
