"""A diagnosis on the terminal: per candidate, the headline numbers and then a reading of each."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Console

from candor_registry.diagnostics.results import DiagnosedCandidate, DiagnosisResult
from candor_registry.diagnostics.suite import Diagnosis
from candor_registry.diagnostics.trends import Trends
from candor_registry.errors import format_list
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.schema.documents import Scope
from candor_registry.gate.scoped_reasons import grouped_reasons, split_reasons
from candor_registry.gate.subgroup_tables import blocks_in
from candor_registry.report.terminal.console import print_table, say
from candor_registry.report.wording import number


def _beside(value: float, other: float) -> str:
    return f"{value:.2f} ({other:.2f})" if math.isfinite(value) else "-"


def _of_the_score(found: Diagnosis, finding: FindingResult) -> dict[str, str]:
    return {
        ">Score": number(finding.score),
        ">No rules": number(found.shortcuts.value),
        ">Random weights": number(found.random_weights_score.value),
        ">Unbalanced (chance)": _beside(found.unbalanced_rate.value, found.unbalanced_rate.chance),
    }


def _of_heads(found: Diagnosis, finding: FindingResult) -> dict[str, str]:
    return {
        ">AUROC": number(found.probe_auroc.value),
        ">Margin cap": number(found.margin_cap.value),
        ">All miss (shuffled)": _beside(found.selection.value, found.selection.shuffled),
        ">Selector misses": number(found.selection.selector.miss_rate),
    }


def _of_erasure(found: Diagnosis, finding: FindingResult) -> dict[str, str]:
    erasure = found.erasure_retention
    return {
        ">Erased images": f"{erasure.images:,}" if erasure.images else "-",
        ">Retention": number(erasure.value),
        ">Minus the control's": number(erasure.difference),
    }


def _print_filled(console: Console, rows: Sequence[dict[str, str]]) -> None:
    """Print a table without the rows and columns that hold no number."""
    if rows := [row for row in rows if any(cell != "-" for cell in list(row.values())[1:])]:
        headers = [header for header in rows[0] if any(row[header] != "-" for row in rows)]
        print_table(console, headers, ([row[header] for header in headers] for row in rows))
        say(console)


def _print_candidate(console: Console, candidate: DiagnosedCandidate) -> None:
    result, diagnoses = candidate.result, candidate.diagnoses.items()
    say(console, f"{result.label}  [{result.verdict}]", "bold")
    for cells in (_of_the_score, _of_heads, _of_erasure):
        rows = [{"Finding": name} | cells(each, result.findings[name]) for name, each in diagnoses]
        _print_filled(console, rows)
    for name in candidate.diagnoses:
        finding = result.findings[name]
        blocks = "blocks" if finding.blocks else blocks_in(finding)
        status = f"{finding.status}, {blocks}" if blocks else finding.status
        say(console, f"{name} ({status})", "bold red" if blocks else "bold")
        say(console, "\n".join(f"  {line}" for line in candidate.reading(name)))
    # A finding's reason is in its diagnosis, but those of its subgroups are not.
    matched, _ = split_reasons(result.findings, result.reasons)
    told = [matched.get(Scope(name)) for name in candidate.diagnoses]
    for reason in grouped_reasons(result.findings, [r for r in result.reasons if r not in told]):
        say(console, f"  {reason}")
    say(console)
    for analysis, reason, findings in candidate.gaps():
        which = f" for {format_list(findings, 4)}" if findings else ""
        say(console, f"No {analysis}{which}. {reason}", "dim")
    for note in candidate.result.notes:
        say(console, note, "dim")
    say(console)


def trend_lines(trends: Trends) -> Iterator[str]:
    means = ", ".join(f"{name} {mean:.3f}" for name, mean in trends.objective.means.items())
    for name, found, measured in (
        ("parameter count", trends.parameters, f"rank correlation {trends.parameters.value:+.2f}"),
        ("release date", trends.released, f"rank correlation {trends.released.value:+.2f}"),
        ("objective", trends.objective, means),
    ):
        if found.reason:
            yield f"Mean score by {name}: no number. {found.reason}"
        else:
            test = f"p = {found.p_value:.3f}, {found.count} encoders"
            yield f"Mean score by {name}: {measured} ({test})."


def _print_comparison(console: Console, diagnosed: DiagnosisResult) -> None:
    candidates = [each for each in diagnosed.candidates if each.diagnoses]
    if len(candidates) < 2:
        say(console, "With one candidate there is nothing to compare across candidates.", "dim")
        return
    say(console, "Across candidates: their linear heads", "bold")
    panels = {
        name: each.selection.across_candidates for name, each in candidates[0].diagnoses.items()
    }
    rows = [
        [name, _beside(each.value, each.shuffled), *map(number, vars(each.selector).values())]
        for name, each in panels.items()
    ]
    headers = ("Finding", ">All miss (shuffled)", ">Selector misses", ">Its false alarms")
    print_table(console, headers, rows)
    say(console, "\n".join(["", *trend_lines(diagnosed.across_candidates), ""]))


def print_diagnosis(console: Console, diagnosed: DiagnosisResult) -> None:
    for candidate in diagnosed.candidates:
        if candidate.diagnoses or not candidate.result.error:
            _print_candidate(console, candidate)
    _print_comparison(console, diagnosed)
    legend = "Scores: 0 is perfect and 0.5 is chance. The margin cap is a loose upper bound."
    say(console, "\n".join([legend, *diagnosed.overall.notes]), "dim")
    say(
        console,
        f"`evaluate` would say: {diagnosed.overall.verdict}. A diagnosis changes no verdict.",
    )
