from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from candor_registry import candor_samples
from candor_registry._utils import faiss_search
from candor_registry.report import twins


def find(vectors, labels, patients, sites):
    discordance = candor_samples(vectors, labels, patients=patients, sites=sites)
    scored = SimpleNamespace(vectors=vectors, discordance={"A": discordance})
    dataset = SimpleNamespace(labels={"A": labels}, patients=patients, sites=sites)
    return twins.find_twins(scored, dataset, ["A"])["A"], discordance


@pytest.mark.parametrize("with_faiss", [True, False])
@pytest.mark.parametrize("spread", [1, 1e-7])
def test_twins_are_the_nearest_of_another_patient_in_the_site(monkeypatch, with_faiss, spread):
    monkeypatch.setattr(
        faiss_search, "_SHARES_PROCESS", with_faiss and faiss_search._SHARES_PROCESS
    )
    monkeypatch.setattr(twins, "_CHUNK", 37)
    monkeypatch.setattr(twins, "PER_FINDING", 12)
    rng = np.random.default_rng(0)
    patients, sites = np.arange(400) // 4, rng.integers(0, 3, 400)
    labels = rng.choice([0, 1, np.nan], 400, p=[0.6, 0.2, 0.2])
    # A patient's images are each other's nearest, whatever their labels and sites.
    noise = rng.normal(size=(100, 8))[patients] + 0.1 * rng.normal(size=(400, 8))
    vectors = (1 + spread * noise) * rng.uniform(1, 50, (400, 1))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = cdist(unit, unit, "sqeuclidean") / 2

    found, discordance = find(vectors, labels, patients, sites)

    worst = [np.max(discordance[(patients == p) & (labels == 1)], initial=0) for p in range(100)]
    assert [each.discordance for each in found] == sorted(worst, reverse=True)[:12]
    for each in found:
        others = (patients != patients[each.image]) & (sites == sites[each.image])
        assert labels[each.image] == 1
        for label, twin in enumerate((each.opposite, each.own)):
            allowed = np.where(others & (labels == label), distances[each.image], np.inf)
            assert twin.image == allowed.argmin()
            assert twin.distance == pytest.approx(allowed.min(), rel=1e-3, abs=0)


def test_a_wrong_label_is_the_only_twin_of_a_good_encoder():
    labels = (np.arange(200) < 20).astype(float)
    vectors = np.random.default_rng(0).normal(size=(200, 4)) + 20 * np.eye(4)[labels.astype(int)]
    labels[77] = 1

    found, _ = find(vectors, labels, np.arange(200), np.zeros(200, int))

    assert [each.image for each in found] == [77]
    assert found[0].opposite.distance < found[0].own.distance / 10


def test_a_collapsed_encoder_has_no_twins():
    labels = (np.arange(50) < 9).astype(float)

    assert find(np.ones((50, 4)), labels, np.arange(50), np.zeros(50, int))[0] == []
