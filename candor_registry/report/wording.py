"""The figures and sentences that the terminal, the HTML pages and the CI outputs share."""

import math
from collections.abc import Iterable

from candor_registry.errors import pluralise
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.finding_rule import FindingResult, JudgedScore
from candor_registry.gate.messages import is_beyond_more_patients, is_quoted
from candor_registry.gate.subgroup_tables import blocks_in, failed_scopes
from candor_registry.notices import Notice
from candor_registry.results import CandidateResult, Promotion, Result

_NONE_COUNTED = (
    "A subgroup shows 0/0 patients where none of its sites has 3 patients of each label."
)
_SUBGROUP_ROWS = 30


def number(value: float | None, undefined: str = "-") -> str:
    """Format a score or a rate with three decimals."""
    return f"{value:.3f}" if value is not None and math.isfinite(value) else undefined


def figures(result: JudgedScore) -> list[str]:
    """Return the table cells of a result's score, lower bound, upper bound and patients."""
    patients = f"{result.positive_patients:,}/{result.negative_patients:,}"
    return [*map(number, (result.score, result.lower, result.upper)), patients]


def finding_figures(finding: FindingResult) -> list[str]:
    """Return a finding's `figures`, and whether it is gated."""
    return [*figures(finding), "yes" if finding.gated else "no"]


def status_text(finding: FindingResult) -> str:
    """Return a finding's status, with any waiver, excess rate or estimate in brackets."""
    details = ["waived"] if finding.waived and finding.gated else []
    if finding.status == "failed" and finding.exceeds_positive_rate:
        details.append(f"positive rate {number(finding.positive_rate)}")
    if is_beyond_more_patients(finding):
        details.append("likely at chance" if finding.max_score == 0.5 else "at the limit")
    elif finding.positive_patients_needed:
        details.append(f"est. {finding.positive_patients_needed:,} needed")
    return f"{finding.status} ({', '.join(details)})" if details else finding.status


def subgroup_rows(result: Result) -> int:
    """Return how many rows a table of subgroups should have in text, where candidates add up."""
    return _SUBGROUP_ROWS // max(len(result.candidates), 1)


def _said_beside(candidates: Iterable[CandidateResult]) -> list[str]:
    """Return the reasons and caveats that stand beside these candidates' verdicts."""
    return [
        text
        for each in candidates
        for text in (*each.reasons, *(c.text for c in each.with_all_caveats().caveats))
    ]


def shared_caveats(result: Result) -> list[Caveat]:
    """Return the caveats that stand once beside the run's verdict, unless reasons quote them.

    They are the data's, and those that all of several candidates have.
    """
    scored = [each for each in result.candidates if each.findings]
    common = scored[0].caveats if len(scored) > 1 else []
    common = [caveat for caveat in common if all(caveat in each.caveats for each in scored)]
    reasons = [reason for each in result.candidates for reason in each.reasons]
    return [each for each in (*result.caveats, *common) if not is_quoted(each.text, reasons)]


def own_caveats(candidate: CandidateResult, shared: Iterable[Caveat] = ()) -> list[Caveat]:
    """Return the caveats for a candidate's own lines: those that are said nowhere else."""
    said = [*candidate.reasons, *(each.text for each in shared)]
    return [each for each in candidate.caveats if not is_quoted(each.text, said)]


def own_notes(candidate: CandidateResult) -> list[Notice]:
    """Return a candidate's notes, without alarms and without what its caveats say."""
    said = _said_beside([candidate])
    return [note for note in candidate.notes if not (note.is_alarm or is_quoted(note, said))]


def run_notes(result: Result) -> list[Notice]:
    """Return the run's notes, without what its caveats and its `summary` say."""
    said = _said_beside(result.candidates)
    return [n for n in result.notes if not (is_quoted(n, said) or n.code == "promotion_refused")]


def left_out(result: Result) -> list[str]:
    """Return a line for each ungated finding that lost sites. For a gated one it is a caveat."""
    findings = next((each.findings for each in result.candidates if each.findings), {})
    return [
        f"{name}: {pluralise(finding.sites_left_out, 'site')} with "
        f"{pluralise(finding.positives_left_out, 'positive')} left out, "
        "for having under 3 patients of a label."
        for name, finding in findings.items()
        if finding.sites_left_out and not finding.gated
    ]


def footnotes(result: Result) -> list[str]:
    """Return the lines that follow the tables: the legend, the sites left out and the notes."""
    findings = [finding for each in result.candidates for finding in each.findings.values()]
    legend = ["Scores: 0 is perfect and 0.5 is chance."] if findings else []
    if any(f.positive_patients_needed and not is_beyond_more_patients(f) for f in findings):
        legend.append(
            "est.: a rough estimate of the positive patients, in all, that would settle it."
        )
    if any(not r.positive_patients for f in findings for r in f.by_subgroup.values()):
        legend.append(_NONE_COUNTED)
    return [*legend, *left_out(result), *run_notes(result)]


def promotion_line(promotion: Promotion) -> str:
    """Return the sentence that says which version holds the alias, or would hold it."""
    target = f"models:/{promotion.model}@{promotion.alias}"
    parts = [promotion.version and f"version {promotion.version}", promotion.encoder]
    version = ", ".join(filter(None, parts))
    return {
        "promoted": f"Promoted: {target} is now {version}.",
        "kept": f"{target} stays {version}: it passes, and no candidate is better.",
        "would_promote": f"Would promote: {target} would be {version}.",
    }[promotion.outcome]


def summary(result: Result) -> str:
    """Return the sentence that explains the verdict. Only an error may have no candidate."""
    if result.verdict == "error":
        # The run's own error comes during or after its promotion, which may have landed.
        outcome = "" if result.error else "Nothing was promoted. "
        return f"{outcome}Fix the error and run it again; finished work is kept."
    if refusal := next((n for n in result.notes if n.code == "promotion_refused"), None):
        return str(refusal)
    passed = sum(candidate.verdict == "pass" for candidate in result.candidates)
    if len(result.candidates) > 1:
        count = f"{passed} of {len(result.candidates)} candidates passed"
        rule = ", and all had to" if needed_all(result) else ""
        return f"{count}{rule}.{caveat_count(result)}"
    only = result.candidates[0]
    if not passed:
        causes = [_where_it_blocks(name, only) for name in only.blocking]
        causes += [f"the caveat `{code}`" for code in only.denied]
        causes += ["the budget of tries"] if only.over_budget else []
        return f"Blocked by {', '.join(causes)}." if only.findings and causes else only.reasons[0]
    if result.verdict == "blocked":
        return "Nothing was promoted."
    outcome = "It passes with a waiver." if only.waivers else supported_sentence(only)
    return outcome + caveat_count(result)


def needed_all(result: Result) -> bool:
    """Return whether a run is blocked, though some candidates pass, because all had to."""
    is_refused = any(each.code in ("promotion_refused", "not_promotable") for each in result.notes)
    verdicts = {each.verdict for each in result.candidates}
    return result.verdict == "blocked" and verdicts == {"pass", "blocked"} and not is_refused


def shown_verdict(candidate: CandidateResult) -> str:
    """Return a candidate's verdict, or "waived" if it passes only by a waiver."""
    needs_waiver = any(caveat.code == "waived" for caveat in candidate.caveats)
    return "waived" if candidate.verdict == "pass" and needs_waiver else candidate.verdict


def _where_it_blocks(name: str, candidate: CandidateResult) -> str:
    finding = candidate.findings.get(name)
    return name + (blocks_in(finding).removeprefix("blocks") if finding else "")


def supported_sentence(candidate: CandidateResult) -> str:
    """Return what a pass without a waiver shows, and no more than that."""
    if failed_scopes(candidate.findings):
        return "Every gated finding is supported on all cases together, but not in every subgroup."
    return "Every gated finding is supported."


def caveat_count(result: Result) -> str:
    """Count the caveats of the passes, so that the verdict's line alone does not claim too much."""
    passing = [each for each in result.candidates if each.verdict == "pass"]
    codes = {caveat.code for each in passing for caveat in each.with_all_caveats().caveats}
    return {0: "", 1: " 1 caveat applies."}.get(len(codes), f" {len(codes)} caveats apply.")
