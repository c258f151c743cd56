"""Join the patients whose cases have the same features, as those who share an image are joined."""

from dataclasses import replace

import numpy as np
import pandas as pd

from candor_registry.data.dataset import Dataset
from candor_registry.data.images.copies import copied_cases, join_groups
from candor_registry.data.tables.table import name_rows
from candor_registry.embedding.features.pooling import PooledFeatures
from candor_registry.notices import Notice


def join_copies(
    name: str, pooled: PooledFeatures, dataset: Dataset
) -> tuple[Dataset, list[Notice]]:
    """Return the data with those patients as one, and a notice if there are any.

    A copy is its original's nearest neighbour, so across patients it lets any features pass.
    """
    owners, digests, sizes = zip(*pooled.contents, strict=True)
    cases, bags = np.array(owners), pd.factorize(np.array(digests, dtype=object))[0]
    # One vector may be a blank tile's, and is judged as an image is. A shared slide always counts.
    slides = np.where(np.array(sizes) > 1, bags, len(bags) + cases)
    originals = join_groups(copied_cases(cases, bags)[cases], slides)
    originals = originals[np.unique(cases, return_index=True)[1]]
    is_shared = pd.Series(dataset.patients).groupby(originals).transform("nunique").to_numpy() > 1
    if not is_shared.any():
        return dataset, []
    patients, rows = join_groups(dataset.patients, originals), np.flatnonzero(is_shared)
    shown = name_rows(dataset.row_names[rows])
    text = (
        f"In {name}, cases of different patients have the same features ({shown}). "
        "Those patients count as one."
    )
    notice = Notice("exact_copies", text, name, rows=dataset.rows[rows].tolist())
    return replace(dataset, patients=patients), [notice]
