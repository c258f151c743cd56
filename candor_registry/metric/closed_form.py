"""The expectation over all banks of equal size, in closed form."""

import numpy as np
from scipy.special import gammaln

from candor_registry.metric.inputs import Floats, Integers


def _bank_avoids(avoided: Integers, large: Integers, small: Integers) -> Floats:
    """C(large - avoided, small) / C(large, small), by logarithms since both overflow."""
    possible = large - avoided >= small
    left = np.where(possible, large - avoided, large)
    log_ratio = (gammaln(left + 1) - gammaln(large + 1)) - (
        gammaln(left - small + 1) - gammaln(large - small + 1)
    )
    return np.where(possible, np.exp(log_ratio), 0.0)


def small_side_wins(nearer: Integers, tied: Integers, large: Integers, small: Integers) -> Floats:
    """The chance that the small side holds the nearest image, a tie counting half.

    The large side has ``large`` images, of which a bank takes ``small``. ``nearer`` of them are
    nearer than the small side's nearest image, and ``tied`` are exactly as near.
    """
    wins = _bank_avoids(nearer, large, small)
    ties = np.nonzero(tied)
    wins[ties] = (wins[ties] + _bank_avoids((nearer + tied)[ties], large[ties], small[ties])) / 2
    return wins
