"""Word how the best candidate of `evaluate --promote` compares with the alias's holder."""

import math

from candor_registry.errors import format_list
from candor_registry.results import FindingChange, HolderComparison

HEADERS = ("Finding", "Holder", "Candidate", "Difference", "95% interval", "Paired test")


def title(comparison: HolderComparison) -> str:
    return f"{comparison.candidate} against version {comparison.holder} (@{comparison.alias})"


def rows(comparison: HolderComparison) -> list[list[str]]:
    """Return a row of `HEADERS` for each finding, the one that got worst first."""

    def shown(number: float, sign: str = "") -> str:
        return "-" if math.isnan(number) else f"{number:{sign}.3f}"

    def row(name: str, change: FindingChange) -> list[str]:
        is_tested = not math.isnan(change.lower)
        return [
            name if change.gated else f"{name} (not gated)",
            shown(change.holder_score),
            shown(change.score),
            shown(change.difference, "+"),
            f"{change.lower:+.3f} to {change.upper:+.3f}" if is_tested else "-",
            change.call if is_tested else "not tested",
        ]

    names = dict.fromkeys([*comparison.worse, *comparison.findings])
    return [row(name, comparison.findings[name]) for name in names]


def sentences(comparison: HolderComparison) -> list[str]:
    """Name each finding that got worse, and say why there is no test if there is none."""
    holder = f"version {comparison.holder}, the holder of @{comparison.alias} before this run"
    if not comparison.findings:
        return [f"Not compared with {holder}. {comparison.untested}"]
    worse = [
        f"{name} ({change.difference:+.3f}{', more than noise' if change.call == 'worse' else ''})"
        for name in comparison.worse
        if (change := comparison.findings[name])
    ]
    which = format_list(worse, len(worse)) if worse else "no finding"
    lines = [f"{comparison.candidate} is worse than {holder}, on {which}."]
    return [*lines, f"No paired test. {comparison.untested}"] if comparison.untested else lines
