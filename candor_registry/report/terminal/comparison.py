"""A comparison on the terminal: a ranking per data set, and a matrix if there are several."""

from collections import defaultdict

from rich.console import Console
from rich.text import Text

from candor_registry.comparison.differences import LEGEND
from candor_registry.comparison.ranking import Comparison, Ranking, RankingRow
from candor_registry.errors import format_list, printable
from candor_registry.report.choice_wording import advice, call_text, explanation, verdict_text
from candor_registry.report.terminal.console import plain, print_table, say
from candor_registry.report.terminal.evaluation import CAVEAT_STYLE
from candor_registry.report.wording import number

_CALL_STYLES = {"better": "green", "worse": "red", "cannot tell": ""}
_TONE_STYLES = {"pass": "bold green", "caution": "bold yellow", "blocked": "bold red"}
_CELL_WIDTH = len("0.000 cannot tell (blocks)")


def _cell(row: RankingRow, finding: str) -> Text:
    cell = plain(number(row.scores[finding]))
    if contrast := row.against_baseline.get(finding):
        cell += plain(f" {call_text(contrast)}", _CALL_STYLES[contrast.call])
    if finding in row.judgement.blocking:
        return cell + plain(" (blocks)", "bold red")
    return cell + plain(" (waived)" if finding in row.judgement.waived else "", "yellow")


def _label(row: RankingRow) -> str:
    return row.label + (" (baseline)" if row.is_baseline else "")


def _source(row: RankingRow) -> str:
    return " ".join([row.source, *(f"@{alias}" for alias in row.aliases)])


def _print_findings(console: Console, data: Ranking) -> None:
    """Print the scores per finding, in as many tables as the screen's width needs."""
    gated = {name for each in data.ranking for name in each.judgement.gated}
    headers = {
        name: printable(name.replace("\n", " ")) + (" (gated)" if name in gated else "")
        for name in sorted(data.findings, key=lambda name: name not in gated)
    }
    room = console.width - max(len(_label(each)) for each in data.ranking) - len("Rank  ")
    width = max(_CELL_WIDTH, *map(len, headers.values())) + 2
    step = max(room // width, 1)
    for start in range(0, len(data.findings), step):
        findings = list(headers)[start : start + step]
        print_table(
            console,
            # The space keeps a name that starts with ">" from being read as an alignment.
            (">Rank", "Encoder", *(" " + headers[name] for name in findings)),
            (
                [str(each.rank), _label(each), *(plain(" ") + _cell(each, f) for f in findings)]
                for each in data.ranking
            ),
        )
        say(console)


def _print_ranking(console: Console, data: Ranking) -> None:
    print_table(
        console,
        (">Rank", "Encoder", ">Mean", "Gate", "From"),
        (
            [
                str(each.rank),
                _label(each),
                number(each.mean_score),
                verdict_text(each),
                _source(each),
            ]
            for each in data.ranking
        ),
    )
    say(console)
    _print_findings(console, data)
    for each in data.ranking:
        if lines := explanation(each):
            say(console, f"{verdict_text(each).upper():8}{each.label}  [{each.source}]")
            say(console, "\n".join(f"  {line}" for line in lines))
    for line in (line for each in data.ranking for line in each.subgroup_lines):
        say(console, line, "yellow")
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


def _print_advice(console: Console, data: Ranking, prefix: str) -> None:
    said = advice(data)
    say(console)
    say(console, f"{prefix}{said.headline}.", _TONE_STYLES[said.tone])
    for sentence in said.sentences:
        say(console, f"  {sentence}")
    for caveat in said.caveats:
        say(console, f"  {caveat}", CAVEAT_STYLE)


def print_comparison(console: Console, comparison: Comparison) -> None:
    """Print each data set's ranking, and last which encoder to choose."""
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
            ([label, *map(number, row.values())] for label, row in comparison.matrix.items()),
        )
        say(console)
    say(console, "\n".join([LEGEND, *comparison.notes]), "dim")
    for data in comparison.data_sets:
        _print_advice(console, data, f"On {data.name}: " if several else "")
