"""Across candidates: does the score go with size, age or training objective?"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from candor_registry.diagnostics.associations import (
    Association,
    GroupDifference,
    group_difference,
    rank_correlation,
)
from candor_registry.diagnostics.base import Analysis


@dataclass(frozen=True)
class Traits:
    """What is known of an encoder besides its scores."""

    weights: str
    """Equal for candidates that differ only in their settings."""
    parameters: int | None = None
    released: date | None = None
    objective: str | None = None


@dataclass(frozen=True, kw_only=True)
class Trends(Analysis):
    """How the score relates to each trait. ``value`` is that of ``parameters``."""

    parameters: Association
    released: Association
    objective: GroupDifference


def trends(candidates: Sequence[Traits], scores: Sequence[float]) -> Trends:
    """Relate the scores to the traits. Candidates with the same weights count as one."""
    by_weights = defaultdict(list)
    for index, candidate in enumerate(candidates):
        by_weights[candidate.weights].append(index)
    means = np.array([np.mean([scores[i] for i in same]) for same in by_weights.values()])

    def trait(name: str) -> list[Any]:
        given = ((getattr(candidates[i], name) for i in same) for same in by_weights.values())
        return [next(filter(None, values), None) for values in given]

    sizes = np.array([count or math.nan for count in trait("parameters")], dtype=np.float64)
    days = np.array([day.toordinal() if day else math.nan for day in trait("released")])
    objectives = [text and text.casefold() for text in trait("objective")]
    parameters = rank_correlation(sizes, means, "scored encoders of known size")
    return Trends(
        value=parameters.value,
        reason=parameters.reason,
        parameters=parameters,
        released=rank_correlation(days, means, "scored encoders with a `released` date"),
        objective=group_difference(means, objectives, "scored encoders with an `objective`"),
    )
