"""An evaluation or a gate check on the terminal: a table per candidate, then the verdict."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from candor_registry.encoders.settings import display_name
from candor_registry.errors import pluralise
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.report import wording
from candor_registry.report.terminal.console import plain, print_table, say
from candor_registry.results import CandidateResult, Result

VERDICT_STYLES = {"pass": "bold green", "blocked": "bold red", "error": "bold yellow"}
CAVEAT_STYLE = "yellow"
_HEADERS = ("Finding", ">Score", ">Lower", ">Upper", ">Patients +/-", "Gated", "Status")


def _row(name: str, finding: FindingResult) -> list[str | Text]:
    style = "bold red" if finding.blocks else "green" if finding.status == "supported" else "yellow"
    return [name, *wording.finding_figures(finding), plain(wording.status_text(finding), style)]


def _parameters(count: int) -> str:
    return f"{count / 1e6:,.1f}M parameters" if count >= 1e6 else pluralise(count, "parameter")


def _print_findings(console: Console, candidate: CandidateResult) -> None:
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


def print_explanation(
    console: Console, candidate: CandidateResult, shared: Sequence[Caveat] = ()
) -> None:
    """Print the lines under a candidate's verdict. The ``shared`` caveats are printed elsewhere."""
    for reason in candidate.reasons:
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
        _print_findings(console, candidate)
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
    if result.promotion:
        say(console, wording.promotion_line(result.promotion))
    for alarm in result.alarms:
        say(console, alarm, "bold red")
