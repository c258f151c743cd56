"""What MLflow holds for people to see, beside what `gate` says."""

import math
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from candor_registry.registry.client import open_registry
from candor_registry.registry.pages import marked_part
from candor_registry.registry.pages.description import version_lines

_CLOCKS = ("gate.decision", "workflows.waive", "registry.pages.marked_part")


def description_of(decision):
    return marked_part.updated(None, lambda day: version_lines("m", decision, day))


@contextmanager
def clock_moved(days):
    """Move this process's clock for the gate. Yields the date there."""

    class Moved(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(days=days)

    with pytest.MonkeyPatch.context() as patch:
        for module in _CLOCKS:
            patch.setattr(f"candor_registry.{module}.datetime", Moved)
        yield Moved.now(UTC).date()


def decisions(name):
    """What `gate` decides on each version, by its number."""
    with open_registry() as registry:
        return {v.number: registry.judge(v) for v in registry.versions(registry.model(name))}


def assert_pages_agree(client, name="m"):
    """Return the verdicts, after checking every place that shows one."""
    table, judged = client.get_registered_model(name).description, decisions(name)
    for number, decision in judged.items():
        version = client.get_model_version(name, number)
        run, is_blocked = client.get_run(version.run_id).data, not decision.passed
        (row,) = (line for line in table.splitlines() if line.startswith(f"| {number}"))
        assert version.tags["candor.gate"] == run.tags["candor.gate"] == decision.verdict
        assert version.description.startswith("Blocked") == ("Blocked" in row) == is_blocked
        assert run.tags["mlflow.note.content"].startswith("Blocked") == is_blocked
        assert run.metrics["candor_passed"] == decision.passed
        assert run.metrics["candor_mean"] == pytest.approx(decision.mean_score, nan_ok=True)
        scores = {k[7:]: v for k, v in run.metrics.items() if k.startswith("candor/")}
        assert {k: v for k, v in scores.items() if not math.isnan(v)} == pytest.approx(
            {finding: each.score for finding, each in decision.findings.items()}
        )
    return [each.verdict for each in judged.values()]
