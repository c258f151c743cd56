"""Find exact copies of a picture, join their patients, and report labels that disagree."""

from collections import defaultdict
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
    places, digests = zip(*_digests(files), strict=True)
    pictures = join_groups(np.array(places), digests)[np.unique(places, return_index=True)[1]]
    return join_groups(patients, pictures), list(_copy_notes(pictures, patients, labels, rows))


def _digests(files: Sequence[ImageFile]) -> Iterator[tuple[int, str]]:
    """Yield each file's place with every digest that only its copies share."""
    whole = {n: f.facts for n, f in enumerate(files) if f.facts and f.facts.whole_digests}
    decodings = defaultdict(set)
    for facts in whole.values():
        decodings[facts.whole_digests[0]].add((facts.scale, facts.transform))
    for place, file in enumerate(files):
        yield place, file.pixel_digest or file.digest
        if place in whole:
            picture, *stored = whole[place].whole_digests
            yield from ((place, digest) for digest in stored)
            # Decoded alike from other values, two pictures are equal only by rounding or clipping.
            if not stored or len(decodings[picture]) > 1:
                yield place, picture


def join_groups(groups: Integers, keys: Sequence[str] | Integers) -> Integers:
    """Return each item's group, in codes from 0, after joining the groups that share a key."""
    codes, count = pd.factorize(np.array(keys, dtype=object))[0], len(groups)
    links = coo_array((np.ones(count), (groups, count + codes)), shape=(2 * count, 2 * count))
    joined: Integers = pd.factorize(connected_components(links, directed=False)[1][groups])[0]
    return joined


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
