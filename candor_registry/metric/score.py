"""From per-image discordance to a finding's score, counting each patient once."""

import math
from dataclasses import dataclass

import numpy as np

from candor_registry.metric.bounds import bounds
from candor_registry.metric.inputs import Floats, Integers

# An image is both a query and a member of its neighbours' banks.
_VARIANCE_FACTOR = 2
# Ties make the residuals vanish, so the standard error has a floor.
_SE_FLOOR = 0.15


@dataclass(frozen=True)
class Score:
    """One finding's CANDOR score: 0 is perfect, 1/2 is chance.

    Images and patients are counted in the counted sites, and ``prevalence`` over all labelled
    images. When no site counts, the score, its bounds and the rates are NaN.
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
        self, discordance: Floats, images: Integers, patients: Integers, sites: Integers
    ) -> None:
        site_count = int(sites.max()) + 1
        pairs, pair_of_image = np.unique(
            patients[images] * site_count + sites[images], return_inverse=True
        )
        self.patient, self.site = np.divmod(pairs, site_count)
        self.mean = np.bincount(pair_of_image, discordance[images]) / np.bincount(pair_of_image)
        self.per_site = np.bincount(self.site, minlength=site_count)
        self.images = len(images)
        self.patients = len(np.unique(self.patient))


def _visits_by_label(
    discordance: Floats, labels: Floats, patients: Integers, sites: Integers
) -> tuple[_Visits, _Visits]:
    took_part = ~np.isnan(discordance)
    positive, negative = (
        _Visits(discordance, np.flatnonzero(took_part & (labels == label)), patients, sites)
        for label in (1, 0)
    )
    return positive, negative


def _rates_and_residuals(
    positive: _Visits, negative: _Visits, patient_count: int
) -> tuple[float, float, Floats]:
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
    """Each patient's share in the score's error, by patient number. NaN if no site counts."""
    visits = _visits_by_label(discordance, labels, patients, sites)
    return _rates_and_residuals(*visits, int(patients.max()) + 1)[2]


def standard_error(residuals: Floats) -> float:
    """Before the floor."""
    return math.sqrt(_VARIANCE_FACTOR * float(np.square(residuals).sum()))


def aggregate_score(
    discordance: Floats, labels: Floats, patients: Integers, sites: Integers, confidence: float
) -> Score:
    positive, negative = _visits_by_label(discordance, labels, patients, sites)
    positive_rate, negative_rate, residuals = _rates_and_residuals(
        positive, negative, int(patients.max()) + 1
    )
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
