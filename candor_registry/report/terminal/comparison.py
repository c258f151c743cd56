"""A comparison on the terminal: a ranking per data set, and a matrix if there are several."""

import math
from collections import defaultdict

from rich.console import Console
from rich.text import Text

from candor_registry.comparison.differences import LEVEL
from candor_registry.comparison.ranking import Comparison, Ranking, RankingRow
from candor_registry.errors import format_list
from candor_registry.report.html.rendering import render
from candor_registry.report.scales import shade
from candor_registry.report.terminal.console import number, plain, print_table, say

_CALL_STYLES = {"better": "green", "worse": "red", "cannot tell": ""}
_CELL_WIDTH = len("0.000 cannot tell")
_LEGEND = (
    "Scores: 0 is perfect and 0.5 is chance. Each call is a paired, two-sided test against the "
    f"baseline at {LEVEL:.0%}, with Holm's correction over the findings."
)


def _score(value: float | None) -> str:
    return number(math.nan if value is None else value)


def _cell(standing: RankingRow, finding: str) -> Text:
    score = _score(standing.scores[finding])
    if contrast := standing.against_baseline.get(finding):
        return plain(f"{score} {contrast.call}", _CALL_STYLES[contrast.call])
    return plain(score)


def _label(standing: RankingRow) -> str:
    return standing.label + (" (baseline)" if standing.is_baseline else "")


def _source(standing: RankingRow) -> str:
    return " ".join([standing.source, *(f"@{alias}" for alias in standing.aliases)])


def _print_findings(console: Console, data: Ranking) -> None:
    """Many findings go into several tables, each as wide as the screen allows."""
    room = console.width - max(len(_label(each)) for each in data.ranking) - len("Rank  ")
    width = max(_CELL_WIDTH, *map(len, data.findings)) + 2
    step = max(room // width, 1)
    for start in range(0, len(data.findings), step):
        findings = data.findings[start : start + step]
        print_table(
            console,
            # The space keeps a name that starts with ">" from being read as an alignment.
            (">Rank", "Encoder", *(f" {name}" for name in map(_one_line, findings))),
            (
                [str(each.rank), _label(each), *(plain(" ") + _cell(each, f) for f in findings)]
                for each in data.ranking
            ),
        )
        say(console)


def _one_line(text: str) -> str:
    return plain(text.replace("\n", " ")).plain


def _print_ranking(console: Console, data: Ranking) -> None:
    print_table(
        console,
        (">Rank", "Encoder", ">Mean", "Gate", "From"),
        (
            [str(each.rank), _label(each), number(each.mean_score), each.verdict, _source(each)]
            for each in data.ranking
        ),
    )
    say(console)
    _print_findings(console, data)
    unpaired = defaultdict(list)
    for each in data.ranking:
        if each.unpaired and len(data.ranking) > 1:
            unpaired[each.unpaired].append(each.label)
    for why, labels in unpaired.items():
        say(console, f"Not paired: {format_list(labels)}. {why}", "yellow")
    mean = (
        f"The mean is over {format_list(data.ranked_by)}." if data.ranked_by else "No site counts."
    )
    say(console, "\n".join([mean, *data.notes]), "dim")


def comparison_page(comparison: Comparison) -> str:
    return render("comparison.html", comparison=comparison, legend=_LEGEND, shade=shade)


def print_comparison(console: Console, comparison: Comparison) -> None:
    several = len(comparison.data_sets) > 1
    for data in comparison.data_sets:
        if several:
            sources = format_list(list(dict.fromkeys(each.source for each in data.ranking)), 3)
            say(console, f"{data.name}: {sources}", "bold")
        _print_ranking(console, data)
        say(console)
    if several:
        say(console, "Mean score by data set. Results on different data are not paired.", "bold")
        print_table(
            console,
            ("Encoder", *(f">{data.name}" for data in comparison.data_sets)),
            ([label, *map(_score, row.values())] for label, row in comparison.matrix.items()),
        )
        say(console)
    say(console, "\n".join([_LEGEND, *comparison.notes]), "dim")
