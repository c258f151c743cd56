"""Scores on a part of the data."""

from collections.abc import Callable, Mapping

import numpy as np

from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.score import Score, aggregate_score


def site_scores(
    discordance: Mapping[str, Floats],
    labels: Mapping[str, Floats],
    patients: Integers,
    rows: Integers,
    confidence: float,
) -> dict[str, Score]:
    """Return the scores of one site's ``rows`` alone, on each finding for which the site counts.

    No distance is needed, as images are compared within their site. Other subgroups do need them.
    """
    groups = _from_zero(patients[rows]), np.zeros_like(rows)
    return {
        name: aggregate_score(per_image[rows], labels[name][rows], *groups, confidence)
        for name, per_image in discordance.items()
        if not np.isnan(per_image[rows]).all()
    }


def subgroup_scores(
    discordance: Floats,
    labels: Floats,
    patients: Integers,
    sites: Integers,
    subgroups: Integers,
    discordance_within: Callable[[Integers], Floats],
) -> list[list[Score]]:
    """Return the scores of each subgroup's images alone, by subgroup and then by finding.

    Args:
        discordance: Of all images together, with shape (findings, images) like ``labels``.
        labels: 1, 0, or NaN for unknown.
        patients: Each image's patient, as codes from 0.
        sites: Each image's site.
        subgroups: Each image's subgroup.
        discordance_within: Computes the discordance anew, with the given codes as the sites.
    """
    parts = _from_zero(sites * (int(subgroups.max()) + 1) + subgroups)
    # Images are compared within their site, so one pass over the parts serves all subgroups.
    # If no site is split, as by test sets, the distances are the ones that are known already.
    if parts.max() > sites.max():
        discordance = discordance_within(parts)
    scores = []
    for subgroup in range(int(subgroups.max()) + 1):
        rows = np.flatnonzero(subgroups == subgroup)
        groups = _from_zero(patients[rows]), _from_zero(sites[rows])
        pairs = zip(discordance[:, rows], labels[:, rows], strict=True)
        scores.append([aggregate_score(*pair, *groups, 0.95) for pair in pairs])
    return scores


def _from_zero(codes: Integers) -> Integers:
    return np.unique(codes, return_inverse=True)[1]
