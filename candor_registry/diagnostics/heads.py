"""Out-of-fold predictions of eleven varied classifier heads, on a balanced sample."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from candor_registry.diagnostics.base import SEED, Flags, Points, ScoredFinding, one_per_patient
from candor_registry.diagnostics.folds import FOLDS, patient_folds
from candor_registry.diagnostics.linear_probe import standardise
from candor_registry.metric.inputs import Floats, Integers

MAX_PER_LABEL = 500
LINEAR = "logistic"
TOO_FEW_PAIRS = f"The heads need {FOLDS} pairs of a positive and a negative patient of one site."


def _new_heads(features: int) -> dict[str, Any]:
    trees = {"max_depth": 6, "max_features": "sqrt", "random_state": SEED}
    return {
        LINEAR: LogisticRegression(),
        "ridge": RidgeClassifier(alpha=features),
        "naive_bayes": GaussianNB(),
        "nearest_neighbours": KNeighborsClassifier(5, algorithm="brute"),
        "rbf_svm": SVC(),
        "polynomial_svm": SVC(kernel="poly", coef0=1),
        "decision_tree": DecisionTreeClassifier(**trees),
        "random_forest": RandomForestClassifier(15, **trees),
        "extra_trees": ExtraTreesClassifier(15, **trees),
        "boosted_trees": GradientBoostingClassifier(n_estimators=20, **trees | {"max_depth": 2}),
        "neural_network": MLPClassifier((32,), solver="lbfgs", max_iter=20, random_state=SEED),
    }


@dataclass(frozen=True, eq=False)
class BalancedSample:
    """The images and folds that heads are tested on. They depend on no candidate's vectors."""

    rows: Integers
    positive: Flags
    shuffled: Flags
    fold: Integers


@dataclass(frozen=True, eq=False)
class HeadPredictions:
    """Which of a sample's images one head calls positive."""

    real: Flags
    shuffled: Flags
    """When it is trained on the shuffled labels."""
    inner_accuracy: Floats
    """Per fold, by a cross-validation over the other folds alone."""


def balanced_sample(finding: ScoredFinding) -> BalancedSample | None:
    """Draw as many negatives as positives in each site, so that the site helps no head."""
    rng = np.random.default_rng(SEED)
    ones, zeros = (
        one_per_patient(finding.rows[finding.labels[finding.rows] == label], finding.patients, rng)
        for label in (1, 0)
    )
    pairs = [
        pair
        for site in np.unique(finding.sites[ones])
        for pair in zip(
            *(side[finding.sites[side] == site] for side in (ones, zeros)), strict=False
        )
    ]
    if len(pairs) < FOLDS:
        return None
    rows = rng.permutation(pairs)[:MAX_PER_LABEL].ravel()
    positive = finding.labels[rows] == 1
    fold = patient_folds(positive, finding.patients[rows], finding.sites[rows])
    shuffled = positive.copy()
    for each in range(FOLDS):
        shuffled[fold == each] = rng.permutation(positive[fold == each])
    return BalancedSample(rows, positive, shuffled, fold)


def _predict(points: Points, labels: Flags, tested: Flags) -> Flags:
    """Train every head on the untested images, and predict the others: (heads, images)."""
    training = points[~tested]
    mean, scale = standardise(training)
    test = (points[tested] - mean) / scale
    heads = _new_heads(points.shape[1]).values()
    return np.array([head.fit(training, labels[~tested]).predict(test) for head in heads])


def predict_with_heads(points: Points, sample: BalancedSample) -> dict[str, HeadPredictions]:
    points, names = points[sample.rows], list(_new_heads(1))
    real, shuffled = np.zeros((2, len(names), len(points)), dtype=np.bool_)
    inner = np.zeros((len(names), FOLDS))
    # The fits are so small that threads and checks cost more than the work.
    with (
        threadpool_limits(1),
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore"),
    ):
        for fold in range(FOLDS):
            tested = sample.fold == fold
            real[:, tested] = _predict(points, sample.positive, tested)
            shuffled[:, tested] = _predict(points, sample.shuffled, tested)
        # Heads that saw neither of two folds are tested on each, on behalf of the other.
        for pair in combinations(range(FOLDS), 2):
            tested = np.isin(sample.fold, pair)
            right = _predict(points, sample.positive, tested) == sample.positive[tested]
            for outer, other in (pair, pair[::-1]):
                inner[:, outer] += right[:, sample.fold[tested] == other].mean(axis=1) / (FOLDS - 1)
    return {name: HeadPredictions(real[i], shuffled[i], inner[i]) for i, name in enumerate(names)}
