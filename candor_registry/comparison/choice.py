"""Pick the best passing encoder of a ranking, and find what speaks against it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from candor_registry.comparison.differences import contrasts, why_not_paired
from candor_registry.comparison.entry import ComparisonEntry


@dataclass(frozen=True)
class Lead:
    """The chosen encoder's paired test against one rival, on the findings of the ranking."""

    rival: str
    rival_passes: bool
    better_on: list[str]
    worse_on: list[str]
    is_tested: bool

    @property
    def is_clear(self) -> bool:
        """Whether the chosen encoder is better on some finding, and worse on none."""
        return bool(self.better_on) and not self.worse_on


@dataclass(frozen=True)
class Choice:
    """The passing encoder with the lowest mean score on one data set.

    Attributes:
        label: Its name in the ranking.
        source: Its version's URI, or its file.
        leads: Its tests against each other passing encoder, or else against the best blocked one.
        blocked_in: The versions and files in which the same encoder's scores are blocked.
        not_gated: The findings of the ranking that its own policy does not gate.
        alternative: If it needs a waiver or has one of the two flaws above, the best passing
            encoder that has none of them.
    """

    label: str
    source: str
    leads: list[Lead]
    blocked_in: list[str]
    not_gated: list[str]
    alternative: str | None


def choose(
    order: Sequence[ComparisonEntry],
    labels: Mapping[ComparisonEntry, str],
    findings: Sequence[str],
    ranked_by: Sequence[str],
) -> Choice | None:
    """Return the choice among one data set's entries, or None if none of them passes.

    Args:
        order: The data set's entries, best first.
        labels: The names of all entries, on every data set.
        findings: The findings that the entries share, over which the tests are corrected.
        ranked_by: Those that the mean is over.
    """
    passing = [each for each in order if each.verdict == "pass"]
    if not passing:
        return None

    def blocked_in(entry: ComparisonEntry) -> list[str]:
        # A version whose scores are only out of date says nothing against the encoder.
        same = (each for each in labels if labels[each] == labels[entry] and each.judgement.gated)
        return list(dict.fromkeys(each.source for each in same if each.verdict == "blocked"))

    def not_gated(entry: ComparisonEntry) -> list[str]:
        return [name for name in ranked_by if not entry.findings[name].gated]

    def is_flawless(entry: ComparisonEntry) -> bool:
        return not (entry.judgement.needs_waiver or blocked_in(entry) or not_gated(entry))

    def lead(rival: ComparisonEntry) -> Lead:
        tests = {} if why_not_paired(rival, best) else contrasts(rival, best, findings)
        ranked = {name: test for name, test in tests.items() if name in ranked_by}
        return Lead(
            rival=labels[rival],
            rival_passes=rival.verdict == "pass",
            better_on=[name for name, test in ranked.items() if test.call == "worse"],
            worse_on=[name for name, test in ranked.items() if test.call == "better"],
            is_tested=any(not math.isnan(test.p_value) for test in ranked.values()),
        )

    best = passing[0]
    others = [each for each in order if labels[each] != labels[best]]
    rivals: dict[str, ComparisonEntry] = {}
    for each in [each for each in others if each in passing] or others[:1]:
        rivals.setdefault(labels[each], each)
    flawless = next(filter(is_flawless, passing), best)
    return Choice(
        label=labels[best],
        source=best.source,
        leads=[lead(each) for each in rivals.values()],
        blocked_in=blocked_in(best),
        not_gated=not_gated(best),
        alternative=None if flawless is best else labels[flawless],
    )
