"""A result as Markdown, for a step summary or a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from candor_registry.errors import printable
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.gate.subgroup_tables import (
    SubgroupTable,
    blocks_in,
    subgroup_status,
    subgroup_tables,
)
from candor_registry.report import succession, wording
from candor_registry.results import CandidateResult, HolderComparison, Result

_MARKS = {"pass": "✅", "blocked": "⛔", "error": "⚠️"}
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Markup, maths, emoji codes, bare links, and what would start a list.
_ACTIVE = re.compile(r"[\\`*_\[\]|~$#@&<>]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )", re.I)
_CODE = re.compile(r"(`[^`<>]+`)")
_HEAD = (
    "| Finding | Score | Lower | Upper | Patients +/- | Gated | Status |\n"
    "|---|--:|--:|--:|--:|---|---|"
)


def escaped(text: str) -> str:
    """Return the text on one line, with nothing that Markdown would act on."""
    line = printable(" ".join(text.split()))
    return _ACTIVE.sub(lambda match: _ENTITIES.get(match[0], f"\\{match[0]}"), line)


def _sentence(text: str) -> str:
    """Escape a message but keep its `code` spans, inside which nothing is markup."""
    parts = _CODE.split(printable(" ".join(text.split())))
    return "".join(
        part if index % 2 else re.sub(r"\S(.*\S)?", lambda words: escaped(words[0]), part)
        for index, part in enumerate(parts)
    )


def _row(name: str, finding: FindingResult) -> str:
    status = wording.status_text(finding)
    if where := blocks_in(finding):
        status = f"{status}, but {escaped(where)}"
    status = f"**{status}**" if finding.blocks or where else status
    return _line(escaped(name), *wording.finding_figures(finding), status)


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _subgroups(table: SubgroupTable) -> Iterator[str]:
    yield f"#### {escaped(table.heading)}"
    yield _sentence(table.rule_text)
    lines = [
        _line("Finding", table.column, "Score", "Lower", "Upper", "Patients +/-", "Status"),
        "|---|---|--:|--:|--:|--:|---|",
    ]
    for each in table.findings:
        for value, result in each.shown.items():
            status = f"**{subgroup_status(result)}**" if result.blocks else subgroup_status(result)
            names = map(escaped, (each.label, value))
            lines.append(_line(*names, *wording.figures(result), status))
    if table.rows:
        yield "\n".join(lines)
    yield _bullets(table.footnotes)


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {_sentence(line)}" for line in lines)


def _candidate(
    candidate: CandidateResult, shared: Sequence[Caveat], max_rows: int
) -> Iterator[str]:
    name = escaped(candidate.label)
    yield f"### {_MARKS[candidate.verdict]} {name}: {candidate.verdict}"
    details = [
        candidate.revision and f"revision {candidate.revision[:7]}",
        candidate.version and f"{candidate.model} version {candidate.version}",
        candidate.licence and f"licence {candidate.licence}",
    ]
    yield escaped(", ".join(filter(None, details)))
    failure = [candidate.error.message] if candidate.error else []
    steps = [f"Next: {' '.join(candidate.next_steps)}"] if candidate.next_steps else []
    caveats = map(str, wording.own_caveats(candidate, shared))
    reasons = grouped_reasons(candidate.findings, candidate.reasons)
    yield _bullets([*failure, *reasons, *steps, *caveats, *wording.own_notes(candidate)])
    if candidate.findings:
        yield "\n".join([_HEAD, *(_row(*item) for item in candidate.findings.items())])
    for table in subgroup_tables(candidate.findings, max_rows):
        yield from _subgroups(table)


def _comparison(comparison: HolderComparison) -> Iterator[str]:
    yield from map(_sentence, succession.sentences(comparison))
    if rows := succession.rows(comparison):
        head = [_line(*succession.HEADERS), "|---|--:|--:|--:|--:|---|"]
        yield "\n".join([*head, *(_line(escaped(name), *figures) for name, *figures in rows)])


def markdown_text(result: Result) -> str:
    blocks = [f"## {_MARKS[result.verdict]} CANDOR gate: {result.verdict}"]
    if result.error:
        blocks += map(_sentence, result.error.message.splitlines())
    if result.candidates:
        blocks.append(_sentence(wording.summary(result)))
    if result.promotion:
        blocks.append(escaped(wording.promotion_line(result.promotion)))
    if result.comparison:
        blocks += _comparison(result.comparison)
    blocks += (f"> 🚨 **{_sentence(alarm)}**" for alarm in result.alarms)
    shared = wording.shared_caveats(result)
    blocks.append(_bullets([str(caveat) for caveat in shared]))
    for candidate in result.candidates:
        blocks += _candidate(candidate, shared, wording.subgroup_rows(result))
    if notes := wording.footnotes(result):
        blocks += ["### Notes", _bullets(notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"
