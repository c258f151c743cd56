"""A decision as MLflow run metrics."""

import math
from collections.abc import Iterator

from candor_registry.gate.decision import Decision
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.schema.subgroups import DATA_SET
from candor_registry.gate.schema.tags import finding_key

MEAN = "candor_mean"
PASSED = "candor_passed"
_WORST = "candor_worst"
OVERALL = (MEAN, _WORST, PASSED)
"""The metrics that depend on the policy."""
_SCORE = "candor/"
_UPPER = "candor_upper/"
_TEST_SET = "candor_test_set/"
_WORST_BY = "candor_worst_by/"
_MAX_KEY_LENGTH = 250


def is_ours(metric: str) -> bool:
    """Return whether a run's metric is one that an evaluation logs."""
    per_finding = metric.startswith((_SCORE, _UPPER, _TEST_SET, _WORST_BY))
    return per_finding or metric in OVERALL


def passed_in(model: str) -> str:
    """Return the metric for the verdict in a model that holds a copy of the run's version."""
    return f"{PASSED}_in/{finding_key(model)}"


def _key(prefix: str, group: str, finding: str) -> str:
    key = f"{prefix}{finding_key(group)}/{finding_key(finding)}"
    return key if len(key) <= _MAX_KEY_LENGTH else prefix + finding_key(f"{group}/{finding}")


def _subgroup_metrics(name: str, finding: FindingResult) -> Iterator[tuple[str, float]]:
    """Yield the score in each test set, and a gated finding's worst by each other attribute.

    MLflow draws a chart for each metric, so one for every subgroup would bury the others.
    """
    for attribute, results in finding.subgroups.items():
        if attribute == DATA_SET:
            yield from ((_key(_TEST_SET, key, name), each.score) for key, each in results.items())
        elif finding.gated:
            scores = [each.score for each in results.values() if each.status != "too_few"]
            yield _key(_WORST_BY, attribute, name), max(scores, default=math.nan)


def run_metrics(decision: Decision) -> dict[str, float]:
    """Return the metrics to log. The mean and the worst are NaN if a gated score is undefined."""
    metrics = {}
    for name, finding in decision.findings.items():
        metrics[_SCORE + finding_key(name)] = finding.score
        metrics[_UPPER + finding_key(name)] = finding.upper
        metrics.update(_subgroup_metrics(name, finding))
    mean = decision.mean_score
    return {**metrics, MEAN: mean, _WORST: mean if math.isnan(mean) else max(decision.gated_scores)}
