"""The metric's public functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from candor_registry.errors import InputError
from candor_registry.metric.bounds import check_confidence
from candor_registry.metric.discordance import discordances
from candor_registry.metric.inputs import Floats, Integers, as_embeddings, as_groups, as_labels
from candor_registry.metric.score import Score, aggregate_score


def _groups(patients: Any, sites: Any, rows: int) -> tuple[Integers, Integers]:
    return (
        np.arange(rows) if patients is None else as_groups(patients, rows, "patients"),
        np.zeros(rows, dtype=np.intp) if sites is None else as_groups(sites, rows, "sites"),
    )


def candor_score(
    embeddings: Any,
    labels: Any,
    *,
    patients: Any = None,
    sites: Any = None,
    confidence: float = 0.95,
) -> Score:
    """How often an image lies nearer to the opposite label than to its own, in equal banks.

    The score is ``(positive_rate + negative_rate) / 2`` and lies in [0, 1]: 0 is perfect and 1/2
    is chance, whatever the prevalence. All inputs are matched by position.

    Args:
        embeddings: Shape (images, dimensions). Only each row's direction matters.
        labels: Shape (images,): 1, 0, or NaN for unknown.
        patients: Shape (images,). An image is never compared with its own patient's images, and
            each patient counts once. Without it, every image is its own patient.
        sites: Shape (images,). Images are compared within their site, and a site counts if it
            has 3 positive and 3 negative patients. Without it, there is one site.
        confidence: Of each one-sided bound, in [0.5, 1).

    Raises:
        InputError: A ``ValueError`` that names the bad value.
    """
    scores = candor_scores(
        embeddings, {"labels": labels}, patients=patients, sites=sites, confidence=confidence
    )
    return scores["labels"]


def candor_scores(
    embeddings: Any,
    findings: pd.DataFrame | Mapping[Any, Any],
    *,
    patients: Any = None,
    sites: Any = None,
    confidence: float = 0.95,
) -> dict[Any, Score]:
    """`candor_score` for each column of a DataFrame, or each value of a mapping, in one pass."""
    check_confidence(confidence)
    matrix = as_embeddings(embeddings)
    names = list(findings) if isinstance(findings, pd.DataFrame | Mapping) else []
    if not names or len(set(names)) < len(names):
        raise InputError(
            "findings must be a DataFrame or a mapping of distinct names to labels, "
            "with at least one finding."
        )
    labels = np.array([as_labels(findings[name], len(matrix), repr(name)) for name in names])
    groups = _groups(patients, sites, len(matrix))
    per_image = discordances(matrix, labels, *groups)
    return {
        name: aggregate_score(per_image[index], labels[index], *groups, confidence)
        for index, name in enumerate(names)
    }


def candor_samples(
    embeddings: Any, labels: Any, *, patients: Any = None, sites: Any = None
) -> Floats:
    """Each image's discordance in [0, 1], shape (images,). Arguments as in `candor_score`.

    It is NaN where an image takes no part: its label is unknown, or its site does not count.
    """
    matrix = as_embeddings(embeddings)
    finding = as_labels(labels, len(matrix))[None]
    per_image: Floats = discordances(matrix, finding, *_groups(patients, sites, len(matrix)))[0]
    return per_image
