"""The metric's public functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from candor_registry.errors import InputError
from candor_registry.metric.backends.choice import requested_pass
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
    device: Any = None,
) -> Score:
    """Compute the CANDOR score of a frozen encoder's embeddings for one binary finding.

    An image's discordance is the chance that it lies nearer to an image of the opposite label than
    to one of its own, when both labels offer equally many images (see `candor_samples`). With
    ``positive_rate`` and ``negative_rate`` as its mean over the patients of each label:

        score = (positive_rate + negative_rate) / 2

    The score lies in [0, 1]: 0 is perfect and 1/2 is chance, whatever the prevalence. Inputs may
    be arrays, lists, pandas objects or tensors. They are matched by position, never by index.

    Args:
        embeddings: Shape (images, dimensions). Only each row's direction matters.
        labels: Shape (images,): 1, 0, or NaN for unknown.
        patients: Shape (images,). An image is never compared with its own patient's images, and
            each patient counts once. Without it, every image is its own patient.
        sites: Shape (images,). Images are compared within their site. One with ``p`` positive and
            ``q`` negative patients has the weight ``p * q / (p + q)``, and counts if both are at
            least 3. Without it, there is one site.
        confidence: The level of each one-sided bound, in [0.5, 1).
        device: Where the distances are computed: "cpu", "cuda" for all GPUs, one such as "cuda:1",
            or "auto" for the GPUs if there are any and the work repays them. The default is the
            GPU that holds ``embeddings``, or else the CPU. The result is the same on each.

    Returns:
        A `Score`, which also holds the bounds and the counts. It is NaN if no site counts.

    Raises:
        InputError: A ``ValueError`` that names the bad value, such as an all-zero embedding.

    Examples:
        >>> embeddings = [[9, 1], [9, 2], [9, 3], [1, 9], [2, 9], [3, 9]]
        >>> result = candor_score(embeddings, [1, 1, 1, 0, 0, 0])
        >>> result.score, round(result.upper, 2)  # perfect, but six patients prove little
        (0.0, 0.63)
    """
    options = {"patients": patients, "sites": sites, "confidence": confidence, "device": device}
    return candor_scores(embeddings, {"labels": labels}, **options)["labels"]


def candor_scores(
    embeddings: Any,
    findings: pd.DataFrame | Mapping[Any, Any],
    *,
    patients: Any = None,
    sites: Any = None,
    confidence: float = 0.95,
    device: Any = None,
) -> dict[Any, Score]:
    """Compute `candor_score` for several findings, in one pass over the distances.

    Args:
        embeddings: As in `candor_score`.
        findings: A DataFrame of shape (images, findings), or a mapping of names to labels.
        patients: As in `candor_score`.
        sites: As in `candor_score`.
        confidence: As in `candor_score`.
        device: As in `candor_score`.

    Returns:
        Each finding's `Score` by its name, in the order given.

    Examples:
        >>> findings = {"Mass": [1, 1, 1, 0, 0, 0], "Nodule": [1, 0, 1, 0, 1, 0]}
        >>> candor_scores([[1, 1]] * 6, findings)["Nodule"].score  # a constant encoder
        0.5
    """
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
    float32_pass = requested_pass(device, embeddings, groups[1], len(labels))
    per_image = discordances(matrix, labels, *groups, float32_pass)
    return {
        name: aggregate_score(per_image[index], labels[index], *groups, confidence)
        for index, name in enumerate(names)
    }


def candor_samples(
    embeddings: Any, labels: Any, *, patients: Any = None, sites: Any = None, device: Any = None
) -> Floats:
    """Compute each image's discordance, which `candor_score` averages.

    Among the other patients' images of its site, the rarer label has ``m`` images and the other
    ``n``. Of those ``n``, ``r`` are nearer than the nearest of the ``m``, and ``e`` are as near:

        rarer_wins = (C(n - r, m) + C(n - r - e, m)) / (2 * C(n, m))

    The discordance is ``1 - rarer_wins`` if the image has the rarer label, else ``rarer_wins``.

    Args:
        embeddings: As in `candor_score`.
        labels: As in `candor_score`.
        patients: As in `candor_score`.
        sites: As in `candor_score`.
        device: As in `candor_score`.

    Returns:
        Shape (images,), in [0, 1]. NaN where the label is unknown or the site does not count.

    Examples:
        >>> embeddings = [[9, 1], [9, 2], [9, 3], [1, 9], [2, 9], [3, 9], [5, 5]]
        >>> candor_samples(embeddings, [1, 1, 1, 0, 0, 0, None]).tolist()
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, nan]
    """
    matrix = as_embeddings(embeddings)
    finding = as_labels(labels, len(matrix))[None]
    groups = _groups(patients, sites, len(matrix))
    float32_pass = requested_pass(device, embeddings, groups[1], 1)
    per_image: Floats = discordances(matrix, finding, *groups, float32_pass)[0]
    return per_image
