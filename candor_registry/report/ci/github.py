"""A result in the forms that GitHub Actions reads: annotations, step outputs and a summary."""

import json
from collections.abc import Iterator, Sequence

from candor_registry.errors import printable
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.report.ci.markdown import markdown_text
from candor_registry.report.wording import (
    own_caveats,
    own_notes,
    run_notes,
    shared_caveats,
    summary,
)
from candor_registry.results import CandidateResult, Result, ranking_score

# GitHub drops a step's whole summary if it is over 1 MiB.
_SUMMARY_BYTES = 900_000
# Its runner cuts an annotation after so many characters.
_ANNOTATION_LENGTH = 4096


def _command(level: str, title: str, lines: Sequence[str]) -> str:
    def encoded(text: str, special: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in special else each for each in printable(text))

    heading, message = encoded(title, "%\n:,"), encoded("\n".join(lines), "%\n")
    return f"::{level} title={heading}::{message}"


def _fitted(candidate: CandidateResult, lines: Sequence[str]) -> Sequence[str]:
    """Return a blocked candidate's lines, or if they would be cut, first all that blocks it."""
    if len("\n".join(lines)) <= _ANNOTATION_LENGTH:
        return lines
    first = f"{summary(Result('blocked', [candidate]))} The step summary has the rest."
    return [first, *lines]


def annotations(result: Result) -> Iterator[str]:
    """Yield the annotation commands. GitHub shows only ten of a level, so errors come first."""
    if result.error:
        yield _command("error", "CANDOR error", [result.error.message])
    elif result.verdict == "blocked" and all(each.verdict == "pass" for each in result.candidates):
        yield _command("error", "CANDOR blocked", [summary(result), *run_notes(result)])
    if result.alarms:
        yield _command("error", "CANDOR alarm", result.alarms)
    level = "warning" if result.verdict == "pass" else "error"
    if shared := shared_caveats(result):
        yield _command("warning", "CANDOR caveats", [str(caveat) for caveat in shared])
    for each in sorted(result.candidates, key=lambda each: each.error is None):
        title = f"CANDOR {each.verdict}: {each.label}"
        caveats = [str(caveat) for caveat in own_caveats(each, shared)]
        if each.error:
            yield _command("error", title, [each.error.message])
        elif each.verdict != "pass":
            reasons = grouped_reasons(each.findings, each.reasons)
            yield _command(level, title, _fitted(each, [*reasons, *each.next_steps, *caveats]))
        elif (lines := [*caveats, *own_notes(each)]) and (caveats or each.waivers):
            yield _command("warning", title, lines)


def _model_uri(result: Result) -> str:
    """Return the alias's holder, or else the best passing version; nothing unless it passed."""
    passing = [each for each in result.candidates if each.verdict == "pass" and each.version]
    best = result.promotion or min(
        passing, key=lambda each: ranking_score(each.findings), default=None
    )
    if result.verdict != "pass" or best is None or best.version is None:
        return ""
    return f"models:/{best.model}/{best.version}"


def step_outputs(result: Result) -> str:
    """Return the ``name=value`` lines for ``$GITHUB_OUTPUT``."""
    blocking = dict.fromkeys(name for each in result.candidates for name in each.blocking)
    values = {
        "verdict": result.verdict,
        "blocking": json.dumps(list(blocking)),
        "model-uri": printable(_model_uri(result).replace("\n", "?")),
        "promoted": json.dumps(bool(result.promotion and result.promotion.outcome == "promoted")),
    }
    return "".join(f"{name}={value}\n" for name, value in values.items())


def step_summary(result: Result) -> str:
    """Return the Markdown report, cut to the size that GitHub accepts."""
    text = markdown_text(result).encode()
    if len(text) > _SUMMARY_BYTES:
        text = text[:_SUMMARY_BYTES].rpartition(b"\n")[0] + b"\n\nCut short: see the log.\n"
    return text.decode() + "\n"
