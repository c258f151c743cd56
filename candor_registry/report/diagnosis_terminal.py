"""A diagnosis on the terminal: per candidate, the headline numbers and then a reading of each."""

import math
from collections.abc import Iterator

from rich.console import Console

from candor_registry.diagnosis_result import Diagnosed, DiagnosedCandidate, Explained
from candor_registry.diagnostics.trends import Trends
from candor_registry.errors import some
from candor_registry.report.console import number, print_table, say

_HEADERS = (
    "Finding",
    ">Score",
    ">Unbalanced (chance)",
    ">Head AUROC",
    ">Random weights",
    ">Margin cap",
    ">All miss (shuffled)",
    ">Selector misses",
    ">Erased (control)",
    ">No rules",
)


def _beside(value: float, other: float, digits: int = 2) -> str:
    shown = [f"{each:.{digits}f}" if math.isfinite(each) else "-" for each in (value, other)]
    return "{} ({})".format(*shown) if math.isfinite(value) else "-"


def _row(explained: Explained) -> list[str]:
    found = explained.diagnosis
    return [
        explained.name,
        number(explained.finding.score),
        _beside(found.unbalanced_rate.value, found.unbalanced_rate.chance),
        number(found.probe_auroc.value),
        number(found.random_weights_score.value),
        number(found.margin_cap.value),
        _beside(found.selection.value, found.selection.shuffled),
        number(found.selection.selector.miss_rate),
        _beside(found.erasure_retention.value, found.erasure_retention.control, 3),
        number(found.shortcuts.value),
    ]


def _print_candidate(console: Console, candidate: DiagnosedCandidate) -> None:
    say(console, f"{candidate.label}  [{candidate.result.verdict}]", "bold")
    rows = [_row(each) for each in candidate.explained]
    filled = [place for place in range(len(_HEADERS)) if any(row[place] != "-" for row in rows)]
    print_table(console, [_HEADERS[i] for i in filled], ([row[i] for i in filled] for row in rows))
    say(console)
    for each in candidate.explained:
        blocks = ", blocks" if each.finding.blocks else ""
        say(
            console,
            f"{each.name} ({each.finding.status}{blocks})",
            "bold red" if blocks else "bold",
        )
        for line in each.reading:
            say(console, f"  {line}")
    say(console)
    for analysis, reason, findings in candidate.gaps():
        say(
            console,
            f"No {analysis}{f' for {some(findings, 4)}' if findings else ''}. {reason}",
            "dim",
        )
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


def _print_comparison(console: Console, diagnosed: Diagnosed) -> None:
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


def print_diagnosis(console: Console, diagnosed: Diagnosed) -> None:
    for candidate in diagnosed.candidates:
        if candidate.diagnoses:
            _print_candidate(console, candidate)
    _print_comparison(console, diagnosed)
    legend = "Scores: 0 is perfect and 0.5 is chance. The margin cap is a loose upper bound."
    say(console, "\n".join([legend, *diagnosed.overall.notes]), "dim")
    say(
        console,
        f"`evaluate` would say: {diagnosed.overall.verdict}. A diagnosis changes no verdict.",
    )
