"""Does an embedding move when its finding is filled in, and more than for any such region?"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.stats import wilcoxon

from candor_registry.diagnostics.associations import MIN_ITEMS, Association, rank_correlation
from candor_registry.diagnostics.base import SIGNIFICANCE, Analysis, Flags
from candor_registry.metric.distances import unit_vectors
from candor_registry.metric.inputs import Floats

FILLING_RULE = 1
"""Part of the cache key. Raise it when `filled` gives other pixels."""

_RING = 3
_TRIES = 300
_DIGITS = 9


@dataclass(frozen=True, kw_only=True)
class ErasureRetention(Analysis):
    """The cosine similarity of an embedding before and after its finding is filled in."""

    images: int = 0
    controls: int = 0
    """How many of the images have room for a control. The next three are of those."""
    control: float = math.nan
    difference: float = math.nan
    p_value: float = math.nan
    reacts_to_finding: bool | None = None
    retention_vs_discordance: Association = field(default_factory=Association)
    size_vs_discordance: Association = field(default_factory=Association)


def _parts(region: Flags) -> list[tuple[tuple[slice, ...], Flags]]:
    """Return each connected part's bounding box, and its shape within that box."""
    numbered, _ = ndimage.label(region)
    boxes = ndimage.find_objects(numbered)
    return [(box, numbered[box] == number) for number, box in enumerate(boxes, start=1)]


def filled(pixels: NDArray[np.uint8], region: Flags) -> NDArray[np.uint8]:
    """Fill each part of the region with the median colour of the pixels around it."""
    result = pixels.copy()
    for box, shape in _parts(region):
        around = tuple(slice(max(side.start - _RING, 0), side.stop + _RING) for side in box)
        inside = region[around]
        ring = ndimage.binary_dilation(inside, iterations=_RING) & ~inside
        result[box][shape] = np.median(pixels[around][ring if ring.any() else inside], axis=0)
    return result


def control_region(region: Flags, seed: int) -> Flags | None:
    """Move each part to a random place that is clear of the region, if there is room."""
    rng, control = np.random.default_rng(seed), np.zeros_like(region)
    for _, shape in sorted(_parts(region), key=lambda part: -part[1].size):
        taken = region | control
        room = np.subtract(region.shape, shape.shape) + 1
        for top, left in rng.integers(room, size=(_TRIES, 2)):
            place = slice(top, top + shape.shape[0]), slice(left, left + shape.shape[1])
            if not (taken[place] & shape).any():
                control[place] |= shape
                break
        else:
            return None
    return control


def cosines(before: NDArray[Any], after: NDArray[Any]) -> Floats:
    similarity: Floats = np.einsum("ij,ij->i", unit_vectors(before), unit_vectors(after))
    return similarity


def erasure_retention(
    retention: Floats, control: Floats, sizes: Floats, discordance: Floats
) -> ErasureRetention:
    """Compare erased findings with controls, one per patient. A missing control is NaN."""
    has_control = ~np.isnan(control)
    differences = (retention - control)[has_control].round(_DIGITS)
    p_value, reacts = math.nan, None
    if len(differences) >= MIN_ITEMS:
        p_value = (
            float(wilcoxon(differences, alternative="less").pvalue) if differences.any() else 1
        )
        reacts = p_value < SIGNIFICANCE
    return ErasureRetention(
        value=float(retention.mean()),
        images=len(retention),
        controls=len(differences),
        control=float(control[has_control].mean()) if len(differences) else math.nan,
        difference=float(differences.mean()) if len(differences) else math.nan,
        p_value=p_value,
        reacts_to_finding=reacts,
        retention_vs_discordance=rank_correlation(retention, discordance, "erased images"),
        size_vs_discordance=rank_correlation(sizes, discordance, "erased images"),
    )
