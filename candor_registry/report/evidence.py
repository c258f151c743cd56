"""What a report shows beyond the result. It is small, so a candidate's vectors can be let go."""

import base64
import io
from dataclasses import dataclass

import numpy as np

from candor_registry.data.dataset import Dataset
from candor_registry.data.images.image_files import ImageFile
from candor_registry.errors import DataError
from candor_registry.gate.decision import Decision
from candor_registry.metric.score import Score
from candor_registry.metric.subgroups import site_scores
from candor_registry.report.twins import Twins, find_twins
from candor_registry.scoring import Scored

MAX_FINDINGS = 30
MAX_SITES = 24
_PICTURE_SIZE = 224


@dataclass(frozen=True)
class Evidence:
    """One candidate's scores per site, and its twins."""

    findings: list[str]
    """The findings that are shown, chosen from those that block, then those that are gated."""
    sites: list[tuple[str, dict[str, Score]]]
    """The largest counted sites by name, each with the findings for which it counts."""
    counted_sites: int
    twins: dict[str, list[Twins]]

    @property
    def images(self) -> set[int]:
        """The images that the twins show."""
        twins = [each for found in self.twins.values() for each in found]
        return {row for each in twins for row in (each.image, each.opposite.image, each.own.image)}


def gather(scored: Scored, dataset: Dataset, decision: Decision) -> Evidence:
    """Collect a candidate's evidence, for the most urgent findings and the largest sites."""
    policy = decision.policy
    assert policy is not None
    gated_first = dict.fromkeys([*policy.gated, *policy.findings])
    urgent = list(dict.fromkeys([*decision.blocking, *gated_first]))
    findings = [name for name in gated_first if name in urgent[:MAX_FINDINGS]]
    discordance = {name: scored.discordance[name] for name in findings}
    takes_part = {name: ~np.isnan(per_image) for name, per_image in discordance.items()}
    sizes = np.bincount(dataset.sites[np.any(list(takes_part.values()), axis=0)])
    # A counted site has several patients, so its name cannot be one patient's id.
    counted = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    sites, confidence = [], policy.rule.bound_confidence
    for site in counted[: MAX_SITES if policy.data.sites > 1 else 0]:
        rows = np.flatnonzero(dataset.sites == site)
        scores = site_scores(discordance, dataset.labels, dataset.patients, rows, confidence)
        sites.append((dataset.site_names[site], scores))
    twins = find_twins(scored, dataset, [name for name in findings if takes_part[name].any()])
    return Evidence(findings, sites, len(counted), twins)


def thumbnail(file: ImageFile) -> str | None:
    """Return a small JPEG without metadata as a data URI, or None if the image is unreadable."""
    try:
        image = file.load()
    except DataError:
        return None
    image.thumbnail((_PICTURE_SIZE, _PICTURE_SIZE))
    image.info.clear()  # a comment can name the patient
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(saved.getvalue()).decode()}"
