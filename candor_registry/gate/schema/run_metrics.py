"""A decision as MLflow run metrics."""

import math

from candor_registry.gate.decision import Decision
from candor_registry.gate.schema.tags import finding_key

MEAN = "candor_mean"
_WORST = "candor_worst"
_SCORE = "candor/"
_UPPER = "candor_upper/"


def is_ours(metric: str) -> bool:
    """Return whether a run's metric is a finding's score or upper bound."""
    return metric.startswith((_SCORE, _UPPER))


def run_metrics(decision: Decision) -> dict[str, float]:
    """Return the metrics to log. The mean and the worst are NaN if a gated score is undefined."""
    metrics = {}
    for name, finding in decision.findings.items():
        metrics[_SCORE + finding_key(name)] = finding.score
        metrics[_UPPER + finding_key(name)] = finding.upper
    mean = decision.mean_score
    return {**metrics, MEAN: mean, _WORST: mean if math.isnan(mean) else max(decision.gated_scores)}
