"""The figures and sentences that the terminal, the HTML pages and the CI outputs share."""

import math

from candor_registry.errors import pluralise
from candor_registry.gate.decision import FindingResult
from candor_registry.results import Promotion, Result


def number(value: float | None, undefined: str = "-") -> str:
    """Format a score or a rate with three decimals."""
    return f"{value:.3f}" if value is not None and math.isfinite(value) else undefined


def finding_figures(finding: FindingResult) -> list[str]:
    """Return a finding's table cells: score, lower, upper, patients, and whether it is gated."""
    return [
        *map(number, (finding.score, finding.lower, finding.upper)),
        f"{finding.positive_patients:,}/{finding.negative_patients:,}",
        "yes" if finding.gated else "no",
    ]


def status_text(finding: FindingResult) -> str:
    """Return a finding's status, with any waiver, excess rate or estimate in brackets."""
    details = ["waived"] if finding.waived else []
    if finding.status == "failed" and finding.exceeds_positive_rate:
        details.append(f"positive rate {number(finding.positive_rate)}")
    if finding.positive_patients_needed:
        details.append(f"est. {finding.positive_patients_needed:,} needed")
    return f"{finding.status} ({', '.join(details)})" if details else finding.status


def left_out(result: Result) -> list[str]:
    """Return a line for each finding that lost sites. They are the same for every candidate."""
    findings = next((each.findings for each in result.candidates if each.findings), {})
    return [
        f"{name}: {pluralise(finding.sites_left_out, 'site')} with "
        f"{pluralise(finding.positives_left_out, 'positive image')} left out, "
        "for having under 3 patients of a label."
        for name, finding in findings.items()
        if finding.sites_left_out
    ]


def footnotes(result: Result) -> list[str]:
    """Return the lines that follow the tables: the legend, the sites left out and the notes."""
    findings = [finding for each in result.candidates for finding in each.findings.values()]
    legend = ["Scores: 0 is perfect and 0.5 is chance."] if findings else []
    if any(finding.positive_patients_needed for finding in findings):
        legend.append(
            "est.: a rough estimate of the positive patients, in all, that would settle it."
        )
    return [*legend, *left_out(result), *result.notes]


def promotion_line(promotion: Promotion) -> str:
    """Return the sentence that says which version holds the alias, or would hold it."""
    target = f"models:/{promotion.model}@{promotion.alias}"
    parts = [promotion.version and f"version {promotion.version}", promotion.encoder]
    version = ", ".join(filter(None, parts))
    return {
        "promoted": f"Promoted: {target} is now {version}.",
        "kept": f"{target} stays {version}: it passes, and no candidate is better.",
        "would_promote": f"Would promote: {target} would be {version}.",
    }[promotion.outcome]


def summary(result: Result) -> str:
    """Return the sentence that explains the verdict. Only an error may have no candidate."""
    if result.verdict == "error":
        # The run's own error comes during or after its promotion, which may have landed.
        outcome = "" if result.error else "Nothing was promoted. "
        return f"{outcome}Fix the error and run it again; finished work is kept."
    passed = sum(candidate.verdict == "pass" for candidate in result.candidates)
    if len(result.candidates) > 1:
        return f"{passed} of {len(result.candidates)} candidates passed."
    only = result.candidates[0]
    if not passed:
        return (
            f"Blocked by {', '.join(only.blocking)}."
            if only.findings and only.blocking
            else only.reasons[0]
        )
    if result.verdict == "blocked":
        return "Nothing was promoted."
    return "It passes with a waiver." if only.waivers else "Every gated finding is supported."
