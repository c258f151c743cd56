"""An evaluation or a gate check on the terminal: a table per candidate, then the verdict."""

from rich.console import Console
from rich.text import Text

from candor_registry.encoders.settings import labelled
from candor_registry.errors import pluralise
from candor_registry.gate.decision import FindingResult
from candor_registry.report.terminal.console import number, plain, print_table, say
from candor_registry.results import CandidateResult, Promotion, Result

VERDICT_STYLES = {"pass": "bold green", "blocked": "bold red", "error": "bold yellow"}
_HEADERS = ("Finding", ">Score", ">Lower", ">Upper", ">Patients +/-", "Gated", "Status")


def candidate_name(candidate: CandidateResult) -> str:
    if candidate.name:
        return candidate.name
    if candidate.encoder is None:
        return f"{candidate.model} version {candidate.version}"
    return labelled(candidate.encoder, candidate.settings)


def status_text(finding: FindingResult) -> str:
    details = ["waived"] if finding.waived else []
    if finding.status == "failed" and finding.exceeds_positive_rate:
        details.append(f"positive rate {number(finding.positive_rate)}")
    if finding.positive_patients_needed:
        details.append(f"est. {finding.positive_patients_needed:,} needed")
    return f"{finding.status} ({', '.join(details)})" if details else finding.status


def _row(name: str, finding: FindingResult) -> list[str | Text]:
    style = "bold red" if finding.blocks else "green" if finding.status == "supported" else "yellow"
    return [
        name,
        *map(number, (finding.score, finding.lower, finding.upper)),
        f"{finding.positive_patients:,}/{finding.negative_patients:,}",
        "yes" if finding.gated else "no",
        plain(status_text(finding), style),
    ]


def _parameters(count: int) -> str:
    return f"{count / 1e6:,.1f}M parameters" if count >= 1e6 else pluralise(count, "parameter")


def _print_findings(console: Console, candidate: CandidateResult) -> None:
    details = [candidate.revision[:7]] if candidate.revision else []
    if candidate.version:
        details.append(f"{candidate.model} version {candidate.version}")
    say(console, f"{candidate_name(candidate)}  [{', '.join(details)}]", "bold")
    about = [
        candidate.name and labelled(str(candidate.encoder), candidate.settings),
        candidate.parameters and _parameters(candidate.parameters),
        candidate.licence and f"licence {candidate.licence}",
    ]
    if any(about):
        say(console, ", ".join(str(each) for each in about if each), "dim")
    print_table(console, _HEADERS, (_row(*item) for item in candidate.findings.items()))
    say(console)


def left_out(result: Result) -> list[str]:
    """The same for every candidate, since it depends on the data alone."""
    findings = next((each.findings for each in result.candidates if each.findings), {})
    return [
        f"{name}: {pluralise(finding.sites_left_out, 'site')} with "
        f"{pluralise(finding.positives_left_out, 'positive image')} left out, "
        "for having under 3 patients of a label."
        for name, finding in findings.items()
        if finding.sites_left_out
    ]


def footnotes(result: Result) -> list[str]:
    findings = [finding for each in result.candidates for finding in each.findings.values()]
    legend = ["Scores: 0 is perfect and 0.5 is chance."] if findings else []
    if any(finding.positive_patients_needed for finding in findings):
        legend.append(
            "est.: a rough estimate of the positive patients, in all, that would settle it."
        )
    return [*legend, *left_out(result), *result.notes]


def promotion_line(promotion: Promotion) -> str:
    target = f"models:/{promotion.model}@{promotion.alias}"
    parts = [promotion.version and f"version {promotion.version}", promotion.encoder]
    version = ", ".join(filter(None, parts))
    return {
        "promoted": f"Promoted: {target} is now {version}.",
        "kept": f"{target} stays {version}: it passes, and no candidate is better.",
        "would_promote": f"Would promote: {target} would be {version}.",
    }[promotion.outcome]


def print_result(console: Console, result: Result) -> None:
    scored = [candidate for candidate in result.candidates if candidate.findings]
    for candidate in scored:
        _print_findings(console, candidate)
    if notes := footnotes(result):
        say(console, "\n".join(notes) + "\n", "dim")

    for candidate in result.candidates:
        label = plain(f"{candidate.verdict.upper():8}", VERDICT_STYLES[candidate.verdict])
        console.print(label + plain(candidate_name(candidate)), soft_wrap=True)
        lines = [*candidate.reasons, *(n for n in candidate.notes if n not in result.alarms)]
        if candidate.next_steps:
            lines.append(f"Next: {' '.join(candidate.next_steps)}")
        for line in lines:
            say(console, f"  {line}")
    say(console)
    say(console, f"Verdict: {result.verdict}. {summary(result)}", VERDICT_STYLES[result.verdict])
    if result.promotion:
        say(console, promotion_line(result.promotion))
    for alarm in result.alarms:
        say(console, alarm, "bold red")


def summary(result: Result) -> str:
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
