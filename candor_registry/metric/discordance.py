"""Each image's discordance, for all findings in one blocked pass over each site."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.backends.counts import Float32Pass, NeighbourCounts, resolve_close_calls
from candor_registry.metric.backends.float64_pass import float64_discordance
from candor_registry.metric.distances import DistanceSpace
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.label_banks import UNKNOWN, LabelBanks

MIN_SITE_PATIENTS = 3
# Under this much work, float64 is done before the compiled pass has loaded.
COMPILED_FROM = 300_000_000
_FLOAT32_FROM_IMAGES = 256


def counted_sites(labels: Floats, patients: Integers, sites: Integers) -> NDArray[np.bool_]:
    """Return, for each site, whether it has enough patients of both labels to count."""
    patient_count, site_count = int(patients.max()) + 1, int(sites.max()) + 1
    enough = np.ones(site_count, dtype=np.bool_)
    for label in (0, 1):
        has_label = labels == label
        visits = np.unique(sites[has_label] * patient_count + patients[has_label])
        enough &= np.bincount(visits // patient_count, minlength=site_count) >= MIN_SITE_PATIENTS
    return enough


def work_of(sites: Integers, findings: int) -> int:
    """Estimate the cost of scoring, in comparisons. The distance of a pair costs about ten."""
    return int(np.square(np.bincount(sites)).sum()) * (findings + 10)


def discordances(
    embeddings: NDArray[Any],
    labels: Floats,
    patients: Integers,
    sites: Integers,
    float32_pass: Float32Pass | None = None,
) -> Floats:
    """Return each image's discordance per finding, or NaN where the image takes no part.

    ``labels`` and the result have shape (findings, images). Every ``float32_pass`` gives the same
    result. Without one, the quickest way on the CPU is taken.
    """
    fewest = 0
    if float32_pass is None and work_of(sites, len(labels)) >= COMPILED_FROM:
        from candor_registry.metric.backends.numba_pass import numba_pass

        float32_pass, fewest = numba_pass, _FLOAT32_FROM_IMAGES
    result = np.full(labels.shape, np.nan)
    counted = np.array([counted_sites(finding, patients, sites) for finding in labels])
    rows_by_site = np.split(np.argsort(sites, kind="stable"), np.cumsum(np.bincount(sites))[:-1])
    for site, rows in enumerate(rows_by_site):
        findings = np.flatnonzero(counted[:, site])
        if len(findings):
            rows = rows[~np.isnan(labels[np.ix_(findings, rows)]).all(axis=0)]
            cells = np.ix_(findings, rows)
            space = DistanceSpace(embeddings, rows)
            banks = LabelBanks(labels[cells], patients[rows])
            result[cells] = _in_site(space, banks, float32_pass if len(rows) >= fewest else None)
    return result


def _in_site(space: DistanceSpace, banks: LabelBanks, float32_pass: Float32Pass | None) -> Floats:
    if space.is_one_point:  # all tie, which would take float64 very long to find
        return np.where(banks.labels == UNKNOWN, np.nan, 0.5)
    result = np.full(banks.labels.shape, np.nan)
    unresolved = np.ones(len(space), dtype=np.bool_)

    def finish(counts: NeighbourCounts) -> None:
        result[:, counts.queries] = resolve_close_calls(space, banks, counts)
        unresolved[counts.queries] = counts.unresolved

    if float32_pass:
        float32_pass(space, banks, finish)
    if len(queries := np.flatnonzero(unresolved)):
        result[:, queries] = float64_discordance(space, banks, queries)
    return result
