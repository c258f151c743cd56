"""Trends across candidates, and erasure."""

import math
from datetime import date

import numpy as np
import pytest
from scipy.stats import spearmanr

from candor_registry.diagnostics.associations import rank_correlation
from candor_registry.diagnostics.erasure import control_region, erasure_retention, filled
from candor_registry.diagnostics.trends import Traits, trends

EIGHT = [Traits(str(i), 10**i, date(2024 - i, 1, 1), "CLIP" if i < 4 else "dino") for i in range(8)]


def test_planted_trends():
    found = trends(EIGHT, np.linspace(0.45, 0.1, 8))

    assert (found.value, found.released.value) == pytest.approx((-1, 1))
    assert found.objective.means == pytest.approx({"clip": 0.375, "dino": 0.175})
    assert found.objective.value == pytest.approx(0.2)
    assert found.objective.p_value == pytest.approx(2 / 70, abs=0.01)
    assert 0 < found.parameters.p_value < 0.001


def test_no_trend():
    found = trends(EIGHT, [0.3, 0.1, 0.4, 0.2, 0.2, 0.4, 0.1, 0.3])

    assert [each.p_value for each in (found.parameters, found.released, found.objective)] == [1] * 3


def test_five_candidates_get_an_exact_p_value():
    assert trends(EIGHT[:5], [0.1, 0.2, 0.3, 0.4, 0.5]).parameters.p_value == pytest.approx(2 / 120)


@pytest.mark.parametrize(
    "candidates",
    [EIGHT[:1], EIGHT[:4], EIGHT[:2] * 4, [Traits(str(i)) for i in range(8)]],
    ids=["one", "four", "two with several poolings", "nothing known"],
)
def test_too_few_candidates_give_no_number(candidates):
    found = trends(candidates, np.linspace(0.1, 0.4, len(candidates)))

    for each in (found.parameters, found.released, found.objective):
        assert np.isnan([each.value, each.p_value]).all()
        assert "It takes 5" in each.reason


def test_the_correlation_is_spearmans_with_ties_and_gaps():
    first, second = np.random.default_rng(0).integers(0, 6, (2, 40)).astype(float)
    first[:3] = np.nan

    found = rank_correlation(first, second, "things")

    assert found.value == pytest.approx(spearmanr(first[3:], second[3:]).statistic)
    assert math.isnan(rank_correlation(first, np.ones(40), "things").value)


def test_erasure_finds_what_was_planted_and_nothing_else():
    discordance, unrelated, jitter, sizes = np.random.default_rng(0).random((4, 60))
    control = 0.9 + jitter / 20

    planted = erasure_retention(0.5 + discordance / 4, control, 1 - discordance, discordance)
    absent = erasure_retention(0.9 + unrelated / 20, control, sizes, discordance)
    no_room = erasure_retention(control, np.full(60, np.nan), sizes, discordance)

    assert (planted.reacts_to_finding, absent.reacts_to_finding) == (True, False)
    assert planted.retention_vs_discordance.value == pytest.approx(1)
    assert planted.size_vs_discordance.value == pytest.approx(-1)
    assert min(absent.retention_vs_discordance.p_value, absent.size_vs_discordance.p_value) > 0.05
    assert (no_room.controls, no_room.reacts_to_finding) == (0, None)


def test_a_control_has_the_regions_shape_and_lies_elsewhere():
    region = np.zeros((30, 40), dtype=bool)
    region[5:15, 5:15] = np.tri(10, dtype=bool)

    control = control_region(region, seed=1)

    assert not (control & region).any()
    assert np.ptp(np.argwhere(control) - np.argwhere(region), axis=0).tolist() == [0, 0]
    assert control_region(~region, seed=1) is None


def test_each_part_is_filled_with_its_own_surroundings():
    background = np.zeros((20, 40, 3), dtype=np.uint8)
    background[:, 20:] = (10, 200, 30)
    region = np.zeros((20, 40), dtype=bool)
    region[:4, :4] = region[8:12, 30:34] = True

    assert (filled(np.where(region[..., None], 255, background), region) == background).all()
