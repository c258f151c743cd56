"""Would another head help? What some head gets right, against what can be chosen in advance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from candor_registry.diagnostics.base import Analysis, Flags
from candor_registry.diagnostics.heads import BalancedSample, HeadPredictions


@dataclass(frozen=True)
class Errors:
    """A head's two error rates. They come together, since either can be traded for the other."""

    miss_rate: float = math.nan
    false_alarm_rate: float = math.nan

    @classmethod
    def of(cls, called: NDArray[Any], positive: Flags) -> Self:
        return cls(1 - float(called[positive].mean()), float(called[~positive].mean()))


@dataclass(frozen=True, kw_only=True)
class Panel(Analysis):
    """How a set of heads does. ``value`` is the share of positives that every one misses."""

    shuffled: float = math.nan
    heads: dict[str, Errors] = field(default_factory=dict)
    selector: Errors = Errors()
    vote: Errors = Errors()
    positives: int = 0


@dataclass(frozen=True, kw_only=True)
class Selection(Panel):
    """The panel of one candidate's heads, with that of all candidates' linear heads."""

    across_candidates: Panel = Panel(reason="It takes 2 candidates to compare their heads.")


def panel(sample: BalancedSample, heads: Mapping[str, HeadPredictions]) -> Panel:
    real = np.array([head.real for head in heads.values()])
    shuffled = np.array([head.shuffled for head in heads.values()])
    chosen = np.argmax([head.inner_accuracy for head in heads.values()], axis=0)
    majority = (np.sign(2 * real.sum(axis=0) - len(real)) + 1) / 2  # a tie counts half
    return Panel(
        value=Errors.of(real.max(axis=0), sample.positive).miss_rate,
        shuffled=Errors.of(shuffled.max(axis=0), sample.shuffled).miss_rate,
        heads={name: Errors.of(head.real, sample.positive) for name, head in heads.items()},
        selector=Errors.of(real[chosen[sample.fold], range(real.shape[1])], sample.positive),
        vote=Errors.of(majority, sample.positive),
        positives=int(sample.positive.sum()),
    )
