"""The linear head, the eleven heads, and their folds."""

import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from candor_registry.diagnostics import heads
from candor_registry.diagnostics.base import COLLAPSED, NO_SITE, as_points
from candor_registry.diagnostics.folds import FOLDS, TOO_FEW, patient_folds
from candor_registry.diagnostics.head_selection import panel
from candor_registry.diagnostics.heads import HeadPredictions, balanced_sample, predict_with_heads
from candor_registry.diagnostics.interpretation import interpret
from candor_registry.diagnostics.linear_probe import probe_auroc, train_heads
from candor_registry.diagnostics.suite import analyse
from candor_registry.metric.distances import unit_vectors
from tests.diagnostics.planted import (
    confounded,
    finding_in,
    judged,
    noise,
    quiet_direction,
    repeat_visits,
    shifted,
)


def probe(vectors, labels, **groups):
    points, finding = as_points(vectors), finding_in(vectors, labels, **groups)
    return probe_auroc(points, finding, train_heads(points, finding))


def diagnosis(vectors, labels):
    return analyse(vectors, {"f": finding_in(vectors, labels)}, patients_known=False)[0]["f"]


@pytest.mark.parametrize("seed", range(5))
def test_no_patient_is_in_two_folds_and_every_fold_has_both_labels(seed):
    rng = np.random.default_rng(seed)
    patients = rng.integers(0, 40, 150)
    positive = np.isin(np.arange(150), rng.choice(np.unique(patients, True)[1], FOLDS, False))

    fold = patient_folds(positive, patients, rng.integers(0, 3, 150))

    assert len(set(zip(patients, fold, strict=True))) == len(set(patients))
    assert len(set(zip(positive, fold, strict=True))) == 2 * FOLDS


def test_the_auroc_is_the_mean_of_scikit_learns_per_fold():
    vectors, labels = shifted(1)
    fold = train_heads(as_points(vectors), finding_in(vectors, labels)).fold
    head = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    theirs = [
        roc_auc_score(
            labels[t],
            head.fit(unit_vectors(vectors)[~t], labels[~t]).decision_function(
                unit_vectors(vectors)[t]
            ),
        )
        for t in (fold == each for each in range(FOLDS))
    ]

    ours = probe(vectors, labels)

    assert ours.folds == pytest.approx(theirs, abs=0.003)
    assert ours.value == pytest.approx(np.mean(theirs), abs=0.002)
    assert 0.5 < ours.lower < ours.value < ours.upper < 1


def test_a_quiet_direction_gives_a_strong_head_on_weak_geometry():
    vectors, labels = quiet_direction(rows=600, width=32)
    score = finding_in(vectors, labels).score.score

    found = diagnosis(vectors, labels)

    assert score == pytest.approx(0.5, abs=0.06)
    assert found.probe_auroc.lower > 0.9
    assert found.probe_auroc.strong_head_weak_geometry
    assert "trained classifier may work" in interpret(found, judged("unproven", score))[0]
    assert len(found.selection.heads) == 11
    assert found.selection.selector.miss_rate < 0.2
    assert found.selection.selector.false_alarm_rate < 0.2
    assert not probe(*shifted(8)).strong_head_weak_geometry


def test_on_noise_some_head_is_always_right_but_none_can_be_chosen():
    found = diagnosis(*noise(rows=1000, width=4, prevalence=0.15))
    selection = found.selection

    assert selection.value < 0.15
    assert selection.value == pytest.approx(selection.shuffled, abs=0.1)
    for chooser in (selection.selector, selection.vote):
        assert chooser.miss_rate + chooser.false_alarm_rate == pytest.approx(1, abs=0.15)
    assert not found.probe_auroc.strong_head_weak_geometry
    assert interpret(found, judged("failed", 0.5))[0].startswith("Neither the score nor")


def test_useless_encoders_average_one_half_and_seldom_clear_it():
    found = [probe(*noise(rows=150, prevalence=0.1, width=8, seed=seed)) for seed in range(80)]

    assert np.mean([each.value for each in found]) == pytest.approx(0.5, abs=0.04)
    assert sum(each.lower > 0.5 for each in found) <= 7


def test_a_head_gains_nothing_from_knowing_the_patient_or_the_site():
    vectors, labels, patients = repeat_visits()
    assert (
        probe(vectors, labels, patients=patients).lower < 0.5 < 0.95 < probe(vectors, labels).value
    )

    vectors, labels, sites = confounded()
    found = probe(vectors, labels, sites=sites)
    assert found.lower < 0.5 < 0.8 < found.across_sites


def test_the_sample_is_balanced_by_site_capped_and_split_by_patient(monkeypatch):
    vectors, labels, sites = confounded()
    patients = np.arange(600) // 3
    finding = finding_in(vectors, labels, patients, sites)
    monkeypatch.setattr(heads, "MAX_PER_LABEL", 40)

    sample = balanced_sample(finding)

    assert len(sample.rows) == 80
    assert (np.bincount(sites[sample.rows], 2.0 * sample.positive - 1) == 0).all()
    assert len(set(zip(patients[sample.rows], sample.fold, strict=True))) == len(
        set(patients[sample.rows])
    )
    assert (sample.shuffled != sample.positive).any()


def test_neither_a_head_nor_the_selector_sees_its_test_labels(monkeypatch):
    monkeypatch.setattr(heads, "_new_heads", lambda _: {"only": LogisticRegression()})
    vectors, labels = shifted(1)
    sample = balanced_sample(finding_in(vectors, labels))
    tested = sample.fold == 2

    before, after = (
        predict_with_heads(as_points(vectors), each)["only"]
        for each in (sample, replace(sample, positive=sample.positive ^ tested))
    )

    assert (before.real[tested] == after.real[tested]).all()
    assert (before.inner_accuracy == after.inner_accuracy).tolist() == [
        i == 2 for i in range(FOLDS)
    ]


def test_heads_that_miss_different_positives():
    sample = balanced_sample(finding_in(*noise()))
    early = sample.fold < 2
    heads = {
        name: HeadPredictions(sample.positive & sees, np.zeros_like(sees), np.array(accuracy))
        for name, sees, accuracy in (("a", early, [1, 0, 0, 0, 0]), ("b", ~early, [0, 1, 1, 1, 1]))
    }

    found = panel(sample, heads)

    assert (found.value, found.shuffled, found.vote.miss_rate) == (0, 1, 0.5)
    assert [each.miss_rate for each in found.heads.values()] == pytest.approx([0.6, 0.4])
    assert found.selector.miss_rate == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("vectors", "positives", "reason", "has_geometry"),
    [
        (noise(60)[0], 4, TOO_FEW, True),
        (noise(60)[0], 2, NO_SITE, False),
        (noise(60)[0], 0, NO_SITE, False),
        (np.outer(np.arange(1, 61), noise(1)[0]).astype(np.float32), 20, COLLAPSED, False),
    ],
)
def test_degenerate_input_gives_a_reason_and_no_number(vectors, positives, reason, has_geometry):
    found = diagnosis(vectors, (np.arange(60) < positives).astype(float))

    for analysis in (found.probe_auroc, found.selection):
        assert (math.isnan(analysis.value), analysis.reason) == (True, reason)
    for analysis in (found.unbalanced_rate, found.margin_cap):
        assert math.isfinite(analysis.value) == (analysis.reason is None) == has_geometry
    assert "leakage is unchecked" in found.shortcuts.reason
    assert "nan" not in " ".join(interpret(found, judged("unproven", 0.5)))
