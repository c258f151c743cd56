import tracemalloc
from math import comb

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from candor_registry import candor_samples, candor_score
from candor_registry.metric.backends import float64_pass, numba_pass, torch_pass
from candor_registry.metric.label_banks import small_side_wins


def by_direct_differences(points, labels):
    """The definition with no matrix product, and with exact binomials."""
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    result = []
    for query, row in enumerate(cdist(unit, unit)):
        others = np.arange(len(points)) != query
        small, large = row[others & (labels == 1)], row[others & (labels == 0)]
        left = [(large >= small.min()).sum(), (large > small.min()).sum()]
        wins = sum(comb(int(n), len(small)) for n in left) / (2 * comb(len(large), len(small)))
        result.append(1 - wins if labels[query] else wins)
    return np.array(result)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def labels(rng):
    return (rng.random(300) < 0.15).astype(float)


@pytest.mark.usefixtures("every_pass")
@pytest.mark.parametrize("spread", [1, 1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("clusters", [1, 2, 7])
def test_tight_clusters_keep_their_inner_order(rng, labels, clusters, spread):
    centres = rng.normal(size=(clusters, 96))[rng.integers(0, clusters, 300)]
    points = centres + spread * (rng.normal(size=(300, 96)) + 0.2 * labels[:, None])

    np.testing.assert_allclose(
        candor_samples(points, labels), by_direct_differences(points, labels), atol=1e-9
    )


@pytest.mark.usefixtures("every_pass")
@pytest.mark.parametrize("block_entries", [1, 300 * 7, 1 << 22])
@pytest.mark.parametrize("dimensions", [3, 385, 2560])
def test_copies_tie_wherever_blocks_fall(rng, labels, monkeypatch, block_entries, dimensions):
    monkeypatch.setattr(float64_pass, "BLOCK_ENTRIES", block_entries)
    monkeypatch.setattr(float64_pass, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(torch_pass, "BLOCK_ENTRIES", block_entries * 11)
    monkeypatch.setattr(numba_pass, "_MOST_ROWS", block_entries // 300 + 1)
    points = rng.normal(size=(40, dimensions)).astype(np.float32)[rng.integers(0, 40, 300)]

    np.testing.assert_allclose(
        candor_samples(points, labels),
        by_direct_differences(points.astype(float), labels),
        atol=1e-9,
    )


@pytest.mark.usefixtures("every_pass")
def test_one_direction_is_exactly_chance_at_any_length(rng, labels):
    direction = rng.normal(size=384)
    for lengths in (np.ones(300), 1 + 5 * labels + rng.random(300)):
        score = candor_score(lengths[:, None] * direction, labels)
        assert score.score == pytest.approx(0.5, abs=1e-12)
        assert score.upper > 0.5


@pytest.mark.usefixtures("every_pass")
def test_thread_count_changes_nothing(rng, labels):
    points = rng.normal(size=(300, 512))
    with threadpool_limits(1):
        single = candor_score(points, labels)

    assert candor_score(points, labels).score == pytest.approx(single.score, abs=1e-9)


def test_binomials_beyond_the_range_of_a_float():
    large, small, nearer, tied = 60_000, 5_000, 7, 3
    ways = comb(large - nearer, small) + comb(large - nearer - tied, small)

    wins = small_side_wins(*(np.array([value]) for value in (nearer, tied, large, small)))

    assert wins[0] == pytest.approx(ways / (2 * comb(large, small)), abs=1e-9)


def test_no_square_matrix_is_held(rng):
    count = 12_000
    points, labels = rng.normal(size=(count, 8)), rng.random(count) < 0.05
    tracemalloc.start()
    candor_score(points, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < count * count  # under one byte a pair
