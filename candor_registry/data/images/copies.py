"""Find exact copies of a picture, join their patients, and report labels that disagree."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from candor_registry.data.images.image_files import ImageFile
from candor_registry.errors import format_list, pluralise
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.notices import Notice


def join_exact_copies(
    files: Sequence[ImageFile], patients: Integers, labels: Mapping[str, Floats], rows: Integers
) -> tuple[Integers, list[Notice]]:
    """Return patient codes in which those who share a picture are one, and notices about it."""
    # Under any encoder a copy is its original's nearest neighbour, which would flatter the score.
    digests = [file.pixel_digest or file.digest for file in files]
    pictures, count = pd.factorize(np.array(digests, dtype=object))[0], len(files)
    links = coo_array((np.ones(count), (patients, count + pictures)), shape=(2 * count, 2 * count))
    joined = pd.factorize(connected_components(links, directed=False)[1][patients])[0]
    return joined, list(_copy_notes(pictures, patients, labels, rows))


def _copy_notes(
    pictures: Integers, patients: Integers, labels: Mapping[str, Floats], rows: Integers
) -> Iterator[Notice]:
    copied = np.bincount(pictures)[pictures] > 1
    pictures, rows = pictures[copied], rows[copied]

    def differing(values: Floats | Integers) -> Integers:
        distinct = pd.Series(values[copied]).groupby(pictures).nunique()
        return distinct.index[distinct > 1].to_numpy()

    def rows_of(found: Integers) -> list[int]:
        return [int(row) for row in rows[np.isin(pictures, found)]]

    def listed(found: Integers) -> str:
        shown = [f"rows {format_list(rows[pictures == each].tolist(), 4)}" for each in found[:8]]
        return "; ".join(shown + ["and more"] * (len(found) > 8))

    if len(shared := differing(patients)):
        text = (
            f"There are exact copies of {pluralise(len(shared), 'image')} under different patients "
            f"({listed(shared)}). Those patients count as one."
        )
        yield Notice("exact_copies", text, rows=rows_of(shared))
    conflicts = {name: found for name, each in labels.items() if len(found := differing(each))}
    if conflicts:
        found = np.unique(np.concatenate(list(conflicts.values())))
        text = (
            f"The exact copies of {pluralise(len(found), 'image')} have conflicting labels for "
            f"{format_list(list(conflicts))} ({listed(found)})."
        )
        yield Notice("copies_disagree", text, rows=rows_of(found), findings=list(conflicts))
