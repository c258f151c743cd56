"""Exact copies of a picture: they join patients, and their labels should agree."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from candor_registry.data.image_files import ImageFile
from candor_registry.errors import counted, some
from candor_registry.metric.inputs import Floats, Integers


def picture_codes(files: Sequence[ImageFile]) -> Integers:
    digests = [file.pixel_digest or file.digest for file in files]
    return pd.factorize(np.array(digests, dtype=object))[0]


def join_patients(patients: Integers, pictures: Integers) -> Integers:
    """A copy is its original's nearest neighbour under any encoder, so both are one patient."""
    count = len(patients)
    links = coo_array((np.ones(count), (patients, count + pictures)), shape=(2 * count, 2 * count))
    joined: Integers = pd.factorize(connected_components(links, directed=False)[1][patients])[0]
    return joined


def copy_notes(
    pictures: Integers, patients: Integers, labels: Mapping[str, Floats], rows: Integers
) -> Iterator[str]:
    """``patients`` are those before `join_patients`."""
    copied = np.bincount(pictures)[pictures] > 1
    pictures, rows = pictures[copied], rows[copied]

    def differing(values: Floats | Integers) -> Integers:
        distinct = pd.Series(values[copied]).groupby(pictures).nunique()
        return distinct.index[distinct > 1].to_numpy()

    def listed(found: Integers) -> str:
        shown = [f"rows {some(rows[pictures == each].tolist(), 4)}" for each in found[:8]]
        return "; ".join(shown + ["and more"] * (len(found) > 8))

    if len(shared := differing(patients)):
        yield (
            f"There are exact copies of {counted(len(shared), 'image')} under different patients "
            f"({listed(shared)}). Those patients count as one."
        )
    conflicts = {name: found for name, each in labels.items() if len(found := differing(each))}
    if conflicts:
        found = np.unique(np.concatenate(list(conflicts.values())))
        yield (
            f"The exact copies of {counted(len(found), 'image')} have conflicting labels for "
            f"{some(list(conflicts))} ({listed(found)})."
        )
