"""What `audit` prints."""

from rich.console import Console

from candor_registry.errors import pluralise
from candor_registry.report.terminal.console import plain, print_table, say
from candor_registry.report.terminal.evaluation import VERDICT_STYLES, print_explanation
from candor_registry.results import Result


def print_audit(console: Console, result: Result, holds: list[list[str]], models: int) -> None:
    if result.candidates:
        rows = (
            (
                str(each.model),
                str(each.version),
                " ".join(held),
                plain(each.verdict, VERDICT_STYLES[each.verdict]),
            )
            for each, held in zip(result.candidates, holds, strict=True)
        )
        print_table(console, ("Model", ">Version", "Holds", "Today"), rows)
        say(console)
    for each in result.candidates:
        if each.reasons or each.caveats or each.notes:
            say(console, f"{each.model} version {each.version}", "bold")
            print_explanation(console, each)
            say(console)
    for note in result.notes:
        say(console, note, "dim")
    for alarm in result.alarms:
        say(console, alarm, "bold red")
    blocked = sum(each.verdict != "pass" for each in result.candidates)
    checked = f"Checked {pluralise(len(holds), 'promoted version')} in {pluralise(models, 'model')}"
    ending = f": {blocked} would not pass today." if blocked else "."
    say(console, f"Verdict: {result.verdict}. {checked}{ending}", VERDICT_STYLES[result.verdict])
