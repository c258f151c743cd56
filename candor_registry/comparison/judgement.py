"""Why the gate gave an entry its verdict, whether the entry is a version or comes from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from candor_registry.gate.caveats import Caveat
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.scoped_reasons import grouped_reasons


@dataclass(frozen=True)
class Judgement:
    """What blocks an encoder, what is waived for it, and what weakens its verdict.

    Attributes:
        gated: The findings that its policy gates. Empty if its scores do not count, as when they
            are out of date.
        blocking: Those that block it, on all cases or in a subgroup.
        waived: Those that would block it without a waiver.
        needs_waiver: Whether it would be blocked without its waivers.
        reasons: Why it is blocked. Empty for a pass.
        caveats: What its verdict did not check, or what weakens it.
    """

    gated: list[str] = field(default_factory=list)
    blocking: list[str] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)
    needs_waiver: bool = False
    reasons: list[str] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        findings: Mapping[str, FindingResult],
        reasons: Sequence[str],
        caveats: Sequence[Caveat],
    ) -> Self:
        """Describe a verdict from its judged findings, its reasons and its caveats."""
        gated = {
            name: [each, *each.by_subgroup.values()]
            for name, each in findings.items()
            if each.gated
        }
        waived = [name for name, results in gated.items() if any(r.waived for r in results)]
        return cls(
            gated=list(gated),
            blocking=[name for name, results in gated.items() if any(r.blocks for r in results)],
            waived=waived,
            # Files of older releases have waived findings, but no caveats.
            needs_waiver=bool(waived) or any(each.code == "waived" for each in caveats),
            reasons=grouped_reasons(findings, reasons),
            caveats=list(caveats),
        )
