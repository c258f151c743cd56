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

_COMMON_ABOVE = 10
"""A picture in more cases than this is taken for a blank tile or a placeholder."""
_SHARE_OF_A_COPY = 0.1
_SHARE_OF_A_COMMON_COPY = 0.75


def join_exact_copies(
    files: Sequence[ImageFile],
    case_of_file: Integers,
    patients: Integers,
    labels: Mapping[str, Floats],
    rows: Integers,
) -> tuple[Integers, list[Notice]]:
    """Return patient codes in which those with copies of one case are one, and notices about it.

    ``patients``, ``labels`` and ``rows`` have an item for each case.
    """
    # Under any encoder a copy is its original's nearest neighbour, which would flatter the score.
    places, digests = zip(*_digests(files), strict=True)
    pictures = join_groups(np.array(places), digests)[np.unique(places, return_index=True)[1]]
    is_flat = len(files) == len(patients)
    originals = pictures if is_flat else copied_cases(case_of_file, pictures)
    notes = _copy_notes(originals, patients, labels, rows, "image" if is_flat else "case")
    return join_groups(patients, originals), list(notes)


def copied_cases(cases: Integers, pictures: Integers) -> Integers:
    """Return a code for each case, equal for copies, given each file's case and picture.

    Two cases are copies if they share a tenth of the smaller one's distinct pictures. Common
    pictures do not count, or a blank tile would chain all slides. But a case that has little else
    may itself have been copied that often, so they do count among such cases.
    """
    holds = (coo_array((np.ones(len(cases)), (cases, pictures))).tocsr() > 0).astype(np.intp)
    sizes, is_common = holds.sum(axis=1), holds.sum(axis=0) > _COMMON_ABOVE
    rare, common = holds[:, ~is_common], holds[:, is_common].tocoo()
    pairs = (rare @ rare.T).tocoo()
    is_copy = pairs.data / np.minimum(sizes[pairs.row], sizes[pairs.col]) >= _SHARE_OF_A_COPY
    has_little_else = (common.sum(axis=1) / sizes > _SHARE_OF_A_COMMON_COPY)[common.row]
    # The graph's nodes are the cases, and then the common pictures.
    starts = np.append(pairs.row[is_copy], common.row[has_little_else])
    ends = np.append(pairs.col[is_copy], len(sizes) + common.col[has_little_else])
    links = coo_array((np.ones(len(starts)), (starts, ends)), shape=(sum(common.shape),) * 2)
    codes: Integers = connected_components(links, directed=False)[1][: len(sizes)]
    return codes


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
    pictures: Integers, patients: Integers, labels: Mapping[str, Floats], rows: Integers, unit: str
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

    extent = ", whole or in part," if unit == "case" else ""
    if len(shared := differing(patients)):
        text = (
            f"There are exact copies of {pluralise(len(shared), unit)}{extent} under different "
            f"patients ({listed(shared)}). Those patients count as one."
        )
        yield Notice("exact_copies", text, rows=rows_of(shared))
    conflicts = {name: found for name, each in labels.items() if len(found := differing(each))}
    if conflicts:
        found = np.unique(np.concatenate(list(conflicts.values())))
        text = (
            f"The exact copies of {pluralise(len(found), unit)} have conflicting labels for "
            f"{format_list(list(conflicts))} ({listed(found)})."
        )
        yield Notice("copies_disagree", text, rows=rows_of(found), findings=list(conflicts))
