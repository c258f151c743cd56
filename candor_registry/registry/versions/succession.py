"""Choose which passing candidate follows an alias's holder, and compare the two."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from candor_registry.comparison.differences import Contrast, contrasts, why_not_paired
from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.comparison.pairing import ComparedFinding, Pairing
from candor_registry.gate.decision import Decision
from candor_registry.gate.messages import reasons
from candor_registry.gate.regression import (
    Regression,
    find_regressions,
    regression_reasons,
    rollback_advice,
)
from candor_registry.gate.stored import judge
from candor_registry.registry.client import Model, Registry, Version
from candor_registry.registry.tracking.pairings import comparison_entry
from candor_registry.registry.versions.integrity import judge_with_files
from candor_registry.registry.versions.promotion import version_to_match
from candor_registry.results import CandidateResult, FindingChange, HolderComparison, ranking_score


@dataclass(frozen=True)
class Succession:
    """What should become of an alias: the ``best`` takes it, unless it is kept or refused."""

    best: CandidateResult
    kept_by: tuple[str, str | None] | None = None
    """The number and the encoder of a holder that is as good."""
    refusal: str | None = None
    comparison: HolderComparison | None = None


def choose_successor(
    registry: Registry, name: str, alias: str, passing: Sequence[CandidateResult]
) -> Succession:
    """Choose the lowest mean score among those that beat the holder without a regression."""
    ranked = sorted(passing, key=lambda each: ranking_score(each.findings))
    model = registry.find_model(name)
    if model is None or (holder := version_to_match(registry, model, alias)) is None:
        return Succession(ranked[0])
    is_former = alias not in model.aliases
    # The server reads no files, so the bar for a regression is set without them too.
    bar, held = judge(model, holder, registry.trust), judge_with_files(registry, model, holder)
    to_beat = ranking_score(held.findings)
    is_open = is_former or not held.passed
    better = [each for each in ranked if is_open or ranking_score(each.findings) < to_beat]

    def regressions(candidate: CandidateResult) -> list[Regression]:
        waived = [each["finding"] for each in candidate.waivers if each["subgroup"] is None]
        return find_regressions(candidate.findings, waived, bar, alias)

    best = next((each for each in better if not regressions(each)), ranked[0])
    comparison = None
    if best.version != holder.number and not is_former:
        comparison = _compare(registry, model, holder, bar, best, alias)
    if not better:
        encoder = held.record.encoder if held.record else None
        return Succession(best, kept_by=(holder.number, encoder), comparison=comparison)
    refusal = None
    if found := regressions(best):
        uri = f"models:/{name}/{best.version}" if best.version else None
        why = regression_reasons(found, bar, holder.number, is_former=is_former)
        why += rollback_advice(found, bar, uri)
        refusal = " ".join([f"Nothing was promoted: {best.label} cannot take @{alias}.", *why])
    return Succession(best, refusal=refusal, comparison=comparison)


def _compare(
    registry: Registry,
    model: Model,
    holder: Version,
    held: Decision,
    candidate: CandidateResult,
    alias: str,
) -> HolderComparison:
    names = [name for name in candidate.findings if name in held.findings]
    tests: dict[str, Contrast] = {}
    if not names:
        why = " ".join(reasons(held.without_waivers)[:1])
        untested: str | None = f"{why} To compare them, name {holder.uri} as a candidate too."
    elif isinstance(baseline := comparison_entry(registry, model, holder), str):
        untested = baseline
    elif not (untested := why_not_paired(entry := _entry(candidate), baseline)):
        tests = contrasts(entry, baseline, names)
    changes = {}
    for name in names:
        own, other, test = candidate.findings[name], held.findings[name], tests.get(name)
        changes[name] = FindingChange(
            score=own.score,
            holder_score=other.score,
            difference=own.score - other.score,
            lower=test.lower if test else math.nan,
            upper=test.upper if test else math.nan,
            call=test.call if test else "cannot tell",
            gated=own.gated,
        )
    encoder = held.record.encoder if held.record else None
    return HolderComparison(alias, holder.number, encoder, candidate.label, changes, untested)


def _entry(candidate: CandidateResult) -> ComparisonEntry:
    findings = {
        name: ComparedFinding(
            score=None if math.isnan(each.score) else each.score,
            positive_rate=None if math.isnan(each.positive_rate) else each.positive_rate,
            positive_patients=each.positive_patients,
            negative_patients=each.negative_patients,
            gated=each.gated,
        )
        for name, each in candidate.findings.items()
    }
    return ComparisonEntry(
        source=candidate.label,
        encoder=str(candidate.encoder),
        revision=candidate.revision,
        settings=candidate.settings,
        name=candidate.name,
        verdict=candidate.verdict,
        fingerprint=candidate.fingerprint,
        findings=findings,
    ).with_pairing(lambda: Pairing.parse(json.dumps(candidate.pairing)))
