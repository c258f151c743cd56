"""An evaluation or a gate check as one page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from candor_registry._utils.best_effort import best_effort
from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.comparison.ranking import compare
from candor_registry.comparison.result_files import result_entries
from candor_registry.errors import format_list
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.gate.subgroup_tables import attributes_of, blocks_in
from candor_registry.report import scales, succession, wording
from candor_registry.report.choice_wording import Advice, advice
from candor_registry.report.html.rendering import render
from candor_registry.report.policy_sentences import policy_sentences
from candor_registry.results import CandidateResult, Result

if TYPE_CHECKING:
    from candor_registry.data.dataset import Dataset
    from candor_registry.report.evidence import Evidence

NO_REPORT = "<!DOCTYPE html><title>CANDOR</title><p>This run's report could not be made.</p>\n"
"""The page of last resort. It needs no template, so it replaces an earlier pass in any failure."""

_SUBGROUP_ROWS = 48  # about a printed page


@dataclass(frozen=True)
class DataParts:
    """The parts of the page that only a command that read the data can show."""

    policy: Policy
    dataset: "Dataset"
    evidence: Sequence["Evidence | None"]
    """One for each candidate, in the result's order."""
    config: str
    software: str
    pictures: Mapping[int, str | None]
    """Thumbnails as data URIs, by image. It is empty unless pictures were asked for."""
    stored_policy: Policy | None = None
    """The model's policy in the registry, which has the number. None if there is none."""


def _best(result: Result) -> list[Advice]:
    """Return which of several candidates is best, as `compare` would say it of this result."""
    if len(result.candidates) < 2 or result.verdict == "error":
        return []
    entries = [each for each in result_entries(result) if isinstance(each, ComparisonEntry)]
    rankings = compare(entries).data_sets if entries else []
    return [advice(each, "The best is") for each in rankings if each.choice]


def _blocking_all(result: Result) -> list[str]:
    """Return the findings that block every candidate, which points to the data."""
    lists = [each.blocking if each.findings else [] for each in result.candidates] or [[]]
    return [name for name in lists[0] if all(name in others for others in lists)]


def _subgroups_matter_less(candidate: CandidateResult) -> tuple[bool, ...]:
    """Sort first the candidate that a subgroup blocks, and then one that could be promoted."""
    findings = candidate.findings
    is_blocked_there = any(map(blocks_in, findings.values()))
    return not attributes_of(findings), not is_blocked_there, candidate.verdict != "pass"


def report_page(result: Result, data: DataParts | None = None) -> str:
    """Render a result as a page that stands alone."""
    findings = [each for candidate in result.candidates for each in candidate.findings.items()]
    shared = wording.shared_caveats(result)
    return render(
        "report.html" if result.candidates else "no_verdict.html",
        result=result,
        succession=succession,
        data=data,
        summary=wording.summary(result) if result.candidates else "",
        promotion=result.promotion and wording.promotion_line(result.promotion),
        names=[candidate.label for candidate in result.candidates],
        reasons=[grouped_reasons(each.findings, each.reasons) for each in result.candidates],
        wording=wording,
        best=_best(result),
        policy_sentences=policy_sentences,
        shared_caveats=shared,
        own_caveats=[wording.own_caveats(each, shared) for each in result.candidates],
        own_notes=[wording.own_notes(each) for each in result.candidates],
        run_notes=wording.run_notes(result),
        left_out=wording.left_out(result),
        blocks_all=format_list(_blocking_all(result), 6),
        gated={name: finding.gated for name, finding in findings},
        axis=scales.Axis.over(finding for _, finding in findings),
        attributes={name for each in result.candidates for name in attributes_of(each.findings)},
        opened=min(result.candidates, key=_subgroups_matter_less, default=None),
        max_rows=_SUBGROUP_ROWS,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def html_text(result: Result) -> str:
    """Render any result without the data's parts, or return `NO_REPORT` if that fails."""
    with best_effort("make the report"):
        return report_page(result)
    return NO_REPORT
