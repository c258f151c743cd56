import numpy as np
import pytest

from candor_registry.metric.bag_size import size_could_explain, size_scores
from candor_registry.metric.discordance import discordances
from candor_registry.metric.score import aggregate_score

LABELS = np.repeat([1.0, 0.0], 60)
PATIENTS, ONE_SITE = np.arange(120), np.zeros(120, np.intp)


def score_of(vectors, patients=PATIENTS, sites=ONE_SITE):
    discordance = discordances(vectors, LABELS[None], patients, sites)[0]
    return aggregate_score(discordance, LABELS, patients, sites, 0.95)


def explains(sizes, patients=PATIENTS, sites=ONE_SITE):
    noise = score_of(np.random.default_rng(0).normal(size=(120, 4)), patients, sites)
    return size_could_explain(noise, sizes, LABELS, patients, sites) is not None


def test_it_is_the_score_of_an_encoder_that_sees_only_size():
    sizes = 1 + (np.random.default_rng(0).random(120) < 0.2 + 0.6 * LABELS)
    jitters = np.random.default_rng(1).normal(0, 0.01, (40, 120, 3))  # or all would tie
    by_encoder = np.mean([score_of(np.eye(3)[sizes] + each).score for each in jitters])

    assert by_encoder < 0.4
    for each in size_scores(sizes, LABELS, PATIENTS, ONE_SITE):
        assert each.score == pytest.approx(by_encoder, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pool", [np.mean, np.max])
def test_pooled_noise_that_passes_is_explained(seed, pool):
    rng = np.random.default_rng(seed)
    sizes = np.where(LABELS == 1, rng.integers(50, 200, 120), rng.integers(1, 6, 120))
    noise = score_of(np.array([pool(rng.random((size, 4)), axis=0) for size in sizes]))

    assert noise.upper < 0.5
    assert size_could_explain(noise, sizes, LABELS, PATIENTS, ONE_SITE) is not None


def test_an_encoder_that_is_clearly_better_than_size_is_not_explained():
    rng = np.random.default_rng(0)
    sizes = 1 + (rng.random(120) < 0.2 + 0.6 * LABELS)
    good = score_of(rng.normal(size=(120, 4)) + 9 * np.eye(4)[LABELS.astype(int)])

    assert explains(sizes)
    assert size_could_explain(good, sizes, LABELS, PATIENTS, ONE_SITE) is None


def test_sizes_that_only_tell_sites_or_patients_apart_explain_nothing():
    sites = np.repeat([0, 1, 0, 1], [50, 10, 10, 50])
    patients = PATIENTS // 10
    own_size = np.array([1, 3, 5, 7, 9, 11, 2, 4, 6, 8, 10, 12])[patients]

    assert explains(1 + sites)
    assert not explains(1 + sites, sites=sites)
    assert explains(own_size)
    assert not explains(own_size, patients=patients)


def test_a_finding_without_a_score_is_not_explained():
    assert not explains(1 + LABELS.astype(int), sites=LABELS.astype(np.intp))
