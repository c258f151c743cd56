"""Rank correlations and differences between groups, with permutation p-values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import permutation_test, rankdata

from candor_registry.diagnostics.base import SEED, Analysis
from candor_registry.metric.inputs import Floats

MIN_ITEMS = 5
"""With four, not even a perfect order has a two-sided p-value under 0.05."""
_RESAMPLES = 5_040
_DIGITS = 9  # values that differ by rounding alone must tie


@dataclass(frozen=True, kw_only=True)
class Association(Analysis):
    """A measured relation, with its p-value and the number of items behind it."""

    p_value: float = math.nan
    count: int = 0


@dataclass(frozen=True, kw_only=True)
class GroupDifference(Association):
    """``value`` is the highest of the groups' means minus the lowest."""

    means: dict[str, float] = field(default_factory=dict)


def _p_value(values: Floats, statistic: Callable[[Floats], Floats]) -> float:
    """Return the share of orders of ``values`` whose statistic is at least the observed one."""
    test = permutation_test(
        (values,),
        lambda orders, axis: statistic(orders),
        permutation_type="pairings",
        vectorized=True,
        n_resamples=_RESAMPLES,
        alternative="greater",
        random_state=np.random.default_rng(SEED),
    )
    return float(test.pvalue)


def rank_correlation(first: Floats, second: Floats, items: str) -> Association:
    """Return Spearman's correlation over the pairs without NaN. ``items`` names what they are."""
    known = np.isfinite(first) & np.isfinite(second)
    count = int(known.sum())
    if count < MIN_ITEMS:
        return Association(reason=f"It takes {MIN_ITEMS} {items}, not {count}.", count=count)
    x, y = (rankdata(each[known].round(_DIGITS)) - (count + 1) / 2 for each in (first, second))
    if not (x.any() and y.any()):
        return Association(reason=f"The {items} all have one value.", count=count)
    return Association(
        value=float(x @ y / math.sqrt((x @ x) * (y @ y))),
        p_value=_p_value(x, lambda orders: np.abs(orders @ y)),
        count=count,
    )


def group_difference(values: Floats, groups: Sequence[str | None], items: str) -> GroupDifference:
    known = np.isfinite(values) & np.array([group is not None for group in groups], dtype=np.bool_)
    names, group = np.unique(
        [g for g, k in zip(groups, known, strict=True) if k], return_inverse=True
    )
    count = len(group)
    if count < MIN_ITEMS or np.count_nonzero(np.bincount(group) >= 2) < 2:
        reason = f"It takes {MIN_ITEMS} {items}, and two objectives that have 2 each."
        return GroupDifference(reason=reason, count=count)
    sizes = np.bincount(group)
    averaging = np.eye(len(names))[group] / sizes
    means, centred = values[known] @ averaging, values[known] - values[known].mean()

    def between_groups(orders: Floats) -> Floats:
        return np.round((orders @ averaging) ** 2 @ sizes, 14)

    return GroupDifference(
        value=float(np.ptp(means)),
        p_value=_p_value(centred.round(_DIGITS), between_groups),
        count=count,
        means=dict(zip(names.tolist(), means.tolist(), strict=True)),
    )
