"""The unbalanced rate, the margin cap, and the scores under other conditions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neural_network import MLPClassifier

from candor_registry import candor_score
from candor_registry.diagnostics import neighbours
from candor_registry.diagnostics.base import as_points
from candor_registry.diagnostics.controls import random_weights_score, shortcuts
from candor_registry.diagnostics.linear_probe import train_heads
from candor_registry.diagnostics.margins import margin_cap
from candor_registry.diagnostics.neighbours import find_neighbours, unbalanced_rate
from candor_registry.metric.distances import unit_vectors
from tests.diagnostics.planted import confounded, finding_in, noise, repeat_visits, shifted


def unbalanced(vectors, labels):
    finding = finding_in(vectors, labels)
    return unbalanced_rate(finding, find_neighbours(as_points(vectors), [finding])[0])


def test_neighbours_match_a_direct_search_within_sites_and_across_patients(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK_ENTRIES", 1000)
    vectors, labels, patients = repeat_visits()
    sites, other = patients % 2, np.random.default_rng(3).choice([0, 1, np.nan], len(labels))
    findings = [finding_in(vectors, each, patients, sites) for each in (labels, other)]

    found = find_neighbours(as_points(vectors), findings)

    for finding, ours in zip(findings, found, strict=True):
        allowed = (sites[:, None] == sites) & (patients[:, None] != patients)
        allowed = (allowed & ~np.isnan(finding.labels))[finding.positives]
        apart = np.where(
            allowed, cdist(unit_vectors(vectors)[finding.positives], unit_vectors(vectors)), np.inf
        )
        negative = finding.labels == 0
        assert (ours.opposite[finding.positives] == negative[apart.argmin(axis=1)]).all()
        assert (ours.twin[finding.positives] == np.where(negative, apart, np.inf).argmin(1)).all()
        chance = (allowed & negative).sum(axis=1) / allowed.sum(axis=1)
        np.testing.assert_allclose(ours.chance[finding.positives], chance)


def test_a_rare_finding_looks_blind_but_beats_its_own_chance():
    vectors, labels = shifted(2, rows=2000, prevalence=0.03)

    planted, absent = unbalanced(vectors, labels), unbalanced(*noise(2000, prevalence=0.03))

    assert candor_score(vectors, labels).upper < 0.4
    assert planted.chance == pytest.approx(1940 / 1999)
    assert 0.5 < planted.value < planted.chance - 0.1
    assert absent.value == pytest.approx(absent.chance, abs=0.05)


def test_an_encoder_with_two_outputs_is_at_chance_not_at_one_half():
    _, labels = noise(prevalence=0.1)

    found = unbalanced(np.eye(2)[np.arange(len(labels)) % 2], labels)

    assert found.value == pytest.approx(found.chance, abs=0.02)


def cap_of(vectors, labels, change=lambda heads: heads):
    points, finding = as_points(vectors), finding_in(vectors, labels)
    (found,) = find_neighbours(points, [finding])
    return margin_cap(points, finding, found, change(train_heads(points, finding)))


def test_planted_twins_cap_the_margins_of_discordant_positives():
    vectors, labels = shifted(5)
    absent = cap_of(vectors, labels)
    vectors[np.flatnonzero(labels)[:20]] = vectors[labels == 0][:20] + 1e-3
    vectors[np.flatnonzero(labels == 0)[20:220]] = np.tile(vectors[labels == 0][:20], (10, 1))

    planted = cap_of(vectors, labels)

    assert absent.discordant.images <= 2
    assert planted.discordant.images >= 18
    assert planted.discordant.median < 0.01 < 0.1 < planted.other.median


def test_the_linear_heads_constant_includes_its_scaler():
    """Along its own weights, a linear head reaches the cap."""
    labels = np.arange(40) % 2.0
    vectors = np.column_stack([np.ones(40), (2 * labels - 1) / 1000])

    found = cap_of(vectors, labels)

    assert found.value == pytest.approx(0.001, rel=1e-4)
    assert min(found.lipschitz) > 1000
    assert (found.violations, found.share_of_cap.median) == (0, pytest.approx(1, abs=1e-3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_cap_holds_for_trained_heads():
    vectors, labels = shifted(2, width=3)
    points, finding = as_points(vectors), finding_in(vectors, labels)
    twins = find_neighbours(points, [finding])[0].twin[finding.positives]
    network = MLPClassifier((16,), solver="lbfgs", random_state=0).fit(points, labels)
    (first, second), (bias, offset) = network.coefs_, network.intercepts_
    logits = (np.maximum(points @ first + bias, 0) @ second + offset).ravel()
    lipschitz = np.linalg.norm(first, 2) * np.linalg.norm(second, 2)
    caps = np.linalg.norm(points[finding.positives] - points[twins], axis=1) / 2

    found = cap_of(vectors, labels)

    assert found.value == pytest.approx(np.median(caps), rel=1e-5)
    assert (found.violations, 0 < found.share_of_cap.maximum <= 1) == (0, True)
    assert 0 < (np.minimum(logits[finding.positives], -logits[twins]) / caps).max() <= lipschitz


def test_too_small_a_constant_would_show_as_violations():
    def understated(heads):
        wrong = type("Understated", (type(heads),), {"lipschitz": heads.lipschitz / 100})
        return wrong(**vars(heads))

    assert cap_of(*shifted(5), understated).violations > 0


def test_random_weights_are_told_apart_only_from_a_better_encoder():
    vectors, labels = shifted(3)
    useless = [finding_in(noise(seed=seed)[0], labels) for seed in (1, 2)]

    good = random_weights_score(finding_in(vectors, labels), useless[0])

    assert (good.value, good.no_better_than_random) == (useless[0].score.score, False)
    assert good.paired.difference == pytest.approx(candor_score(vectors, labels).score - good.value)
    assert random_weights_score(*useless).no_better_than_random
    assert random_weights_score(useless[0], replace(useless[0])).no_better_than_random


def leakage(vectors, labels, **groups):
    return shortcuts(vectors, [finding_in(vectors, labels, **groups)], patients_known=True)[0]


def test_each_shortcut_is_put_down_to_its_rule():
    vectors, labels, patients = repeat_visits()
    by_patient = leakage(vectors, labels, patients=patients, sites=patients % 2)
    vectors, labels, sites = confounded()
    by_site = leakage(vectors, labels, sites=sites)

    assert (by_patient.leaks, by_site.leaks) == (True, True)
    assert by_patient.without_patient_rule < 0.1 < 0.4 < by_patient.without_site_rule
    assert (
        by_site.value
        == by_site.without_site_rule
        == pytest.approx(candor_score(vectors, labels).score)
    )
    assert by_site.without_patient_rule == by_site.with_rules > 0.45


def test_a_real_finding_is_no_shortcut():
    rows = np.arange(400)

    found = leakage(*shifted(2), patients=rows // 2, sites=rows // 200)

    assert found.leaks is False
    assert found.value == pytest.approx(found.with_rules, abs=0.04)
