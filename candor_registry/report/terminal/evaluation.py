"""An evaluation or a gate check on the terminal: a table per candidate, then the verdict."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from candor_registry.encoders.settings import display_name
from candor_registry.errors import pluralise
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.finding_rule import FindingResult, JudgedScore
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.gate.subgroup_tables import (
    SubgroupTable,
    blocks_in,
    subgroup_status,
    subgroup_tables,
)
from candor_registry.report import succession, wording
from candor_registry.report.terminal.console import plain, print_table, say
from candor_registry.results import CandidateResult, Result

VERDICT_STYLES = {"pass": "bold green", "blocked": "bold red", "error": "bold yellow"}
CAVEAT_STYLE = "yellow"
_FIGURES = (">Score", ">Lower", ">Upper", ">Patients +/-")
_HEADERS = ("Finding", *_FIGURES, "Gated", "Status")


def _style(result: JudgedScore) -> str:
    return "bold red" if result.blocks else "green" if result.status == "supported" else "yellow"


def _row(name: str, finding: FindingResult) -> list[str | Text]:
    status = plain(wording.status_text(finding), _style(finding))
    if where := blocks_in(finding):
        status = plain(f"{finding.status}, but {where}", "bold red")
    return [name, *wording.finding_figures(finding), status]


def _subgroup_rows(table: SubgroupTable) -> Iterator[list[str | Text]]:
    for each in table.findings:
        for index, (value, result) in enumerate(each.shown.items()):
            status = plain(subgroup_status(result), _style(result))
            yield ["" if index else each.label, value, *wording.figures(result), status]


def _print_subgroups(console: Console, table: SubgroupTable) -> None:
    heading = plain(f"{table.heading}. ", "bold") + plain(table.rule_text, "not bold dim")
    console.print(heading, soft_wrap=True)
    if table.rows:
        print_table(console, ("Finding", table.column, *_FIGURES, "Status"), _subgroup_rows(table))
    for line in table.footnotes:
        say(console, line, "dim")
    say(console)


def _parameters(count: int) -> str:
    return f"{count / 1e6:,.1f}M parameters" if count >= 1e6 else pluralise(count, "parameter")


def _print_findings(console: Console, candidate: CandidateResult, max_rows: int) -> None:
    details = [candidate.revision[:7]] if candidate.revision else []
    if candidate.version:
        details.append(f"{candidate.model} version {candidate.version}")
    say(console, f"{candidate.label}  [{', '.join(details)}]", "bold")
    about = [
        candidate.name and display_name(str(candidate.encoder), candidate.settings),
        candidate.parameters and _parameters(candidate.parameters),
        candidate.licence and f"licence {candidate.licence}",
    ]
    if any(about):
        say(console, ", ".join(str(each) for each in about if each), "dim")
    print_table(console, _HEADERS, (_row(*item) for item in candidate.findings.items()))
    say(console)
    for table in subgroup_tables(candidate.findings, max_rows):
        _print_subgroups(console, table)


def print_explanation(
    console: Console, candidate: CandidateResult, shared: Sequence[Caveat] = ()
) -> None:
    """Print the lines under a candidate's verdict. The ``shared`` caveats are printed elsewhere."""
    for reason in grouped_reasons(candidate.findings, candidate.reasons):
        say(console, f"  {reason}")
    if candidate.next_steps:
        say(console, f"  Next: {' '.join(candidate.next_steps)}")
    for caveat in wording.own_caveats(candidate, shared):
        say(console, f"  {caveat}", CAVEAT_STYLE)
    for note in wording.own_notes(candidate):
        say(console, f"  {note}")


def print_result(console: Console, result: Result) -> None:
    scored = [candidate for candidate in result.candidates if candidate.findings]
    for candidate in scored:
        _print_findings(console, candidate, wording.subgroup_rows(result))
    if (comparison := result.comparison) and comparison.findings:
        say(console, succession.title(comparison), "bold")
        finding, *figures, test = succession.HEADERS
        headers = [finding, *(f">{each}" for each in figures), test]
        print_table(console, headers, succession.rows(comparison))
        say(console)
    if notes := wording.footnotes(result):
        say(console, "\n".join(notes) + "\n", "dim")

    shared = wording.shared_caveats(result)
    for candidate in result.candidates:
        label = plain(f"{candidate.verdict.upper():8}", VERDICT_STYLES[candidate.verdict])
        console.print(label + plain(candidate.label), soft_wrap=True)
        print_explanation(console, candidate, shared)
    say(console)
    for caveat in shared:
        say(console, str(caveat), CAVEAT_STYLE)
    verdict = f"Verdict: {result.verdict}. {wording.summary(result)}"
    say(console, verdict, VERDICT_STYLES[result.verdict])
    for sentence in succession.sentences(comparison) if comparison else ():
        say(console, sentence)
    if result.promotion:
        say(console, wording.promotion_line(result.promotion))
    for alarm in result.alarms:
        say(console, alarm, "bold red")
