"""Say which encoder of a ranking to choose and why, for the terminal and the pages."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from candor_registry.comparison.choice import Choice
from candor_registry.comparison.differences import Contrast
from candor_registry.comparison.ranking import Ranking, RankingRow
from candor_registry.errors import format_list
from candor_registry.gate.caveats import Caveat
from candor_registry.report.wording import number


@dataclass(frozen=True)
class Advice:
    """A headline and the sentences behind it. ``tone`` is "pass" only if nothing is held back."""

    tone: Literal["pass", "caution", "blocked"]
    headline: str
    sentences: list[str]
    caveats: list[Caveat]
    """The chosen encoder's, apart from its waiver."""


def verdict_text(row: RankingRow) -> str:
    """Return a row's verdict, which tells a pass by a waiver from a plain one."""
    return "waived" if row.verdict == "pass" and row.judgement.needs_waiver else row.verdict


def explanation(row: RankingRow) -> list[str]:
    """Return why a row is blocked, or which waiver it passes by. A plain pass has neither."""
    judgement = row.judgement
    if verdict_text(row) != "waived":
        return judgement.reasons
    waivers = [each.text for each in judgement.caveats if each.code == "waived"]
    return waivers or [f"It needs a waiver to pass, for {format_list(judgement.waived)}."]


def call_text(contrast: Contrast) -> str:
    """Return a test's call, or "not tested" where there were too few patients to run it."""
    return "not tested" if math.isnan(contrast.p_value) else contrast.call


def advice(data: Ranking, opening: str = "Choose") -> Advice:
    """Word a ranking's choice. ``opening`` starts the headline of a choice without a flaw."""
    choice = data.choice
    if choice is None:
        why = "None can be recommended, whatever its rank. Each one's reason is in the ranking."
        return Advice("blocked", "No encoder passes the gate", [why], [])
    row = next(
        each
        for each in data.ranking
        if (each.label, each.source, each.verdict) == (choice.label, choice.source, "pass")
    )
    sentences = [*_standing(data, choice, row), *_flaws(choice, row), *_leads(choice)]
    caveats = [each for each in row.judgement.caveats if each.code != "waived"]
    if row.judgement.needs_waiver:
        headline = f"{row.label} leads, but passes only by a waiver"
    elif choice.blocked_in:
        headline = f"{row.label} passes here, but is blocked elsewhere"
    elif choice.not_gated:
        headline = f"{row.label} leads, but passed a policy that gates fewer findings"
    elif any(each.rival_passes and not each.is_clear for each in choice.leads):
        headline = f"{opening} {row.label}, though its lead is not clear"
        return Advice("pass", headline, sentences, caveats)
    else:
        return Advice("pass", f"{opening} {row.label}", sentences, caveats)
    return Advice("caution", headline, sentences, caveats)


def _standing(data: Ranking, choice: Choice, row: RankingRow) -> Iterator[str]:
    mean = f"{number(row.mean_score)} over {format_list(data.ranked_by, 4)}"
    passing = 1 + sum(each.rival_passes for each in choice.leads)
    if not data.ranked_by:
        yield "It passes the gate, but no finding has a score to rank it by."
    elif passing > 1:
        yield f"Of the {passing} encoders that pass the gate, it has the best mean score: {mean}."
    elif choice.leads:
        yield f"It is the only encoder that passes the gate. Its mean score is {mean}."
    else:
        yield f"It passes the gate, with a mean score of {mean}. No other encoder is on this data."
    if ahead := [e.label for e in data.ranking if e.rank < row.rank and e.label != row.label]:
        verb = "has a better mean, but does" if len(ahead) == 1 else "have better means, but do"
        yield f"{format_list(ahead, 3)} {verb} not pass."


def _flaws(choice: Choice, row: RankingRow) -> Iterator[str]:
    if row.judgement.needs_waiver:
        yield "A waiver is an exception that a person granted, and the pass ends when it does."
    if choice.blocked_in:
        yield f"The same encoder is blocked in {format_list(choice.blocked_in, 3)}."
    if choice.not_gated:
        yield f"Others were gated on {format_list(choice.not_gated, 4)}, and it was not."
    if choice.alternative:
        yield f"The best encoder that passes without such a reservation is {choice.alternative}."
    if row.failed_subgroups:
        yield f"It failed on {format_list(row.failed_subgroups, 3)}, which does not block it."


def _leads(choice: Choice) -> Iterator[str]:
    clear = [each for each in choice.leads if each.is_clear]
    if len(clear) == 1:
        yield f"It is clearly better than {clear[0].rival} on {format_list(clear[0].better_on, 4)}."
    elif clear:
        rivals = format_list([each.rival for each in clear], 3)
        yield f"It is clearly better than each of {rivals} on at least one gated finding."
    for each in [each for each in choice.leads if each.worse_on][:3]:
        better = f", but better on {format_list(each.better_on, 4)}" if each.better_on else ""
        yield f"It is clearly worse than {each.rival} on {format_list(each.worse_on, 4)}{better}."
    unsettled = [each for each in choice.leads if not (each.better_on or each.worse_on)]
    if close := [each.rival for each in unsettled if each.is_tested]:
        yield (
            f"On the gated findings, the data cannot tell it from {format_list(close, 3)}: "
            "the difference could be luck."
        )
    if untested := [each.rival for each in unsettled if not each.is_tested]:
        yield (
            f"It could not be tested against {format_list(untested, 3)}, "
            "so the difference could be luck."
        )
