"""Write what `validate` found as a page: the failures first, each with its rows and its remedy.

The page can be shared, so it quotes no cell of the label file: no path and no patient id.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from candor_registry.data.dataset import Dataset
from candor_registry.data.validation.checks import CheckResult
from candor_registry.errors import InputError
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.policy import Policy
from candor_registry.report.html.rendering import render
from candor_registry.report.terminal.policy import data_line
from candor_registry.report.terminal.validation import CoverageBySet, shortages, sufficiency
from candor_registry.results import Coverage

_MOST_RANGES = 500


def row_ranges(rows: Sequence[int]) -> str:
    """Join row numbers as "2, 5 to 9, 12", and count those that would make the list too long."""
    numbered = enumerate(sorted(set(rows)))
    runs = [[row for _, row in run] for _, run in groupby(numbered, lambda p: p[1] - p[0])]
    shown = ", ".join(
        f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run))
        for run in runs[:_MOST_RANGES]
    )
    rest = sum(map(len, runs[_MOST_RANGES:]))
    return f"{shown} and {rest:,} more" if rest else shown


class ValidationPage:
    """The page's file, which is written again at each step.

    Data can be refused after its checks have passed, so only `finish` lets the page say "valid".
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._checks: Mapping[str, Sequence[CheckResult] | None] = {}
        # At once, so that an earlier run's pass cannot outlive this run's failure.
        self._save()

    def add_checks(self, checks: Mapping[str, Sequence[CheckResult] | None]) -> None:
        """Show each test set's results under its name. None says that its checks did not run."""
        self._checks = checks
        self._save()

    def finish(
        self,
        policy: Policy,
        coverage: Mapping[str, Coverage],
        dataset: Dataset,
        by_set: CoverageBySet,
    ) -> None:
        """Show that the data was accepted, with what each finding can use and what was left out."""
        # The data's other notes can quote cells, so they are only counted.
        unread = [note for note in dataset.notes if note.code == "labels_only"]
        self._save(
            {
                "data": data_line(policy),
                "has_images": dataset.case_images is not None,
                "shortages": list(shortages(policy, coverage, by_set)),
                "unchecked": [*unread, *policy_notices(policy)],
                "left_out": dataset.checks["left_out"],
                "other_notes": len(dataset.notes) - len(unread),
                "findings": [
                    (name, policy.findings[name].gated, usable, sufficiency(policy, usable))
                    for name, usable in coverage.items()
                ],
            }
        )

    def _save(self, accepted: Mapping[str, Any] | None = None) -> None:
        page = render(
            "validation.html",
            checks=self._checks,
            accepted=accepted,
            row_ranges=row_ranges,
            written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        )
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(page, encoding="utf-8")
        except OSError as error:
            raise InputError(f"--html cannot write {self._file}: {error.strerror}.") from error
