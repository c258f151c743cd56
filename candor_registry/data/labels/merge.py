"""One label per image from one row per reader and box."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data.settings import MergeRule
from candor_registry.metric.inputs import Floats, Integers


class Merger:
    def __init__(self, images: NDArray[Any], readers: NDArray[Any] | None, rule: MergeRule) -> None:
        """Both arrays have one item a row. Without ``readers``, each row is a reader."""
        self._rule = rule
        codes = pd.factorize(images)[0]
        who = np.arange(len(codes)) if readers is None else pd.factorize(readers)[0]
        self._votes, pairs = pd.factorize(codes * len(codes) + who)
        self._image_of_vote = pairs // len(codes)
        self.first_rows: Integers = np.unique(codes, return_index=True)[1]

    def merged(self, labels: Floats) -> Floats:
        """A reader votes for a finding with any of their rows."""
        votes = _decide(labels, self._votes, "any")
        return _decide(votes, self._image_of_vote, self._rule)


def _decide(labels: Floats, groups: Integers, rule: MergeRule) -> Floats:
    """Unknown where the unknown labels could tip it, and where a majority is tied."""
    total = np.bincount(groups)
    yes, no = (np.bincount(groups, labels == label) for label in (1, 0))
    positive, negative = {
        "any": (yes > 0, no == total),
        "majority": (2 * yes > total, 2 * no > total),
        "all": (yes == total, no > 0),
    }[rule]
    return np.where(positive, 1.0, np.where(negative, 0.0, np.nan))
