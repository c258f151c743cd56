"""The most discordant positives, each with its nearest case of either label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry._utils.faiss_search import nearest_allowed
from candor_registry.data.dataset import Dataset
from candor_registry.metric.distances import unit_vectors
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.scoring import Scored

PER_FINDING = 4
# Small enough to stay in the processor's cache while every query passes over it.
_CHUNK = 1024


@dataclass(frozen=True)
class Neighbour:
    """A case, by its place in the data set, with its cosine distance from the query."""

    image: int
    distance: float


@dataclass(frozen=True)
class Twins:
    """A discordant positive, with its nearest negative (``opposite``) and positive (``own``)."""

    image: int
    discordance: float
    opposite: Neighbour
    own: Neighbour


def _most_discordant(discordance: Floats, dataset: Dataset, finding: str) -> Integers:
    """Return the worst positives that lie nearer to the negatives, one per patient."""
    images = np.flatnonzero((dataset.labels[finding] == 1) & (discordance > 0.5 + 1e-9))
    images = images[np.argsort(-discordance[images], kind="stable")]
    firsts = np.sort(np.unique(dataset.patients[images], return_index=True)[1])
    return images[firsts[:PER_FINDING]]


def _search_site(
    vectors: NDArray[Any], dataset: Dataset, site: int, asked: Sequence[tuple[str, int]]
) -> list[tuple[Neighbour, Neighbour]]:
    """Return, for each (finding, image), the nearest negative and positive of another patient."""
    queries = np.repeat([image for _, image in asked], 2)
    points = unit_vectors(vectors[queries])
    # Centred, or float32 would lose the small distances between alike vectors.
    centre = points.mean(axis=0)
    centred = (points - centre).astype(np.float32)
    best, nearest = np.full(len(queries), np.inf), np.full(len(queries), -1)
    members = np.flatnonzero(dataset.sites == site)
    for start in range(0, len(members), _CHUNK):
        chunk = members[start : start + _CHUNK]
        allowed = np.array(
            [dataset.labels[name][chunk] == label for name, _ in asked for label in (0, 1)]
        )
        allowed &= dataset.patients[queries, None] != dataset.patients[chunk]
        bank = (unit_vectors(vectors[chunk]) - centre).astype(np.float32)
        distances, found = nearest_allowed(centred, bank, allowed)
        nearer = distances < best
        best[nearer], nearest[nearer] = distances[nearer], chunk[found[nearer]]
    both = [Neighbour(*each) for each in zip(nearest.tolist(), (best / 2).tolist(), strict=True)]
    return list(zip(both[::2], both[1::2], strict=True))


def find_twins(scored: Scored, dataset: Dataset, findings: Sequence[str]) -> dict[str, list[Twins]]:
    """Find each finding's twins, in one pass over the sites that hold them."""
    asked = [
        (name, int(image))
        for name in findings
        for image in _most_discordant(scored.discordance[name], dataset, name)
    ]
    found: dict[tuple[str, int], tuple[Neighbour, Neighbour]] = {}
    for site in {int(dataset.sites[image]) for _, image in asked}:
        here = [each for each in asked if dataset.sites[each[1]] == site]
        found.update(zip(here, _search_site(scored.vectors, dataset, site, here), strict=True))
    twins: dict[str, list[Twins]] = {name: [] for name in findings}
    for name, image in asked:
        discordance = float(scored.discordance[name][image])
        twins[name].append(Twins(image, discordance, *found[name, image]))
    return twins
