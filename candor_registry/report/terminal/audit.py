"""What `audit` prints."""

from rich.console import Console

from candor_registry.errors import pluralise
from candor_registry.report.terminal.console import plain, print_table, say
from candor_registry.report.terminal.evaluation import VERDICT_STYLES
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
        if lines := [*each.reasons, *each.notes, *each.next_steps]:
            say(console, f"{each.model} version {each.version}", "bold")
            say(console, "".join(f"  {line}\n" for line in lines))
    for note in result.notes:
        say(console, note, "dim")
    blocked = sum(each.verdict != "pass" for each in result.candidates)
    checked = f"Checked {pluralise(len(holds), 'promoted version')} in {pluralise(models, 'model')}"
    ending = f": {blocked} would not pass today." if blocked else "."
    say(console, f"Verdict: {result.verdict}. {checked}{ending}", VERDICT_STYLES[result.verdict])
