"""What `history` prints."""

from rich.console import Console
from rich.text import Text

from candor_registry.errors import pluralise
from candor_registry.gate.history.events import Event, History
from candor_registry.gate.history.wording import sentence, start_sentence, time_text, who
from candor_registry.report.terminal.console import plain, print_table, say


def print_history(console: Console, history: History) -> None:
    say(console, start_sentence(history))
    say(console)
    proof = ["Proof"] if history.keys_checked else []
    rows: list[list[str | Text]] = [
        [
            time_text(event.at),
            who(event),
            event.entry.via,
            *([event.proof] if proof else []),
            plain(_what(event), "red" if event.is_damaged else "bold" * event.is_promotion),
        ]
        for event in history.events
    ]
    print_table(console, ("When (UTC)", "Who", "Through", *proof, "What"), rows)
    say(console)
    if not history.keys_checked:
        say(console, "No keys are trusted here: signatures unchecked.", "dim")
    if history.seal:
        say(console, f"Stored in {history.stored_in}. The last entry is {history.seal}.", "dim")
    for problem in history.problems:
        say(console, problem.text, "bold red")
    if history.problems:
        count = pluralise(len(history.problems), "problem")
        say(console, f"This history cannot be relied on: it has {count}.", "bold red")


def _what(event: Event) -> str:
    """Return the event's sentence, and for a promotion the gated scores that it rested on."""
    decision = event.decision if event.is_promotion else None
    findings = decision.findings if decision else {}
    scores = [f"{name} {each.score:.3f}" for name, each in findings.items() if each.gated]
    return sentence(event) + (f" Scores: {', '.join(scores)}." if scores else "")
