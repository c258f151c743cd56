"""Scores on a part of the data."""

from collections.abc import Mapping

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
    groups = np.unique(patients[rows], return_inverse=True)[1], np.zeros_like(rows)
    return {
        name: aggregate_score(per_image[rows], labels[name][rows], *groups, confidence)
        for name, per_image in discordance.items()
        if not np.isnan(per_image[rows]).all()
    }
