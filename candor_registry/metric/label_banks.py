"""One site's labels, and the small and the large side that each query sees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.closed_form import small_side_wins
from candor_registry.metric.inputs import Floats, Integers

UNKNOWN = -1


def of_other_patients(patients: Integers, chosen: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Per image, how many of the chosen images belong to other patients."""
    per_patient = np.bincount(patients[chosen], minlength=len(patients))
    others: Integers = per_patient.sum() - per_patient[patients]
    return others.astype(np.int32)


class LabelBanks:
    """All arrays but ``patients`` have shape (findings, images)."""

    def __init__(self, labels: Floats, patients: Integers) -> None:
        self.patients = np.unique(patients, return_inverse=True)[1]
        self.labels = np.ascontiguousarray(np.nan_to_num(labels, nan=UNKNOWN), dtype=np.int8)
        negatives, positives = (
            np.array(
                [of_other_patients(self.patients, finding == label) for finding in self.labels]
            )
            for label in (0, 1)
        )
        self.small_size: NDArray[Any] = np.minimum(negatives, positives)
        self.large_size: NDArray[Any] = np.maximum(negatives, positives)
        self.small_label = np.where(self.labels == UNKNOWN, self.labels, positives <= negatives)

    def discordance(self, queries: Integers, nearer: Integers, tied: Integers) -> Floats:
        """From how many large-side images are nearer than the small side's nearest, or as near."""
        labels = self.labels[:, queries]
        wins = small_side_wins(
            nearer, tied, self.large_size[:, queries], self.small_size[:, queries]
        )
        discordance = np.where(labels == self.small_label[:, queries], 1 - wins, wins)
        return np.where(labels == UNKNOWN, np.nan, discordance)
