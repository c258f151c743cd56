"""Print a diagnosis: for each candidate its verdict, its numbers, and what they show."""

import math
from collections.abc import Iterable, Mapping

from rich.console import Console

from candor_registry.diagnostics.head_selection import Panel
from candor_registry.diagnostics.results import DiagnosedCandidate, DiagnosisResult
from candor_registry.diagnostics.suite import Diagnosis
from candor_registry.report import diagnosis_wording as words
from candor_registry.report.terminal.console import print_table, say
from candor_registry.report.wording import figures, number, own_caveats, own_notes, run_notes

_LEGEND = {
    "Score": f"{words.SCORE} Lower and Upper are its bounds.",
    "AUROC": words.AUROC,
    "Untrained": "Untrained: the score of the same architecture with random weights.",
    "No rules": "No rules: the score if images were also compared across sites and within a "
    "patient, as far as the data names those.",
    "Nearest (chance)": "Nearest: the share of images with the finding whose single most similar "
    "image lacks it.",
    "Misses": "Misses and False alarms: the error rates of the classifier that was chosen without "
    "the test labels.",
    "All miss (shuffled)": "All miss: the share of images with the finding that every classifier "
    "misses, and in brackets the same with shuffled labels.",
    "Margin cap": "Margin cap: half the median distance from an image with the finding to the "
    "nearest one without. It is a loose limit on any classifier's margin.",
    "Similarity": "Similarity: of the vectors before and after the finding is painted over, where "
    "1 means no change. The control is a region of the same size elsewhere.",
}


def _beside(value: float, other: float) -> str:
    return f"{value:.2f} ({other:.2f})" if math.isfinite(value) else "-"


def _of_the_score(found: Diagnosis) -> dict[str, str]:
    return {
        "Untrained": number(found.random_weights_score.value),
        "No rules": number(found.shortcuts.value),
        "Nearest (chance)": _beside(found.unbalanced_rate.value, found.unbalanced_rate.chance),
        "Margin cap": number(found.margin_cap.value),
    }


def _of_classifiers(found: Diagnosis) -> dict[str, str]:
    return {"AUROC": number(found.probe_auroc.value), **_of_a_panel(found.selection)}


def _of_a_panel(panel: Panel) -> dict[str, str]:
    return {
        "Misses": number(panel.selector.miss_rate),
        "False alarms": number(panel.selector.false_alarm_rate),
        "All miss (shuffled)": _beside(panel.value, panel.shuffled),
    }


def _of_erasure(found: Diagnosis) -> dict[str, str]:
    erasure = found.erasure_retention
    return {
        "Painted over": f"{erasure.images:,}" if erasure.images else "-",
        "Similarity": number(erasure.value),
        "Minus the control's": number(erasure.difference),
    }


def _print_filled(console: Console, rows: Mapping[str, dict[str, str]]) -> list[str]:
    """Print the findings' cells without empty rows and columns, and return the headers."""
    rows = {name: row for name, row in rows.items() if set(row.values()) != {"-"}}
    first = next(iter(rows.values()), {})
    headers = [header for header in first if any(row[header] != "-" for row in rows.values())]
    if headers:
        cells = ([name, *(row[header] for header in headers)] for name, row in rows.items())
        print_table(console, ["Finding", *(f">{header}" for header in headers)], cells)
        say(console)
    return headers


def _print_indented(console: Console, lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        say(console, f"  {line}", style)


def _print_verdict(console: Console, candidate: DiagnosedCandidate) -> None:
    result = candidate.result.with_all_caveats()
    say(console, f"{result.label}  [{result.verdict}]", "bold")
    _print_indented(console, words.verdict_sentences(result))
    if result.next_steps:
        say(console, f"  Next: {' '.join(result.next_steps)}")
    if left_out := words.left_out_by_only(candidate):
        say(console, f"  {left_out}", "bold red")
    _print_indented(console, (f"Caveat: {each.text}" for each in own_caveats(result)), "yellow")
    _print_indented(console, own_notes(result), "dim")
    say(console)


def _print_candidate(console: Console, candidate: DiagnosedCandidate) -> list[str]:
    """Print one candidate's part, and return the headers of its tables."""
    _print_verdict(console, candidate)
    if not (rows := words.finding_rows(candidate.result)):
        return []
    overview = ([row.name, *figures(row.finding), row.effect] for row in rows)
    headers = ("Finding", ">Score", ">Lower", ">Upper", ">Patients +/-", "At the gate")
    print_table(console, headers, overview)
    say(console)
    analysed, shown = [row for row in rows if row.name in candidate.diagnoses], ["Score"]
    for cells in (_of_classifiers, _of_the_score, _of_erasure):
        found = {row.name: cells(candidate.diagnoses[row.name]) for row in analysed}
        shown += _print_filled(console, found)
    for row in analysed:
        style = "bold red" if row.blocks else "bold"
        say(console, f"{row.name}: {row.meaning} ({row.effect})", style)
        _print_indented(console, candidate.reading(row.name))
    say(console, "\n".join(["", *words.untested_lines(candidate), ""]), "dim")
    return shown


def _print_comparison(console: Console, diagnosed: DiagnosisResult) -> None:
    candidates = [each for each in diagnosed.candidates if each.diagnoses]
    if len(candidates) > 1:
        say(console, "Across the encoders, each with its linear classifier", "bold")
        found = candidates[0].diagnoses.items()
        _print_filled(console, {n: _of_a_panel(d.selection.across_candidates) for n, d in found})
        say(console, "\n".join([*words.trend_lines(diagnosed.across_candidates), ""]))


def print_diagnosis(console: Console, diagnosed: DiagnosisResult) -> None:
    """Print each candidate, then what the columns mean, and last the verdict."""
    shown = set[str]()
    for candidate in diagnosed.candidates:
        if candidate.diagnoses or not candidate.result.error:
            shown.update(_print_candidate(console, candidate))
    _print_comparison(console, diagnosed)
    legend = [text for header, text in _LEGEND.items() if header in shown]
    say(console, "\n".join([*legend, *words.LIMITS, *run_notes(diagnosed.summary), ""]), "dim")
    for alarm in diagnosed.summary.alarms:
        say(console, alarm, "bold red")
    say(console, f"{words.headline(diagnosed)}.", "bold")
    say(console, f"{words.judged_under(diagnosed)} A diagnosis changes no verdict.")
