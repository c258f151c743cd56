import math

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import ThreadpoolController

from benchmarks.comparison import Design, calls, settled
from candor_registry.metric import discordance
from candor_registry.metric.backends import numba_pass
from candor_registry.metric.bounds import bounds, positive_patients_needed
from candor_registry.metric.paired import (
    SLOTS,
    count_sketch,
    has_few_distinct_vectors,
    holm,
    paired_difference,
)


@pytest.fixture
def compiled_pass(monkeypatch):
    """Score small sites with numba, which is quicker once it has loaded and gives the same."""
    monkeypatch.setattr(discordance, "COMPILED_FROM", 0)
    monkeypatch.setattr(discordance, "_FLOAT32_FROM_IMAGES", 0)
    libraries = ThreadpoolController()  # finding them takes longer than scoring such a site
    monkeypatch.setattr(numba_pass, "ThreadpoolController", lambda: libraries)


def test_a_difference_worked_by_hand():
    found = paired_difference(-0.1, np.array([0.02, -0.01, -0.01, 0.0]), 10)

    assert found.se == pytest.approx(math.sqrt(2 * 0.0006))
    assert found.p_value == pytest.approx(2 * stats.t.cdf(-0.1 / found.se, 9))
    assert (found.lower, found.upper) == pytest.approx(stats.t.interval(0.95, 9, -0.1, found.se))


def test_the_test_is_two_sided():
    residuals = np.array([0.03, -0.03])
    there, back = paired_difference(0.1, residuals, 8), paired_difference(-0.1, -residuals, 8)

    assert (there.p_value, there.lower) == (back.p_value, -back.upper)


def test_an_encoder_does_not_differ_from_itself():
    assert paired_difference(0.0, np.zeros(9), 9).p_value == 1


@pytest.mark.parametrize("case", [(math.nan, 0.1, 9), (0.1, math.nan, 9), (0.1, 0.1, 1)])
def test_what_is_undefined_gets_no_p_value(case):
    difference, residual, patients = case

    assert math.isnan(paired_difference(difference, np.full(3, residual), patients).p_value)


def test_holm_worked_by_hand():
    adjusted = holm([0.04, math.nan, 0.01, 0.03, 0.6])

    assert adjusted == pytest.approx([0.09, math.nan, 0.04, 0.09, 0.6], nan_ok=True)
    assert holm([0.7, 0.8]) == [1, 1]


@pytest.mark.parametrize(("patients", "error"), [(SLOTS, 1e-12), (200_000, 0.07)])
def test_a_sketch_keeps_the_standard_error_in_few_numbers(patients, error):
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 2**63, patients).astype(np.uint64)
    positive = rng.random(patients) < 0.1
    # With a mean, so that sums without signs would be far off.
    first, second = rng.normal([[1], [0]], size=(2, patients)) * np.where(positive, 9, 1)
    order = rng.permutation(patients)

    gap = count_sketch(first, keys, positive) - count_sketch(
        second[order], keys[order], positive[order]
    )

    assert len(gap) == SLOTS
    assert np.linalg.norm(gap) == pytest.approx(np.linalg.norm(first - second), rel=error)


@pytest.mark.parametrize(
    "design",
    [Design(patients=100), Design(patients=60, visits=2, findings=3)],
    ids=["one finding", "repeat visits and three findings"],
)
@pytest.mark.usefixtures("compiled_pass")
def test_equal_encoders_are_seldom_called_different(design):
    assert calls(design, (1.5, 1.5), 300)["different"] <= 0.07


@pytest.mark.usefixtures("compiled_pass")
def test_a_clearly_better_encoder_is_found():
    found = calls(Design(patients=100), (3.5, 1), 50)

    assert found["better"] >= 0.9
    assert found["worse"] == 0


def test_the_estimate_of_patients_leaves_room_for_bad_luck():
    needed = positive_patients_needed(0.42, 0.06, 20, 400, 0.95, 0.5)

    # By the normal approximation: 20 * ((1.645 + 0.842) * 0.06 / 0.08) ** 2 = 69.6.
    assert needed == 71
    assert positive_patients_needed(0.49, 0.06, 20, 400, 0.95, 0.5) == 4500
    assert positive_patients_needed(0.49999, 0.06, 20, 400, 0.95, 0.5) is None


def test_the_estimate_allows_for_the_least_upper_bound():
    needed = positive_patients_needed(0.0, 0.001, 5, 5, 0.95, 0.1)

    assert bounds(0, 0.001, needed - 1, needed - 1, 0.95)[1] > 0.1
    assert bounds(0, 0.001, needed, needed, 0.95)[1] < 0.1


@pytest.mark.usefixtures("compiled_pass")
def test_the_estimated_patients_usually_settle_it():
    _, today, at_the_estimate = settled(1.5, 15, 60)

    assert today < 0.6
    assert at_the_estimate >= 0.75


@pytest.mark.parametrize(
    ("outputs", "first_column_varies", "expected"),
    [(200, True, False), (200, False, False), (5, True, True), (5, False, True), (1, True, False)],
)
def test_few_distinct_vectors_are_told_by_every_column(outputs, first_column_varies, expected):
    vectors = np.random.default_rng(0).standard_normal((outputs, 8))[np.arange(200) % outputs]
    vectors[:, 0] *= first_column_varies

    assert has_few_distinct_vectors(vectors, np.arange(200)) is expected
