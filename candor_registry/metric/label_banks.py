"""The banks that a query is looked up in, and the expectation over all of them in closed form.

Among the other patients' images, the rarer label is the small side and the other is the large side.
The banks are the whole small side, and equally many images of the large side.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from candor_registry.metric.inputs import Floats, Integers

UNKNOWN = -1


def _bank_avoids(avoided: Integers, large: Integers, small: Integers) -> Floats:
    """Return C(large - avoided, small) / C(large, small), by logarithms since both overflow."""
    possible = large - avoided >= small
    left = np.where(possible, large - avoided, large)
    log_ratio = (gammaln(left + 1) - gammaln(large + 1)) - (
        gammaln(left - small + 1) - gammaln(large - small + 1)
    )
    return np.where(possible, np.exp(log_ratio), 0.0)


def small_side_wins(nearer: Integers, tied: Integers, large: Integers, small: Integers) -> Floats:
    """Return the chance that the small side holds the nearest image, a tie counting half.

    The large side has ``large`` images, of which a bank takes ``small``. ``nearer`` of them are
    nearer than the small side's nearest image, and ``tied`` are exactly as near.
    """
    wins = _bank_avoids(nearer, large, small)
    ties = np.nonzero(tied)
    wins[ties] = (wins[ties] + _bank_avoids((nearer + tied)[ties], large[ties], small[ties])) / 2
    return wins


def of_other_patients(patients: Integers, chosen: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Count, for each image, the chosen images that belong to other patients."""
    per_patient = np.bincount(patients[chosen], minlength=len(patients))
    others: Integers = per_patient.sum() - per_patient[patients]
    return others.astype(np.int32)


class LabelBanks:
    """One site's labels, and each query's small and large side, shaped (findings, images)."""

    def __init__(self, labels: Floats, patients: Integers) -> None:
        self.patients = np.unique(patients, return_inverse=True)[1]
        self.labels = np.ascontiguousarray(np.nan_to_num(labels, nan=UNKNOWN), dtype=np.int8)
        negatives, positives = (
            np.array([of_other_patients(self.patients, each == label) for each in self.labels])
            for label in (0, 1)
        )
        self.small_size: NDArray[Any] = np.minimum(negatives, positives)
        self.large_size: NDArray[Any] = np.maximum(negatives, positives)
        self.small_label = np.where(self.labels == UNKNOWN, self.labels, positives <= negatives)

    def discordance(self, queries: Integers, nearer: Integers, tied: Integers) -> Floats:
        """Return the queries' discordance from their counts, as `small_side_wins` takes them."""
        labels = self.labels[:, queries]
        wins = small_side_wins(
            nearer, tied, self.large_size[:, queries], self.small_size[:, queries]
        )
        discordance = np.where(labels == self.small_label[:, queries], 1 - wins, wins)
        return np.where(labels == UNKNOWN, np.nan, discordance)
