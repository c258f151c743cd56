"""Turn per-image discordance into a finding's score, counting each patient once."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.bounds import bounds
from candor_registry.metric.inputs import Floats, Integers

# An image is both a query and a member of its neighbours' banks.
_VARIANCE_FACTOR = 2
# Ties make the residuals vanish, so the standard error has a floor.
_SE_FLOOR = 0.15


@dataclass(frozen=True)
class Score:
    """One finding's CANDOR score, with its bounds and counts. `candor_score` has an example.

    When no site counts, the score, its bounds, ``se`` and the rates are NaN.

    Attributes:
        score: ``(positive_rate + negative_rate) / 2``, in [0, 1]. 0 is perfect and 1/2 is chance.
        lower: The one-sided lower bound, ``score - t * se``, and at least 0. It is only a guide.
        upper: The one-sided upper bound, ``score + t * se``, raised for a near-perfect score on
            few patients, and at most 1. ``t`` is Student's quantile at the confidence.
        se: The score's standard error over patients, with a floor for ties.
        positive_rate: The positives' mean discordance, each patient counting once.
        negative_rate: The same for the negatives.
        positives: The number of positive images in the counted sites.
        negatives: The number of negative images in the counted sites.
        positive_patients: The number of patients with such a positive image.
        negative_patients: The number with such a negative image. A patient can be in both counts.
        prevalence: The share of positives among the labelled images of all sites.
        sites: The number of counted sites: those with 3 or more patients of each label.
        sites_left_out: The number of other sites.
        positives_left_out: The number of positive images in those other sites.
    """

    score: float
    lower: float
    upper: float
    se: float
    positive_rate: float
    negative_rate: float
    positives: int
    negatives: int
    positive_patients: int
    negative_patients: int
    prevalence: float
    sites: int
    sites_left_out: int
    positives_left_out: int


def prevalence_of(labels: Floats) -> float:
    known = int(np.count_nonzero(~np.isnan(labels)))
    return int(np.count_nonzero(labels == 1)) / known if known else math.nan


class _Visits:
    """The (patient, site) pairs that have one label, each with its mean discordance."""

    def __init__(
        self, discordance: Floats, has_label: NDArray[np.bool_], patients: Integers, sites: Integers
    ) -> None:
        images = np.flatnonzero(has_label & ~np.isnan(discordance))
        site_count = int(sites.max()) + 1
        pairs, pair_of_image = np.unique(
            patients[images] * site_count + sites[images], return_inverse=True
        )
        self.patient, self.site = np.divmod(pairs, site_count)
        self.mean = np.bincount(pair_of_image, discordance[images]) / np.bincount(pair_of_image)
        self.per_site = np.bincount(self.site, minlength=site_count)
        self.images = len(images)
        self.patients = len(np.unique(self.patient))


def _rates_and_residuals(
    positive: _Visits, negative: _Visits, patients: Integers
) -> tuple[float, float, Floats]:
    patient_count = int(patients.max()) + 1
    if not positive.images:
        return math.nan, math.nan, np.full(patient_count, np.nan)
    site_weight = (
        positive.per_site * negative.per_site / np.maximum(positive.per_site + negative.per_site, 1)
    )
    site_weight /= site_weight.sum()
    rates = []
    residuals = np.zeros(patient_count)
    for visits in (positive, negative):
        weight = site_weight[visits.site] / visits.per_site[visits.site]
        rate = float(np.average(visits.mean, weights=weight))
        correction = math.sqrt(visits.patients / (visits.patients - 1))
        np.add.at(residuals, visits.patient, weight * (visits.mean - rate) / 2 * correction)
        rates.append(rate)
    return rates[0], rates[1], residuals


def patient_residuals(
    discordance: Floats, labels: Floats, patients: Integers, sites: Integers
) -> Floats:
    """Return each patient's share in the score's error, or NaN for all if no site counts."""
    positive, negative = (_Visits(discordance, labels == y, patients, sites) for y in (1, 0))
    return _rates_and_residuals(positive, negative, patients)[2]


def standard_error(residuals: Floats) -> float:
    """Return the standard error from the patients' residuals, before its floor is applied."""
    return math.sqrt(_VARIANCE_FACTOR * float(np.square(residuals).sum()))


def aggregate_score(
    discordance: Floats, labels: Floats, patients: Integers, sites: Integers, confidence: float
) -> Score:
    """Average one finding's discordance over images, then patients, then sites, and bound it."""
    positive, negative = (_Visits(discordance, labels == y, patients, sites) for y in (1, 0))
    positive_rate, negative_rate, residuals = _rates_and_residuals(positive, negative, patients)
    se = standard_error(residuals)
    if positive.images:
        se = max(se, _SE_FLOOR * math.sqrt(1 / positive.patients + 1 / negative.patients))
    score = (positive_rate + negative_rate) / 2
    lower, upper = bounds(score, se, positive.patients, negative.patients, confidence)
    counted_sites = int(np.count_nonzero(positive.per_site))
    return Score(
        score=score,
        lower=lower,
        upper=upper,
        se=se,
        positive_rate=positive_rate,
        negative_rate=negative_rate,
        positives=positive.images,
        negatives=negative.images,
        positive_patients=positive.patients,
        negative_patients=negative.patients,
        prevalence=prevalence_of(labels),
        sites=counted_sites,
        sites_left_out=len(positive.per_site) - counted_sites,
        positives_left_out=int(np.count_nonzero(labels == 1)) - positive.images,
    )
