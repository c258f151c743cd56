"""The sentences that a diagnosis's page and its terminal output share."""

from collections.abc import Iterator
from dataclasses import dataclass

from candor_registry.diagnostics.associations import Association
from candor_registry.diagnostics.base import SIGNIFICANCE
from candor_registry.diagnostics.results import DiagnosedCandidate, DiagnosisResult
from candor_registry.diagnostics.trends import Trends
from candor_registry.errors import format_list, pluralise
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.gate.subgroup_tables import blocks_in, failed_scopes
from candor_registry.results import CandidateResult

SCORE = (
    "The score says how often the encoder puts an image nearer to one with the opposite label "
    "than to one with its own. Lower is better: 0 is perfect and 0.5 is chance."
)
AUROC = (
    "The AUROC says how well a linear classifier, trained on the encoder's vectors, detects the "
    "finding in other patients. Higher is better: 1 is perfect and 0.5 is chance. "
    "The gate does not use it."
)
LIMITS = (
    "Shortcuts are looked for only through the patients and sites that the config names. Others, "
    "such as a chest drain or a text marker in the image, were not looked for.",
    "Each test is at the 5% level, with no correction for their number. Among many findings, "
    "expect a few remarks to arise by chance.",
)

_ANALYSES = {
    "unbalanced_rate": "the single most similar image",
    "probe_auroc": "a linear classifier",
    "margin_cap": "the margin cap",
    "selection": "other kinds of classifier",
    "shortcuts": "shortcuts through the site or the patient",
    "random_weights_score": "an untrained copy of the encoder",
    "erasure_retention": "painting over the finding",
}


@dataclass(frozen=True)
class FindingRow:
    """One finding in a candidate's overview: what its score shows, and what the gate does."""

    name: str
    finding: FindingResult

    @property
    def blocks(self) -> bool:
        """Whether it blocks the candidate, on all cases or in a subgroup."""
        return self.finding.blocks or bool(blocks_in(self.finding))

    @property
    def effect(self) -> str:
        """What the finding does to the verdict."""
        finding = self.finding
        if self.blocks:
            return blocks_in(finding) or "blocks"
        if not finding.gated:
            return "not gated"
        if finding.waived:
            return "waived"
        if any(each.waived for each in finding.by_subgroup.values()):
            return "waived in a subgroup"
        if failed_scopes({self.name: finding}):
            return "meets the rule, but fails in a subgroup"
        return "meets the rule"

    @property
    def meaning(self) -> str:
        """Its status on all cases, in words that need no glossary."""
        finding = self.finding
        if finding.status == "too_few":
            return "too few patients to judge"
        if finding.exceeds_positive_rate:
            return "too many of its images lie nearer to ones without it"
        is_chance = finding.max_score == 0.5
        goal = "better than chance" if is_chance else f"under the limit of {finding.max_score:g}"
        if finding.status == "failed":
            return "scored at chance or worse" if is_chance else f"not {goal}"
        return goal if finding.status == "supported" else f"not shown to be {goal}"


def finding_rows(result: CandidateResult) -> list[FindingRow]:
    """Return every scored finding, analysed or not: first those that block, then the gated."""
    rows = [FindingRow(name, finding) for name, finding in result.findings.items()]
    return sorted(rows, key=lambda row: (not row.blocks, not row.finding.gated))


def verdict_sentences(result: CandidateResult) -> list[str]:
    """Return why the gate blocks a candidate, or why it lets it pass."""
    if result.verdict != "pass":
        return grouped_reasons(result.findings, result.reasons)
    if result.waivers:
        return ["It passed only with a waiver: an exception that someone made for it."]
    gated = [name for name, finding in result.findings.items() if finding.gated]
    is_strict = any(result.findings[name].max_score != 0.5 for name in gated)
    shown = "under the policy's limit" if is_strict else "better than chance"
    sentences = [
        f"It passed because its score is {shown} on every gated finding ({format_list(gated)}). "
        "That is a minimum, and does not show that it is fit for clinical use."
    ]
    if failed := failed_scopes(result.findings):
        sentences.append(f"It fails in subgroups that do not block: {format_list(failed)}.")
    return sentences


def left_out_by_only(candidate: DiagnosedCandidate) -> str | None:
    """Return a sentence that names the blocking findings that were not analysed, if any."""
    rows = finding_rows(candidate.result) if candidate.diagnoses else []
    names = [row.name for row in rows if row.blocks and row.name not in candidate.diagnoses]
    if not names:
        return None
    return f"Blocking, but not analysed because of `--only`: {format_list(names, len(names))}."


def untested_lines(candidate: DiagnosedCandidate) -> Iterator[str]:
    """Yield a line for each analysis that has no result, with the reason."""
    for analysis, reason, findings in candidate.gaps():
        which = f" for {format_list(findings, 4)}" if findings else ""
        yield f"Not tested{which}: {_ANALYSES[analysis]}. {reason}"


def headline(diagnosed: DiagnosisResult) -> str:
    """Return the verdict, or a count of each. It is in the past tense, since pages are kept."""
    results = [each.result for each in diagnosed.candidates]
    verdicts = [each.verdict for each in results]
    if len(results) == 1:
        passes = "passed with a waiver" if results[0].waivers else "passed the gate"
        outcome = {"pass": passes, "blocked": "was blocked", "error": "got no verdict"}
        return f"{results[0].label} {outcome[results[0].verdict]}"
    counts = [
        f"{verdicts.count(verdict)} {words}"
        for verdict, words in (
            ("blocked", "blocked"),
            ("error", "failed to run"),
            ("pass", "passed"),
        )
        if verdict in verdicts
    ]
    waived = sum(each.verdict == "pass" and bool(each.waivers) for each in results)
    exceptions = f" ({waived} only with a waiver)" if waived else ""
    return f"{pluralise(len(results), 'encoder')}: {', '.join(counts)}{exceptions}"


def judged_under(diagnosed: DiagnosisResult) -> str:
    """Return the sentence that says when, and under which policy, the verdicts were reached."""
    policy = diagnosed.policy
    under = (
        f"policy number {policy.serial} of the model {policy.model}"
        if diagnosed.policy_is_stored
        else "the rule in the config, which is not a registered policy"
    )
    return f"Judged on {diagnosed.judged_at:%Y-%m-%d at %H:%M} UTC, under {under}."


def trend_lines(trends: Trends) -> Iterator[str]:
    """Yield whether the mean score goes with the encoders' size, age and training objective."""
    yield _trend("size", trends.parameters, "larger")
    yield _trend("release date", trends.released, "newer")
    found = trends.objective
    if found.reason:
        yield f"Not tested: a difference by training objective. {found.reason}"
        return
    means = ", ".join(f"{name} {mean:.3f}" for name, mean in found.means.items())
    differ = "differ" if found.p_value < SIGNIFICANCE else "were not shown to differ"
    yield f"The mean scores {differ} by training objective ({means}; {_test(found)})."


def _trend(trait: str, found: Association, more: str) -> str:
    if found.reason:
        return f"Not tested: a trend with {trait}. {found.reason}"
    figures = f"rank correlation {found.value:+.2f}; {_test(found)}"
    if not found.p_value < SIGNIFICANCE:
        return f"No trend with {trait} was shown, which does not rule one out ({figures})."
    how = "better" if found.value < 0 else "worse"
    return f"Among these encoders, the {more} ones tend to score {how} ({figures})."


def _test(found: Association) -> str:
    return f"p = {found.p_value:.3f}, {found.count} encoders"
