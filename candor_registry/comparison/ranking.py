"""Sort entries by data set, and rank each set. The attributes are the JSON's fields."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from candor_registry.comparison.differences import (
    FEWEST_PATIENTS,
    Contrast,
    contrasts,
    why_not_paired,
)
from candor_registry.comparison.entry import ComparisonEntry, ComparisonSet, patients
from candor_registry.errors import InputError, bulleted, did_you_mean, format_list
from candor_registry.results import json_document


@dataclass(frozen=True)
class RankingRow:
    rank: int
    label: str
    encoder: str
    revision: str | None
    source: str
    aliases: list[str]
    verdict: str
    mean_score: float
    scores: dict[str, float | None]
    is_baseline: bool
    against_baseline: dict[str, Contrast]
    unpaired: str | None


@dataclass(frozen=True)
class Ranking:
    name: str
    fingerprint: str | None
    findings: list[str]
    ranked_by: list[str]
    ranking: list[RankingRow]
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    data_sets: list[Ranking]
    matrix: dict[str, dict[str, float | None]]
    """Each encoder's mean score on each data set."""
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return json_document(asdict(self))


def compare(comparison_set: ComparisonSet, baseline: str | None = None) -> Comparison:
    if not comparison_set.entries:
        raise InputError(bulleted("There are no scores to compare.", comparison_set.notes))
    groups = _by_data(comparison_set.entries)
    labels = _labels(groups)
    chosen = _named(baseline, labels) if baseline is not None else []
    rankings = [
        _rank(f"data {number}", group, labels, chosen) for number, group in enumerate(groups, 1)
    ]
    matrix: dict[str, dict[str, float | None]] = {}
    for each in rankings:
        for standing in reversed(each.ranking):
            row = matrix.setdefault(standing.label, {other.name: None for other in rankings})
            row[each.name] = standing.mean_score
    in_order = {row.label: matrix[row.label] for each in rankings for row in each.ranking}
    return Comparison(rankings, in_order, comparison_set.notes)


def _by_data(entries: Sequence[ComparisonEntry]) -> list[list[ComparisonEntry]]:
    """An entry that could belong to several data sets joins none of them."""
    groups: list[list[ComparisonEntry]] = []
    for entry in sorted(entries, key=lambda each: (not each.fingerprint, not each.cohorts)):
        fitting = [group for group in groups if _fits(entry, group)]
        if len(fitting) > 1:
            fitting = [group for group in fitting if _known(group[0]) == _known(entry)]
        if fitting:
            fitting[0].append(entry)
        else:
            groups.append([entry])
    return sorted(groups, key=lambda group: min(map(entries.index, group)))


def _known(entry: ComparisonEntry) -> tuple[str | None, bool]:
    return entry.fingerprint, bool(entry.cohorts)


def _fits(entry: ComparisonEntry, group: list[ComparisonEntry]) -> bool:
    return bool(_shared([entry, *group])) and all(map(entry.may_share_data_with, group))


def _shared(group: Sequence[ComparisonEntry]) -> list[str]:
    return [name for name in group[0].findings if all(name in each.findings for each in group)]


def _labels(groups: list[list[ComparisonEntry]]) -> dict[ComparisonEntry, str]:
    """With the revision, where one label would stand for several sets of weights."""

    def scope(entry: ComparisonEntry, number: int) -> tuple[str, int | None]:
        # An embeddings file's revision is its digest, which differs on every data set.
        return entry.label, number if entry.encoder.endswith(".npy") else None

    scopes = {each: scope(each, number) for number, group in enumerate(groups) for each in group}
    revisions = defaultdict(set)
    for entry, key in scopes.items():
        revisions[key].add(entry.revision)
    return {
        each: each.label + (f"@{str(each.revision)[:7]}" if len(revisions[key]) > 1 else "")
        for each, key in scopes.items()
    }


def _named(baseline: str, labels: dict[ComparisonEntry, str]) -> list[ComparisonEntry]:
    def names(entry: ComparisonEntry) -> list[str]:
        number = [entry.source.rpartition("/")[2]] if entry.source.startswith("models:/") else []
        aliases = [prefix + alias for alias in entry.aliases for prefix in ("@", "")]
        return [labels[entry], entry.source, *number, *aliases]

    if found := [entry for entry in labels if baseline in names(entry)]:
        return found
    hint = did_you_mean(baseline, (name for entry in labels for name in names(entry)))
    raise InputError(
        f"--baseline {baseline!r} names nothing here. Give a version's number or alias, a file, "
        f"or one of: {format_list(list(dict.fromkeys(labels.values())))}.{hint}"
    )


def _rank(
    name: str,
    group: list[ComparisonEntry],
    labels: dict[ComparisonEntry, str],
    chosen: list[ComparisonEntry],
) -> Ranking:
    findings = _shared(group)
    scored = [f for f in findings if all(each.findings[f].score is not None for each in group)]
    ranked_by = [f for f in scored if any(f in each.gated for each in group)] or scored
    means = {
        each: fmean([each.findings[f].score or 0.0 for f in ranked_by] or [math.nan])
        for each in group
    }
    order = sorted(group, key=means.__getitem__)
    baseline = min(order, key=lambda each: (each not in chosen, each.unpaired is not None))
    standings = []
    for each in order:
        unpaired = each.unpaired if each is baseline else why_not_paired(each, baseline)
        is_tested = each is not baseline and not unpaired
        standings.append(
            RankingRow(
                rank=1 + sum(mean < means[each] for mean in means.values()),
                label=labels[each],
                encoder=each.encoder,
                revision=each.revision,
                source=each.source,
                aliases=list(each.aliases),
                verdict=each.verdict,
                mean_score=means[each],
                scores={finding: each.findings[finding].score for finding in findings},
                is_baseline=each is baseline,
                against_baseline=contrasts(each, baseline, findings) if is_tested else {},
                unpaired=unpaired,
            )
        )
    notes = _notes(group, findings)
    if chosen and baseline not in chosen:
        notes.append(f"The chosen baseline is not on this data, so {labels[baseline]} stands in.")
    return Ranking(name, group[0].fingerprint, findings, ranked_by, standings, notes)


def _notes(group: list[ComparisonEntry], findings: list[str]) -> list[str]:
    notes = []
    if others := sorted({name for each in group for name in each.findings} - set(findings)):
        notes.append(f"Left out, since not all were scored on them: {format_list(others)}.")
    thin = [name for name in findings if min(patients(group[0].findings[name])) < FEWEST_PATIENTS]
    if len(group) > 1 and thin:
        notes.append(
            f"Not tested, for having under {FEWEST_PATIENTS} patients of a label: "
            f"{format_list(thin)}."
        )
    if len(group) > 1 and not all(each.fingerprint for each in group):
        by_ids = all(each.cohorts and not each.fingerprint for each in group)
        notes.append(
            "No image was read, so the data is taken to be the same from its patients and labels."
            if by_ids
            else "Some results have no fingerprint, so their data is matched by its counts alone."
        )
    return notes
