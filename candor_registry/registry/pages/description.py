"""A version's description: its encoder, its verdict and why, and its scores."""

import math
from collections.abc import Iterator
from datetime import date

from candor_registry.encoders.settings import display_name
from candor_registry.errors import pluralise
from candor_registry.gate.decision import Decision
from candor_registry.gate.finding_rule import JudgedScore
from candor_registry.gate.messages import decision_notices, is_quoted, policy_notices, reasons
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.gate.subgroup_tables import (
    SubgroupTable,
    blocks_in,
    subgroup_status,
    subgroup_tables,
)
from candor_registry.registry.pages.markdown import row, sentence, table_head, text

SCALE = "Lower scores are better: 0 is perfect and 0.5 is chance."
_STATUSES = {
    "supported": "even the upper bound is under the limit",
    "unproven": "the score is under the limit, but its upper bound is not",
    "failed": "the score itself is not within the limits",
    "too_few": "too few patients to judge",
}
_SUBGROUP_ROWS = 10


def encoder_name(decision: Decision) -> str:
    record = decision.record
    return (
        display_name(record.encoder, record.settings, record.name) if record else "unknown encoder"
    )


def number_text(number: float) -> str:
    return f"{number:.3f}" if math.isfinite(number) else "-"


def verdict_words(decision: Decision) -> str:
    """Return the verdict. A pass that will end without anyone acting says when."""
    if not decision.passed:
        return "Blocked"
    if decision.without_waivers.passed:
        return "Pass"
    return f"Waived until {min(waiver.until for waiver in decision.waivers)}"


def headline(decision: Decision) -> str:
    """Return the first line. The list of versions shows its start raw, so it has no markup."""
    mean = f", mean {decision.mean_score:.3f}" if decision.mean_score >= 0 else ""
    return f"{verdict_words(decision)}{mean}: {text(encoder_name(decision))}"


def judged_on(day: date, model: str, policy: Policy | None) -> str:
    under = f"under policy {policy.serial} of" if policy else "with no usable policy on"
    return f"Judged on {day} {under} {text(model)}."


def _outcome(decision: Decision) -> str:
    if decision.passed:
        codes = {caveat.code for caveat in decision.caveats} - {"waived"}
        parts = ["a waiver"] if decision.waivers else []
        parts += [pluralise(len(codes), "caveat")] if codes else []
        terms = f" with {' and '.join(parts)}" if parts else ""
        return f"Passes the CANDOR gate{terms}."
    if decision.block_reason or decision.policy is None:
        return "Blocked by the CANDOR gate, with no scores that count."
    if not decision.blocking:
        cause = "a denied caveat" if decision.denied else "the budget of tries"
        return f"Blocked by the CANDOR gate, on {cause}."
    gated = pluralise(len(decision.policy.gated), "gated finding")
    only_there = not any(finding.blocks for finding in decision.findings.values())
    where = ", in subgroups" if only_there else ""
    return f"Blocked by the CANDOR gate, on {len(decision.blocking)} of {gated}{where}."


def version_lines(model: str, decision: Decision, day: date) -> list[str]:
    """Return our part of a version's description, the most important first."""
    dated = f"{judged_on(day, model, decision.policy)} {_outcome(decision)}"
    return [headline(decision), "", dated, *_reasons(decision), *_scores(decision)]


def _reasons(decision: Decision) -> list[str]:
    said = grouped_reasons(decision.findings, reasons(decision))
    said += [
        f"Caveat `{c.code}`: {c.text}" for c in decision.caveats if not is_quoted(c.text, said)
    ]
    notes = [*decision_notices(decision), *policy_notices(decision.policy)]
    said += [note for note in notes if not is_quoted(note, said)]
    return ["", *(f"- {sentence(line)}" for line in said)] if said else []


def _scores(decision: Decision) -> Iterator[str]:
    if not decision.findings:
        return
    present = {each.status for each in decision.results.values()}
    meanings = [
        f'"{s.replace("_", " ")}": {means}' for s, means in _STATUSES.items() if s in present
    ]
    yield from ("", f"{SCALE} Only a gated finding can block. Status {'; '.join(meanings)}.", "")
    yield from table_head("Finding", "Score", "Upper bound", "Gated", "Status")
    for name, each in sorted(decision.findings.items(), key=lambda item: not item[1].gated):
        status = each.status.replace("_", " ") + (" (waived)" if each.waived and each.gated else "")
        status += f", but {text(where)}" if (where := blocks_in(each)) else ""
        yield row(text(name), *_numbers(each), "yes" if each.gated else "no", status)
    for table in subgroup_tables(decision.findings, _SUBGROUP_ROWS):
        yield from _subgroups(table)


def _numbers(result: JudgedScore) -> list[str]:
    return [number_text(result.score), number_text(result.upper)]


def _subgroups(table: SubgroupTable) -> Iterator[str]:
    yield from ("", f"**{text(table.heading)}.** {sentence(table.rule_text)}", "")
    if table.rows:
        yield from table_head("Finding", table.column, "Score", "Upper bound", "Status")
    for each in table.findings:
        for value, result in each.shown.items():
            status = subgroup_status(result).replace("_", " ")
            yield row(text(each.label), text(value), *_numbers(result), status)
    if table.footnotes:
        yield from ("", text(" ".join(table.footnotes)))
