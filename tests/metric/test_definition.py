"""The closed form against the definition, and the invariances that follow from it."""

import dataclasses
import math
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from candor_registry import candor_samples, candor_score, candor_scores


def exact_nearness(query, other):
    """Ordered like the cosine, in exact arithmetic on integer vectors."""
    dot = int(query @ other)
    return Fraction(dot * abs(dot), int(other @ other))


def enumerate_banks(points, labels, patients, sites):
    result = np.full(len(points), np.nan)
    for query, label in enumerate(labels):
        here = sites == sites[query]
        if np.isnan(label) or min(len(set(patients[here & (labels == y)])) for y in (0, 1)) < 3:
            continue
        others = here & (patients != patients[query])
        own, opposite = (
            [exact_nearness(points[query], point) for point in points[others & (labels == y)]]
            for y in (label, 1 - label)
        )
        size = min(len(own), len(opposite))
        result[query] = np.mean(
            [
                (max(theirs) > max(ours)) + (max(theirs) == max(ours)) / 2
                for ours in combinations(own, size)
                for theirs in combinations(opposite, size)
            ]
        )
    return result


def small_input_with_ties(seed):
    rng = np.random.default_rng(seed)
    site_count = rng.integers(1, 3)
    count = 13 * site_count
    points = rng.integers(-2, 3, (count, rng.integers(2, 4)))
    points[~points.any(axis=1), 0] = 1
    labels = np.resize([1, 1, 1, 0, 0, 0, *rng.choice([0, 1, np.nan], 7)], count)
    patients = np.where(np.arange(count) % 13 < 6, np.arange(count), rng.integers(0, 9, count))
    return points, labels, patients, np.arange(count) // 13


@pytest.mark.usefixtures("every_pass")
@pytest.mark.parametrize("seed", range(60))
def test_closed_form_equals_enumeration_of_all_banks(seed):
    points, labels, patients, sites = small_input_with_ties(seed)
    expected = enumerate_banks(points, labels, patients, sites)

    assert np.isfinite(expected).sum() >= 6
    np.testing.assert_allclose(
        candor_samples(points, labels, patients=patients, sites=sites), expected, atol=1e-12
    )


@pytest.mark.parametrize("seed", range(20))
def test_label_swap_shuffle_rotation_and_scale_change_nothing(seed):
    points, labels, patients, sites = small_input_with_ties(seed)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(points))
    rotation = np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]
    scales = 10.0 ** rng.uniform(-200, 200, (len(points), 1))
    original = candor_score(points, labels, patients=patients, sites=sites)

    for changed in (
        candor_score(points, 1 - labels, patients=patients, sites=sites),
        candor_score(points[order], labels[order], patients=patients[order], sites=sites[order]),
        candor_score(points @ rotation, labels, patients=patients, sites=sites),
        candor_score(points * scales, labels, patients=patients, sites=sites),
    ):
        assert (changed.score, changed.lower, changed.upper) == pytest.approx(
            (original.score, original.lower, original.upper), abs=1e-12
        )


def test_one_pass_over_all_findings_equals_one_pass_each():
    rng = np.random.default_rng(0)
    points, patients, sites = rng.normal(size=(200, 8)), *rng.integers(0, [[80], [4]], (2, 200))
    findings = {
        share: rng.choice([1, 0, np.nan], 200, p=[share, 0.9 - share, 0.1])
        for share in (0.06, 0.4, 0.8)
    }

    together = candor_scores(points, findings, patients=patients, sites=sites)

    for name, labels in findings.items():
        alone = candor_score(points, labels, patients=patients, sites=sites)
        assert dataclasses.astuple(together[name]) == pytest.approx(dataclasses.astuple(alone))


def test_result_says_what_was_left_out():
    labels = [1, 1, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0]
    score = candor_score(np.eye(12), labels, sites=["a"] * 7 + ["b"] * 5)

    assert (score.sites, score.sites_left_out, score.positives_left_out) == (1, 1, 2)
    assert (score.positives, score.negatives, score.prevalence) == (3, 4, 5 / 12)


def test_without_a_counted_site_the_score_is_undefined():
    score = candor_score(np.eye(8), [1, 1, 0, 0, 0, 0, 0, 0])

    assert all(map(math.isnan, (score.score, score.lower, score.upper, score.positive_rate)))
    assert (score.positive_patients, score.positives_left_out) == (0, 2)


def test_a_perfect_score_on_few_patients_is_not_certain():
    score = candor_score([[1, 0]] * 3 + [[0, 1]] * 4, [1] * 3 + [0] * 4)

    assert (score.score, score.lower) == (0, 0)
    assert score.se == pytest.approx(0.15 * math.sqrt(1 / 3 + 1 / 4))
    assert score.upper == pytest.approx(1 - (0.05 ** (1 / 3) + 0.05 ** (1 / 4)) / 2)
