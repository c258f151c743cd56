"""An attribute's results in one row for each subgroup, where a page has no room for them all."""

from collections.abc import Iterator
from dataclasses import dataclass

from candor_registry.gate.finding_rule import SubgroupResult
from candor_registry.gate.subgroup_tables import (
    SubgroupTable,
    stands_out,
    status_counts,
    subgroup_status,
)


@dataclass(frozen=True)
class SubgroupSummary:
    """One subgroup's results on the gated findings, by the findings' names."""

    value: str
    results: dict[str, SubgroupResult]

    @property
    def weakest(self) -> tuple[str, SubgroupResult]:
        """The finding with the highest score, of those that block, or else fail, or are judged."""

        def rank(item: tuple[str, SubgroupResult]) -> tuple[bool, bool, float]:
            each = item[1]
            is_judged = each.status != "too_few"
            return each.blocks, each.status == "failed", each.score if is_judged else -1

        return max(self.results.items(), key=rank)

    @property
    def rest(self) -> str:
        """Names the others that block, failed or are waived, and counts any that lack support."""
        weakest, _ = self.weakest
        others = {name: each for name, each in self.results.items() if name != weakest}
        if all(each.status == "supported" for each in others.values()):
            return ""
        named: dict[str, list[str]] = {}
        counted = []
        for name, each in others.items():
            if stands_out(each):
                named.setdefault(subgroup_status(each).replace("_", " "), []).append(name)
            else:
                counted.append(each)
        parts = [f"{status}: {', '.join(names)}" for status, names in named.items()]
        return f"The others: {'; '.join(filter(None, [*parts, status_counts(counted)]))}."


def summaries(table: SubgroupTable) -> Iterator[SubgroupSummary]:
    """Yield a summary for each of the table's subgroups."""
    gated = {
        each.name: each.finding.subgroups[table.attribute]
        for each in table.findings
        if each.finding.gated
    }
    for value in next(iter(gated.values()), ()):
        yield SubgroupSummary(value, {name: results[value] for name, results in gated.items()})
