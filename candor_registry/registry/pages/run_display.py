"""A decision on its run: the tags, the metrics that "Compare" shows, and the description."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Protocol

from mlflow.entities import Metric, Run, RunTag

from candor_registry.errors import format_list
from candor_registry.gate.caveats import caveat_codes
from candor_registry.gate.decision import Decision
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.run_metrics import MEAN, OVERALL, PASSED, is_ours, run_metrics
from candor_registry.registry.pages import description, markdown, marked_part

MODEL_TAG = "candor.model"
"""The run's tag that names the model whose policy judged it."""
_BLOCKED_IN = "candor.blocked_in."
_NOTE = "mlflow.note.content"


class Tracking(Protocol):
    """What MLflow's client and its tracking store both offer."""

    def get_run(self, run_id: str) -> Any: ...
    def get_metric_history(self, run_id: str, key: str, /) -> Any: ...
    def log_batch(self, run_id: str, metrics: Any, params: Any, tags: Any) -> Any: ...


def latest_step(tracking: Tracking, run: Run) -> int:
    """Return the step of the run's newest evaluation, or -1 if it has none."""
    history = tracking.get_metric_history(run.info.run_id, MEAN) if MEAN in run.data.metrics else ()
    return max((each.step for each in history), default=-1)


def wanted_metrics(run: Run, decision: Decision, *, passed: bool) -> dict[str, float]:
    """Return the run's metrics. One that no longer counts becomes NaN: it cannot be deleted."""
    values = dict.fromkeys(filter(is_ours, run.data.metrics), math.nan)
    return values | run_metrics(decision) | {PASSED: float(passed)}


def wanted_tags(
    run: Run, model: str, decision: Decision, blocked_sharers: Sequence[str] = ()
) -> dict[str, str]:
    """Return the tags that differ from what shows this decision, the description among them."""

    def lines(day: date) -> list[str]:
        opening = [description.headline(decision), ""]
        if blocked_sharers:
            opening = [f"{_blocked_by(blocked_sharers)} The last to be scored is:", "", *opening]
        dated = "The report, the plots and any diagnosis stay as they were made."
        return [*opening, f"{description.judged_on(day, model, decision.policy)} {dated}"]

    wanted = {
        tags.VERDICT: "blocked" if blocked_sharers else decision.verdict,
        tags.CAVEATS: caveat_codes(decision.caveats) or "none",
        MODEL_TAG: model,
    }
    return _changed_tags(run, wanted, lines) | guest_tags(run, model, "")


def _blocked_by(sharers: Sequence[str]) -> str:
    return f"Blocked: {markdown.text(format_list(sharers))}, which came from this run too."


def guest_tags(run: Run, model: str, blocked: str) -> dict[str, str]:
    """Return the tags by which a model that does not own the run blocks it, or stops doing so.

    ``blocked`` names its blocked versions, and is empty if it has none.
    """
    key = _BLOCKED_IN + tags.finding_key(model)
    changed = {key: blocked} if run.data.tags.get(key, "") != blocked else {}
    if blocked and run.data.tags.get(tags.VERDICT) != "blocked":
        changed |= _changed_tags(run, {tags.VERDICT: "blocked"}, lambda _: [_blocked_by([blocked])])
    return changed


def blocked_elsewhere(run: Run, model: str) -> list[str]:
    """Return the blocked versions that other models have named in their `guest_tags`."""
    own = _BLOCKED_IN + tags.finding_key(model)
    return [
        named
        for key, named in sorted(run.data.tags.items())
        if key.startswith(_BLOCKED_IN) and key != own and named
    ]


def outdate(tracking: Tracking, run: Run, *, same_data: bool) -> None:
    """Take back the verdict of a run without a version, and its scores if the data has changed."""
    void = [key for key in run.data.metrics if key in OVERALL or (is_ours(key) and not same_data)]
    text = "Out of date: the model's policy has changed since this run. Evaluate it again."
    run_tags = _changed_tags(run, {tags.VERDICT: "blocked"}, lambda _: [text])
    correct(tracking, run, dict.fromkeys(void, math.nan), run_tags)


def _changed_tags(run: Run, wanted: dict[str, str], lines: marked_part.Lines) -> dict[str, str]:
    if (note := marked_part.updated(run.data.tags.get(_NOTE), lines)) is not None:
        wanted = {**wanted, _NOTE: note}
    return {key: value for key, value in wanted.items() if run.data.tags.get(key) != value}


def log(
    tracking: Tracking,
    run: Run,
    metrics: Mapping[str, float],
    run_tags: Mapping[str, str],
    step: int,
    source: str | None,
) -> None:
    """Log to a run, and to the logged model if the version's ``source`` is one."""
    logged_model, now = re.fullmatch(r"models:/(m-\w+)", source or ""), int(time.time() * 1000)
    model_id = logged_model[1] if logged_model else None
    tracking.log_batch(
        run.info.run_id,
        metrics=[
            Metric(key, value, now, step, model_id=model_id) for key, value in metrics.items()
        ],
        params=[],
        tags=[RunTag(key, value) for key, value in run_tags.items()],
    )


def correct(
    tracking: Tracking,
    run: Run,
    metrics: Mapping[str, float],
    run_tags: Mapping[str, str],
    source: str | None = None,
) -> None:
    """Write what differs at the newest step, where MLflow shows the later of two values."""
    held = run.data.metrics
    changed = {
        key: value
        for key, value in metrics.items()
        if key not in held
        or not (held[key] == value or (math.isnan(held[key]) and math.isnan(value)))
    }
    if changed or run_tags:
        log(tracking, run, changed, run_tags, max(latest_step(tracking, run), 0), source)
