"""Merge the rows of an image, one per reader or box, into one label per finding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data.settings import MergeRule
from candor_registry.metric.inputs import Floats, Integers


def merge_labels(
    labels: Mapping[str, Floats],
    images: NDArray[Any],
    readers: NDArray[Any] | None,
    rule: MergeRule,
) -> dict[str, Floats]:
    """Return one label per image, in order of first row. Without ``readers``, each row is one."""
    codes = pd.factorize(images)[0]
    who = np.arange(len(codes)) if readers is None else pd.factorize(readers)[0]
    votes, pairs = pd.factorize(codes * len(codes) + who)
    return {  # a reader votes for a finding with any of their rows
        name: decide_labels(decide_labels(values, votes, "any"), pairs // len(codes), rule)
        for name, values in labels.items()
    }


def decide_labels(labels: Floats, groups: Integers, rule: MergeRule) -> Floats:
    """Return each group's label. It is unknown in a tie, or if unknown labels could tip it."""
    total = np.bincount(groups)
    yes, no = (np.bincount(groups, labels == label) for label in (1, 0))
    positive, negative = {
        "any": (yes > 0, no == total),
        "majority": (2 * yes > total, 2 * no > total),
        "all": (yes == total, no > 0),
    }[rule]
    return np.where(positive, 1.0, np.where(negative, 0.0, np.nan))
