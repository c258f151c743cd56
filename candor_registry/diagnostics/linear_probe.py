"""Measure how well a linear classifier detects a finding, as a cross-validated AUROC."""

import math
import warnings
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit
from sklearn.linear_model import LogisticRegression

from candor_registry.diagnostics.base import CONFIDENCE, Analysis, Flags, Points, ScoredFinding
from candor_registry.diagnostics.folds import FOLDS, patient_folds
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.score import standard_error

STRONG_AUROC = 0.8
WEAK_POSITIVE_RATE = 0.15
# Newton's method takes a few dear steps; it wins on many rows of correlated features.
_NEWTON_ROWS_PER_FEATURE = 10


@dataclass(frozen=True, kw_only=True)
class ProbeAuroc(Analysis):
    """A cross-validated linear head's AUROC within sites, with its bounds."""

    lower: float = math.nan
    upper: float = math.nan
    folds: list[float] = field(default_factory=list)
    across_sites: float = math.nan
    strong_head_weak_geometry: bool | None = None


@dataclass(frozen=True, eq=False)
class LinearHeads:
    """One head for each fold, trained on the other folds. The weights include the scaling."""

    fold: Integers
    """By image; -1 where it takes no part."""
    weights: Floats
    biases: Floats

    @property
    def lipschitz(self) -> Floats:
        norms: Floats = np.linalg.norm(self.weights, axis=1)
        return norms

    def outputs(self, points: Points, rows: Integers, folds: Integers) -> Floats:
        """Return each row's logit under the head of the fold given for it."""
        outputs = np.empty(len(rows))
        for fold in range(FOLDS):
            chosen = folds == fold
            outputs[chosen] = points[rows[chosen]] @ self.weights[fold] + self.biases[fold]
        return outputs


def standardise(training: Points) -> tuple[Points, Points]:
    """Standardise in place, and return mean and scale. StandardScaler is slower than the fit."""
    mean = training.mean(axis=0, dtype=np.float64).astype(np.float32)
    training -= mean
    scale = np.sqrt(np.einsum("ij,ij->j", training, training) / np.float32(len(training)))
    scale[scale == 0] = 1
    training /= scale
    return mean, scale


def _fit(training: Points, positive: Flags) -> tuple[Floats, float]:
    mean, scale = standardise(training)
    is_tall = len(training) >= _NEWTON_ROWS_PER_FEATURE * training.shape[1]
    solver = "newton-cholesky" if is_tall else "lbfgs"
    head = LogisticRegression(class_weight="balanced", solver=solver, max_iter=1000)
    with warnings.catch_warnings(action="ignore"):  # of falling back to another solver
        head.fit(training, positive)
    weights = head.coef_[0].astype(np.float64) / scale
    return weights, float(head.intercept_[0] - weights @ mean)


def train_heads(points: Points, finding: ScoredFinding) -> LinearHeads:
    rows = finding.rows
    positive = finding.labels[rows] == 1
    fold = np.full(len(points), -1)
    fold[rows] = patient_folds(positive, finding.patients[rows], finding.sites[rows])
    trainings = (fold[rows] != held_out for held_out in range(FOLDS))
    weights, biases = zip(*(_fit(points[rows[t]], positive[t]) for t in trainings), strict=True)
    return LinearHeads(fold, np.array(weights), np.array(biases))


def _share_below(values: Floats, others: Floats, weights: Floats) -> Floats:
    """Return, for each value, the weight of the others under it. A tie counts half."""
    order = np.argsort(others)
    cumulative = np.append(0, np.cumsum(weights[order]))
    under = np.searchsorted(others[order], values, "left")
    up_to = np.searchsorted(others[order], values, "right")
    shares: Floats = (cumulative[under] + cumulative[up_to]) / 2
    return shares


def _patient_weights(patients: Integers) -> tuple[Floats, int]:
    _, patient, images = np.unique(patients, return_inverse=True, return_counts=True)
    return 1 / (images[patient] * len(images)), len(images)


def _auroc(
    outputs: Floats, positive: Flags, patients: Integers, sites: Integers
) -> tuple[float, Floats]:
    """Return the AUROC within sites and by patient, and each image's share in its error."""
    residuals, aurocs, site_weights = np.zeros(len(outputs)), [], []
    for site in np.intersect1d(sites[positive], sites[~positive]):
        ones, zeros = (np.flatnonzero((sites == site) & side) for side in (positive, ~positive))
        (one_weights, p), (zero_weights, q) = (_patient_weights(patients[s]) for s in (ones, zeros))
        above = _share_below(outputs[ones], outputs[zeros], zero_weights)
        below = 1 - _share_below(outputs[zeros], outputs[ones], one_weights)
        aurocs.append(min(float(one_weights @ above), 1.0))  # the weights' sum can round up
        site_weights.append(p * q / (p + q))
        # A lone patient's deviation from its own mean is 0, so it is measured from chance.
        for side, weights, placed, n in (
            (ones, one_weights, above, p),
            (zeros, zero_weights, below, q),
        ):
            deviation = (placed - aurocs[-1]) * math.sqrt(n / (n - 1)) if n > 1 else placed - 0.5
            residuals[side] = site_weights[-1] * weights * deviation
    if not aurocs:
        return math.nan, residuals
    return float(np.average(aurocs, weights=site_weights)), residuals / sum(site_weights)


def probe_auroc(points: Points, finding: ScoredFinding, heads: LinearHeads) -> ProbeAuroc:
    """Average the folds' AUROCs. Pooling their outputs would mix heads with different offsets."""
    aurocs, across_sites, residuals = [], [], np.zeros(len(points))
    for fold in range(FOLDS):
        rows = np.flatnonzero(heads.fold == fold)
        outputs = heads.outputs(points, rows, heads.fold[rows])
        tested = outputs, finding.labels[rows] == 1, finding.patients[rows]
        auroc, residuals[rows] = _auroc(*tested, finding.sites[rows])
        aurocs.append(auroc)
        across_sites.append(_auroc(*tested, np.zeros_like(rows))[0])
    usable = int(np.isfinite(aurocs).sum())
    if not usable:
        return ProbeAuroc(reason="No fold has both labels within one site.")
    value, patients = float(np.nanmean(aurocs)), finding.fewest_patients
    # As in the score, the variance is doubled: an image is both tested and trained on.
    se = standard_error(np.bincount(finding.patients, residuals) / usable)
    margin = float(stdtrit(patients - 1, CONFIDENCE)) * se
    unseen = 1 - (1 - CONFIDENCE) ** (1 / patients)  # few patients prove nothing perfect
    lower = max(min(value - margin, 1 - unseen), 0.0)
    is_strong = value >= STRONG_AUROC and lower > 0.5
    return ProbeAuroc(
        value=value,
        lower=lower,
        upper=min(max(value + margin, unseen), 1.0),
        folds=aurocs,
        across_sites=float(np.mean(across_sites)),
        strong_head_weak_geometry=is_strong and finding.score.positive_rate >= WEAK_POSITIVE_RATE,
    )
