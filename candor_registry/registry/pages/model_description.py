"""A registered model's description: its versions, ranked, to answer "which backbone?"."""

import math
from collections.abc import Iterator, Sequence
from datetime import date

from candor_registry.errors import format_list, pluralise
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
_MOST_FINDINGS = 6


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


def _row(version: JudgedVersion, findings: Sequence[str]) -> str:
    decision, scores = version.decision, []
    for name in findings:
        result = decision.findings.get(name)
        score = number_text(result.score if result else math.nan)
        scores.append(f"**{score}** ✗" if result and name in decision.blocking else score)
    verdict = verdict_words(decision)
    if not decision.passed:
        verdict = f"**{verdict}**: {markdown.text(brief_cause(decision))}"
    return markdown.row(
        version.number,
        markdown.text(encoder_name(decision)),
        verdict,
        number_text(decision.mean_score),
        *scores,
        markdown.text(", ".join(f"@{alias}" for alias in version.aliases)),
    )


def model_lines(model: str, versions: Sequence[JudgedVersion], day: date) -> Iterator[str]:
    """Yield the ranked table, with what a reader needs to understand it."""
    if not versions:
        yield "No version has been scored with CANDOR. `candor-registry evaluate` scores one."
        return
    ranked = sorted(versions, key=_rank)
    policy = ranked[0].decision.policy
    yield from (_opening(ranked), "")
    if held := [each.number for each in ranked if each.aliases and not each.decision.passed]:
        yield from (f"**Blocked, but with an alias: version {format_list(held)}.**", "")
    yield f"{judged_on(day, model, policy)} {SCALE} A finding that blocks is marked ✗."
    # Those with an alias are in use, so they are never left out.
    shown = [each for place, each in enumerate(ranked) if place < _MOST_ROWS or each.aliases]
    findings = policy.gated[:_MOST_FINDINGS] if policy else []
    titles = ("Version", "Encoder", "Verdict", "Mean", *map(markdown.text, findings), "Aliases")
    yield from ("", *markdown.table_head(*titles), *(_row(each, findings) for each in shown))
    more = [pluralise(len(ranked) - len(shown), "more version")] if shown != ranked else []
    if policy and (others := len(policy.gated) - len(findings)):
        more.append(pluralise(others, "more gated finding"))
    if more:
        yield from ("", f"Not shown here: {' and '.join(more)}. Each version's page has its own.")
