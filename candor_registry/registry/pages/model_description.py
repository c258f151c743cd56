"""A registered model's description: its versions, ranked, to answer "which backbone?"."""

import math
from collections.abc import Iterator, Sequence
from datetime import date

from candor_registry.errors import format_list, pluralise
from candor_registry.gate.decision import Decision
from candor_registry.gate.messages import brief_cause
from candor_registry.registry.pages import markdown
from candor_registry.registry.pages.description import (
    SCALE,
    encoder_name,
    judged_on,
    number_text,
    verdict_words,
)
from candor_registry.registry.pages.judged_version import JudgedVersion

_MOST_ROWS = 15
_MOST_CHARACTERS = 2900  # in the rows, so that a description has room for all of them
_MOST_LISTED = 5
_HEADING_CHARACTERS = 32


def _rank(version: JudgedVersion) -> tuple[bool, bool, float, int]:
    """Order passes first, then those that need a waiver, and each by its mean score."""
    decision, mean = version.decision, version.decision.mean_score
    needs_help = not decision.without_waivers.passed
    return not decision.passed, needs_help, mean if mean >= 0 else math.inf, int(version.number)


def _opening(ranked: Sequence[JudgedVersion]) -> str:
    best = ranked[0]
    if not best.decision.passed:
        return "**No version passes the CANDOR gate.**"
    named = f"version {best.number}, {markdown.text(encoder_name(best.decision))}"
    if not best.decision.without_waivers.passed:
        return f"**No version passes the CANDOR gate without a waiver.** The first is {named}."
    passing = sum(each.decision.without_waivers.passed for each in ranked)
    if passing == 1:
        return f"**Only {named}, passes the CANDOR gate**" + (
            " without a waiver." if any(each.decision.passed for each in ranked[1:]) else "."
        )
    return (
        f"**Of the {passing} versions that pass the CANDOR gate, {named}, has the best mean "
        "score.** `candor-registry compare` tests whether its lead is more than noise."
    )


def _is_wrongly_held(version: JudgedVersion) -> bool:
    policy = version.decision.policy
    is_free = policy.rule.is_free if policy else lambda alias: False
    return not (version.decision.passed or all(map(is_free, version.aliases)))


def _score(decision: Decision, finding: str) -> str:
    result = decision.findings.get(finding)
    score = number_text(result.score if result else math.nan)
    return f"**{score}&nbsp;✗**" if result and finding in decision.blocking else score


def _row(version: JudgedVersion, columns: Sequence[str]) -> str:
    """Return a version's row, with its scores in these columns, or without any in one cell."""
    decision = version.decision
    scores = [_score(decision, name) for name in columns]
    if not columns:
        gated = [name for name, each in decision.findings.items() if each.gated]
        gated.sort(key=lambda name: name not in decision.blocking)
        listed = [f"{markdown.text(name)}&nbsp;{_score(decision, name)}" for name in gated]
        more = f" and {len(listed) - _MOST_LISTED} more" if len(listed) > _MOST_LISTED else ""
        scores = [", ".join(listed[:_MOST_LISTED]) + more or "-"]
    verdict = verdict_words(decision)
    if not decision.passed:
        is_marked = decision.results and decision.blocking
        verdict = f"**{verdict}**" + ("" if is_marked else f": {brief_cause(decision)}")
    aliases = (markdown.text(f"@{alias}") for alias in version.aliases)
    return markdown.row(
        " ".join([version.number, *aliases]),
        markdown.text(encoder_name(decision)),
        verdict,
        number_text(decision.mean_score),
        *scores,
    )


def model_lines(model: str, versions: Sequence[JudgedVersion], day: date) -> Iterator[str]:
    """Yield the ranked table, with what a reader needs to understand it."""
    if not versions:
        yield "No version has been scored with CANDOR. `candor-registry evaluate` scores one."
        return
    ranked = sorted(versions, key=_rank)
    policy = ranked[0].decision.policy
    yield from (_opening(ranked), "")
    if held := [each.number for each in ranked if _is_wrongly_held(each)]:
        yield from (f"**Blocked, but with an alias: version {format_list(held)}.**", "")
    yield f"{judged_on(day, model, policy)} {SCALE} A finding that blocks is marked ✗."
    # Those with an alias are in use, so they are shown however low they rank.
    shown = [each for place, each in enumerate(ranked) if place < _MOST_ROWS or each.aliases]
    gated = policy.gated if policy else []
    # MLflow cuts off a table that is wider than its page, so more findings share a cell.
    columns = gated if sum(max(len(name), 7) + 2 for name in gated) <= _HEADING_CHARACTERS else []
    titles = [*map(markdown.text, columns)] or ["Gated findings"]
    yield from ("", *markdown.table_head("Version", "Encoder", "Verdict", "Mean", *titles))
    rows = {each.number: _row(each, columns) for each in shown}
    for each in reversed(shown):
        if not each.aliases and sum(map(len, rows.values())) > _MOST_CHARACTERS:
            del rows[each.number]
    yield from rows.values()
    if left_out := len(ranked) - len(rows):
        yield from ("", f"Not shown here: {pluralise(left_out, 'more version')}.")
