"""A version's result as its description in MLflow, unless a person has written there."""

import hashlib
import math
import re
from collections.abc import Iterator
from itertools import accumulate

from candor_registry._utils.best_effort import best_effort
from candor_registry.errors import pluralise, printable
from candor_registry.gate.decision import Decision
from candor_registry.gate.finding_rule import JudgedScore
from candor_registry.gate.messages import decision_notices, is_quoted, policy_notices, reasons
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.gate.subgroup_tables import (
    SubgroupTable,
    blocks_in,
    subgroup_status,
    subgroup_tables,
)
from candor_registry.registry.client import Registry, Version

# PostgreSQL holds 5,000 characters.
_MAX_LENGTH = 4700
_SUBGROUP_ROWS = 10
# A link definition, which Markdown does not show. Any edit of the text breaks its digest.
_SEAL = "\n\n[candor-registry]: #summary-1-"
# Besides markup: what would start a list, a link, a mention or an emoji.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~#$@]|:(?! )|(?<=www)\.|^[^A-Za-z]", re.IGNORECASE)


def _text(text: str) -> str:
    """Escape Markdown with entities, since not every renderer honours a backslash."""
    return _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", printable(" ".join(text.split())))


def _headline(decision: Decision) -> str:
    """Return the first line. The list of versions shows it raw, so it has no markup or name."""
    if decision.passed:
        codes = {caveat.code for caveat in decision.caveats} - {"waived"}
        parts = ["a waiver"] if decision.waivers else []
        parts += [pluralise(len(codes), "caveat")] if codes else []
        terms = f" with {' and '.join(parts)}" if parts else ""
        mean = decision.mean_score
        return f"Passes the CANDOR gate{terms}." + (f" Mean score {mean:.3f}." if mean >= 0 else "")
    if decision.block_reason or decision.policy is None:
        return "Blocked by the CANDOR gate, with no scores that count."
    if not decision.blocking:
        cause = "a denied caveat" if decision.denied else "the budget of tries"
        return f"Blocked by the CANDOR gate, on {cause}."
    gated = pluralise(len(decision.policy.gated), "gated finding")
    only_there = not any(finding.blocks for finding in decision.findings.values())
    where = ", in subgroups" if only_there else ""
    return f"Blocked by the CANDOR gate, on {len(decision.blocking)} of {gated}{where}."


def _row(*cells: str) -> str:
    """Return a table row, padded because MLflow leaves no room between columns."""
    return "| " + "&emsp; | ".join(cells) + " |"


def _lines(decision: Decision) -> Iterator[str]:
    yield from (_headline(decision), "")
    said = grouped_reasons(decision.findings, reasons(decision))
    said += [f"Caveat {c.code}: {c.text}" for c in decision.caveats if not is_quoted(c.text, said)]
    notes = [*decision_notices(decision), *policy_notices(decision.policy)]
    said += [note for note in notes if not is_quoted(note, said)]
    yield from (f"- {_text(line)}" for line in said)
    if not decision.findings:
        return
    yield from ("", "Scores: 0 is perfect and 0.5 is chance.", "")
    yield from (_row("Finding", "Score", "Upper bound", "Gated", "Status"), "|:--" * 5 + "|")
    for name, each in sorted(decision.findings.items(), key=lambda item: not item[1].gated):
        status = each.status.replace("_", " ") + (" (waived)" if each.waived else "")
        status += f", but {_text(where)}" if (where := blocks_in(each)) else ""
        yield _row(_text(name), *_numbers(each), "yes" if each.gated else "no", status)
    for table in subgroup_tables(decision.findings, _SUBGROUP_ROWS):
        yield from _subgroups(table)


def _numbers(result: JudgedScore) -> list[str]:
    return [f"{n:.3f}" if math.isfinite(n) else "-" for n in (result.score, result.upper)]


def _subgroups(table: SubgroupTable) -> Iterator[str]:
    yield from ("", f"**{_text(table.heading)}.** {table.rule_text}", "")
    if table.rows:
        yield _row("Finding", table.column, "Score", "Upper bound", "Status")
        yield "|:--" * 5 + "|"
    for each in table.findings:
        for value, result in each.shown.items():
            status = subgroup_status(result).replace("_", " ")
            yield _row(_text(each.label), _text(value), *_numbers(result), status)
    if table.footnotes:
        yield from ("", _text(" ".join(table.footnotes)))


def _sealed(text: str) -> str:
    return text + _SEAL + hashlib.sha256(text.encode()).hexdigest()[:12]


def summary(decision: Decision) -> str:
    """Return the description, with a digest that shows whether a person has edited it."""
    lines = list(_lines(decision))
    ends = accumulate(len(line) + 1 for line in lines)
    kept = [line for line, end in zip(lines, ends, strict=True) if end <= _MAX_LENGTH]
    if len(kept) < len(lines):
        kept += ["", "The rest does not fit here. `candor-registry gate` prints it all."]
    return _sealed("\n".join(kept).strip())


def refresh_description(registry: Registry, version: Version, decision: Decision) -> None:
    with (
        best_effort(f"update the description of {version.uri}"),
        registry.connection.translate_errors(),
    ):
        wanted, client = summary(decision), registry.client
        # Read at the last moment, as someone may have typed while this run embedded.
        current = client.get_model_version(version.model, version.number).description or ""
        is_ours = not current.strip() or current == _sealed(current.rpartition(_SEAL)[0])
        if is_ours and current != wanted:
            client.update_model_version(version.model, version.number, wanted)
