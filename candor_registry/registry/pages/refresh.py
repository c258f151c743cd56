"""Bring all that MLflow shows of a model up to date. The commands and the server both call it."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Protocol

from mlflow.entities import Run

from candor_registry.errors import format_list
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.run_metrics import PASSED, passed_in
from candor_registry.registry.errors import is_unreachable
from candor_registry.registry.pages import marked_part, run_display
from candor_registry.registry.pages.description import version_lines
from candor_registry.registry.pages.display_tags import display_tags, is_display_tag
from candor_registry.registry.pages.judged_version import JudgedVersion, has_gate_tags
from candor_registry.registry.pages.model_description import model_lines
from candor_registry.registry.tracking.evaluation_files import FOLDER_TAG, folder_of
from candor_registry.registry.tracking.experiments import find_run


class Pages(Protocol):
    """One model's pages, as a command or the server reads and writes them."""

    model: str
    score_tags: int | None
    """How many findings' scores a version can show as tags. None is any number."""

    @property
    def tracking(self) -> run_display.Tracking: ...

    def judged(self, numbers: Collection[str] | None) -> Sequence[JudgedVersion]:
        """Judge the versions that are `chosen` by these numbers."""

    def description(self, number: str | None) -> str | None:
        """Read a version's description anew, or with None the model's."""

    def describe(self, number: str | None, text: str) -> None: ...

    def set_tag(self, number: str, key: str, value: str | None) -> None:
        """Set a version's tag, or with None delete it."""

    def run_is_blocked_now(self, run: Run) -> None:
        """Mark the run's files as out of date, where they can be reached."""


def refresh(pages: Pages, numbers: Collection[str] | None = None) -> None:
    """Make the versions' tags, descriptions and runs show today's verdicts. Only changes are sent.

    With ``numbers``, that is done for those versions alone. Without, it is done for all, and the
    model's description gets its ranked table.
    """
    versions = pages.judged(numbers)
    scored = [each for each in versions if has_gate_tags(each.tags)]
    # Blocks first: if this is cut off, a pass that is missing does less harm than one that stays.
    scored.sort(key=lambda each: each.decision.passed)
    for version in scored:
        _show_version(pages, version)
    if numbers is None:
        _describe(pages, None, lambda day: [*model_lines(pages.model, versions, day)])
    _show_runs(pages, scored)


def _show_version(pages: Pages, version: JudgedVersion) -> None:
    wanted = display_tags(version.decision, pages.score_tags)
    for key in version.tags.keys() - wanted.keys() - {tags.ENCODER}:
        if is_display_tag(key):
            pages.set_tag(version.number, key, None)
    for key, value in wanted.items():
        if version.tags.get(key) != value:
            pages.set_tag(version.number, key, value)
    lines = partial(version_lines, pages.model, version.decision)
    if marked_part.updated(version.description, lines) is not None:
        _describe(pages, version.number, lines)


def _describe(pages: Pages, number: str | None, lines: marked_part.Lines) -> None:
    # Read at the last moment, as someone may have typed meanwhile.
    if (text := marked_part.updated(pages.description(number), lines)) is not None:
        pages.describe(number, text)


def _show_runs(pages: Pages, scored: Sequence[JudgedVersion]) -> None:
    """Update every run that can be, and then raise the first failure: a run may be read-only."""
    failures = []
    for run_id in dict.fromkeys(each.run_id for each in scored if each.run_id):
        try:
            run = find_run(pages.tracking, run_id)
            if run and run.info.lifecycle_stage == "active" and tags.VERDICT in run.data.tags:
                _show_run(pages, run, [each for each in scored if each.run_id == run_id])
        except Exception as error:
            if is_unreachable(error):
                raise
            failures.append(error)
    if failures:
        raise failures[0]


def _show_run(pages: Pages, run: Run, sharers: Sequence[JudgedVersion]) -> None:
    """Show the verdict of the version whose scores the run holds, unless a sharer is blocked.

    Versions of several models can share a run, each under its own policy. A model that does not own
    the run adds a metric under its own name, and blocks it only for a version scored into it.
    """
    blocked = [each for each in sharers if not each.decision.passed]
    scored_here = [each for each in sharers if not each.inherits_record]
    holders = (each for each in scored_here if _holds_scores_of(run, each))
    owner = min(holders, key=lambda each: each.decision.record is None, default=None)
    if owner:
        others = [f"version {each.number}" for each in blocked]
        others += run_display.blocked_elsewhere(run, pages.model)
        metrics = run_display.wanted_metrics(run, owner.decision, passed=not others)
        others = others if owner.decision.passed else []
        run_tags = run_display.wanted_tags(run, pages.model, owner.decision, others)
    elif not scored_here or run.data.tags.get(run_display.MODEL_TAG) != pages.model:
        numbers = [each.number for each in scored_here if not each.decision.passed]
        named = f"version {format_list(numbers)} of {pages.model}" if numbers else ""
        run_tags = run_display.guest_tags(run, pages.model, named)
        metrics = {passed_in(pages.model): float(not blocked)} | ({PASSED: 0.0} if named else {})
    elif blocked:  # by new scores that have not reached the run yet
        metrics = {PASSED: 0.0}
        run_tags = run_display.wanted_tags(run, pages.model, blocked[0].decision)
    else:
        return
    run_display.correct(pages.tracking, run, metrics, run_tags, owner.source if owner else None)
    if run_tags.get(tags.VERDICT) == "blocked":
        pages.run_is_blocked_now(run)


def _holds_scores_of(run: Run, version: JudgedVersion) -> bool:
    record, folder = version.decision.record, run.data.tags.get(FOLDER_TAG)
    # The first release named no folder, and a damaged record leaves nothing to compare.
    return record is None or folder in (None, folder_of(record))
