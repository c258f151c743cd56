"""The most margin that any head can give an image and its nearest opposite-label twin.

If f has Lipschitz constant L, then f(image) - f(twin) <= L * d. The margins f(image) and -f(twin)
sum to that difference, so the smaller of them is at most L * d / 2.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from candor_registry.diagnostics.base import Analysis, Points, ScoredFinding
from candor_registry.diagnostics.linear_probe import LinearHeads
from candor_registry.diagnostics.neighbours import Neighbours
from candor_registry.metric.inputs import Floats

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Spread:
    """The five-number summary of a value per image."""

    images: int = 0
    minimum: float = math.nan
    lower_quartile: float = math.nan
    median: float = math.nan
    upper_quartile: float = math.nan
    maximum: float = math.nan

    @classmethod
    def of(cls, values: Floats) -> Self:
        quantiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist() if len(values) else []
        return cls(len(values), *quantiles)


@dataclass(frozen=True, kw_only=True)
class MarginCap(Analysis):
    """The positives' caps, d / 2, beside the linear head's margins. ``value`` is their median."""

    discordant: Spread = Spread()
    other: Spread = Spread()
    lipschitz: list[float] = field(default_factory=list)
    head_margin: Spread = Spread()
    """The smaller of a pair's margins, over L: in the units of d / 2."""
    share_of_cap: Spread = Spread()
    violations: int | None = None


def margin_cap(
    points: Points, finding: ScoredFinding, neighbours: Neighbours, heads: LinearHeads | None
) -> MarginCap:
    images = finding.positives
    twins = neighbours.twin[images]
    caps = np.linalg.norm(points[images].astype(np.float64) - points[twins], axis=1) / 2
    discordant = finding.discordance[images] > 0.5 + _ROUNDING
    geometry = MarginCap(
        value=float(np.median(caps)),
        discordant=Spread.of(caps[discordant]),
        other=Spread.of(caps[~discordant]),
    )
    if heads is None or not heads.lipschitz.all():
        return geometry
    folds = heads.fold[images]  # one head judges both, and it never saw the positive
    smaller = np.minimum(heads.outputs(points, images, folds), -heads.outputs(points, twins, folds))
    margins = smaller / heads.lipschitz[folds]
    return replace(
        geometry,
        lipschitz=heads.lipschitz.tolist(),
        head_margin=Spread.of(margins),
        share_of_cap=Spread.of(margins[caps > 0] / caps[caps > 0]),
        violations=int(np.count_nonzero(margins > caps + _ROUNDING)),
    )
