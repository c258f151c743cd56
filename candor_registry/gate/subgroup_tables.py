"""Choose which subgroups' results an output shows, in what order, and under which heading."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from candor_registry.errors import pluralise
from candor_registry.gate.finding_rule import FindingResult, JudgedScore, SubgroupResult
from candor_registry.gate.schema.documents import Scope
from candor_registry.gate.schema.subgroups import DATA_SET, SubgroupRule

_RULES: dict[SubgroupRule, str] = {
    "report": "Reported only: `gate.subgroups` sets no rule for these.",
    "none_failed": "Rule `none_failed`: a gated finding must not fail in any of these.",
    "all_supported": "Rule `all_supported`: a gated finding must be supported in each of these.",
}


def status_counts(results: Iterable[JudgedScore]) -> str:
    """Count the statuses, as in "10 supported, 2 too few"."""
    counts = Counter(result.status.replace("_", " ") for result in results)
    return ", ".join(f"{count:,} {status}" for status, count in counts.most_common())


def blocks_in(finding: FindingResult) -> str:
    """Say in which subgroups a finding blocks that does not block on all cases, or return ""."""
    names = [name for name, result in finding.by_subgroup.items() if result.blocks]
    if finding.blocks or not names:
        return ""
    return f"blocks in {names[0] if len(names) == 1 else pluralise(len(names), 'subgroup')}"


def failed_scopes(findings: Mapping[str, FindingResult]) -> list[Scope]:
    """Return the subgroups in which a gated finding has failed, whether that blocks or not."""
    return [
        Scope(name, subgroup)
        for name, finding in findings.items()
        for subgroup, result in finding.by_subgroup.items()
        if finding.gated and result.status == "failed"
    ]


def subgroup_status(result: SubgroupResult) -> str:
    """Return a subgroup's status. It alone does not tell whether it blocks, so that follows it."""
    details = ["blocks"] if result.blocks else ["waived"] if result.waived else []
    if result.status == "failed" and result.exceeds_positive_rate:
        details.append(f"positive rate {result.positive_rate:.3f}")
    return f"{result.status} ({', '.join(details)})" if details else result.status


def subgroup_tally(findings: Mapping[str, FindingResult]) -> str:
    """Count the subgroups' results by status, and those that block."""
    results = [each for finding in findings.values() for each in finding.by_subgroup.values()]
    blocking = sum(each.blocks for each in results)
    return status_counts(results) + (f"; {blocking:,} blocking" if blocking else "")


@dataclass(frozen=True)
class FindingRows:
    """One finding's rows in an attribute's table."""

    name: str
    finding: FindingResult
    shown: dict[str, SubgroupResult]
    others: dict[str, SubgroupResult]
    """The results without a row. None blocks, and only an ungated finding's can have failed."""

    @property
    def label(self) -> str:
        return self.name if self.finding.gated else f"{self.name} (not gated)"

    @property
    def failures(self) -> str:
        """Names the failed results among the ``others``, or is "" if there are none."""
        failed = [f"{v} ({r.score:.3f})" for v, r in self.others.items() if r.status == "failed"]
        return f"failed in {', '.join(failed)}" if failed else ""

    @property
    def unnamed(self) -> list[SubgroupResult]:
        return [each for each in self.others.values() if each.status != "failed"]

    @property
    def rest(self) -> str:
        """What stands in for the ``others``, or "" if there are none."""
        counted = f"not shown: {status_counts(self.unnamed)}" if self.unnamed else ""
        return "; ".join(filter(None, [self.failures, counted]))


@dataclass(frozen=True)
class SubgroupTable:
    """The results by one attribute, with the gated findings first."""

    attribute: str
    rule: SubgroupRule
    findings: list[FindingRows]

    @property
    def heading(self) -> str:
        return "Test sets" if self.attribute == DATA_SET else f"By {self.attribute}"

    @property
    def column(self) -> str:
        """The header above the subgroups' values."""
        return "Test set" if self.attribute == DATA_SET else "Subgroup"

    @property
    def rule_text(self) -> str:
        return _RULES[self.rule]

    @property
    def rows(self) -> int:
        """The number of subgroups' results that it shows."""
        return sum(len(each.shown) for each in self.findings)

    @property
    def results(self) -> list[JudgedScore]:
        """All that it shows, each finding's result on all cases included."""
        return [result for each in self.findings for result in (each.finding, *each.shown.values())]

    @property
    def others(self) -> list[SubgroupResult]:
        """The results that have no row."""
        return [result for each in self.findings for result in each.others.values()]

    @property
    def footnotes(self) -> list[str]:
        """The sentences that stand in for the ``others`` under a table of text."""
        lines = [f"{e.name}, not gated, {e.failures}." for e in self.findings if e.failures]
        if unjudged := [e.name for e in self.findings if e.finding.gated and not e.shown]:
            lines.append(f"Too few patients in each of these to judge {', '.join(unjudged)}.")
        if unnamed := [result for each in self.findings for result in each.unnamed]:
            lines.append(f"Not shown: {status_counts(unnamed)}. The HTML report has them.")
        return lines


def attributes_of(findings: Mapping[str, FindingResult]) -> list[str]:
    """Return the attributes that the findings were scored by, with the test sets first."""
    names = dict.fromkeys(name for finding in findings.values() for name in finding.subgroups)
    return sorted(names, key=lambda name: name != DATA_SET)


def subgroup_table(
    findings: Mapping[str, FindingResult], attribute: str, max_rows: int | None = None
) -> SubgroupTable:
    """Return an attribute's results, shortened if there are over ``max_rows`` of them.

    Ungated findings lose their rows first. If that is not enough, a gated finding keeps its worst
    result and all that block, are waived or have failed, which can be over ``max_rows``.
    """
    scored = [item for item in findings.items() if item[1].subgroups.get(attribute)]
    scored.sort(key=lambda item: not item[1].gated)
    rule = next(iter(scored[0][1].subgroups[attribute].values())).rule
    for in_full in ((True, False), (True,), ()):
        rows = [_rows(*item, attribute, in_full=item[1].gated in in_full) for item in scored]
        table = SubgroupTable(attribute, rule, rows)
        if max_rows is None or table.rows <= max_rows:
            break
    return table


def subgroup_tables(
    findings: Mapping[str, FindingResult], max_rows: int | None = None
) -> list[SubgroupTable]:
    """Return `subgroup_table` for each attribute."""
    return [subgroup_table(findings, name, max_rows) for name in attributes_of(findings)]


def _rows(name: str, finding: FindingResult, attribute: str, *, in_full: bool) -> FindingRows:
    results = finding.subgroups[attribute]
    judged = [each for each in results.values() if finding.gated and each.status != "too_few"]
    worst = max(judged, key=lambda each: each.score, default=None)
    shown = {
        value: each
        for value, each in results.items()
        if in_full or each is worst or (finding.gated and stands_out(each))
    }
    return FindingRows(name, finding, shown, {v: results[v] for v in results if v not in shown})


def stands_out(result: SubgroupResult) -> bool:
    """Return whether a shortened table must still name this result."""
    return result.blocks or result.waived or result.status == "failed"
