"""What a report shows beyond the result. It is small, so a candidate's vectors can be let go."""

import base64
import io
from dataclasses import dataclass

import numpy as np

from candor_registry.data.dataset import Dataset
from candor_registry.data.images.image_files import ImageFile
from candor_registry.errors import DataError
from candor_registry.gate.decision import Decision
from candor_registry.metric.score import Score, aggregate_score
from candor_registry.report.twins import Twins, find_twins
from candor_registry.scoring import Scored

MAX_FINDINGS = 30
MAX_SITES = 24
_PICTURE_SIZE = 224


@dataclass(frozen=True)
class Evidence:
    findings: list[str]
    """Those that the rest is about."""
    sites: list[tuple[str, dict[str, Score]]]
    """The largest counted sites by name, each with the findings for which it counts."""
    counted_sites: int
    twins: dict[str, list[Twins]]

    @property
    def images(self) -> set[int]:
        return {
            image
            for found in self.twins.values()
            for each in found
            for image in (each.image, each.opposite.image, each.own.image)
        }


def gather(scored: Scored, dataset: Dataset, decision: Decision) -> Evidence:
    policy = decision.policy
    assert policy is not None
    gated_first = dict.fromkeys([*policy.gated, *policy.findings])
    urgent = list(dict.fromkeys([*decision.blocking, *gated_first]))
    findings = [name for name in gated_first if name in urgent[:MAX_FINDINGS]]
    # A counted site has several patients, so its name cannot be one patient's id.
    takes_part = {name: ~np.isnan(scored.discordance[name]) for name in findings}
    sizes = np.bincount(dataset.sites[np.any(list(takes_part.values()), axis=0)])
    largest = np.argsort(-sizes, kind="stable")[: MAX_SITES if policy.data.sites > 1 else 0]
    sites = [
        (
            dataset.site_names[site],
            _site_scores(scored, dataset, site, findings, policy.rule.confidence),
        )
        for site in largest
        if sizes[site]
    ]
    twins = find_twins(scored, dataset, [name for name in findings if takes_part[name].any()])
    return Evidence(findings, sites, int(np.count_nonzero(sizes)), twins)


def _site_scores(
    scored: Scored, dataset: Dataset, site: int, findings: list[str], confidence: float
) -> dict[str, Score]:
    images = np.flatnonzero(dataset.sites == site)
    patients = np.unique(dataset.patients[images], return_inverse=True)[1]
    return {
        name: aggregate_score(
            discordance, dataset.labels[name][images], patients, np.zeros_like(images), confidence
        )
        for name in findings
        if not np.isnan(discordance := scored.discordance[name][images]).all()
    }


def thumbnail(file: ImageFile) -> str | None:
    """A data URI of the pixels alone. None if the image can no longer be read."""
    try:
        image = file.load()
    except DataError:
        return None
    image.thumbnail((_PICTURE_SIZE, _PICTURE_SIZE))
    image.info.clear()  # a comment can name the patient
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(saved.getvalue()).decode()}"
