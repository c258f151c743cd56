"""Sort entrants by data set, and rank each set. The attributes are the JSON's fields."""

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
from candor_registry.comparison.entrant import Entrant, Lineup, patients
from candor_registry.errors import InputError, bulleted, did_you_mean, some
from candor_registry.result import json_document


@dataclass(frozen=True)
class Standing:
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
    ranking: list[Standing]
    notes: list[str]


@dataclass(frozen=True)
class Comparison:
    data_sets: list[Ranking]
    matrix: dict[str, dict[str, float | None]]
    """Each encoder's mean score on each data set."""
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return json_document(asdict(self))


def compare(lineup: Lineup, baseline: str | None = None) -> Comparison:
    if not lineup.entrants:
        raise InputError(bulleted("There are no scores to compare.", lineup.notes))
    groups = _by_data(lineup.entrants)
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
    return Comparison(rankings, in_order, lineup.notes)


def _by_data(entrants: Sequence[Entrant]) -> list[list[Entrant]]:
    """An entrant that could belong to several data sets joins none of them."""
    groups: list[list[Entrant]] = []
    for entrant in sorted(entrants, key=lambda each: (not each.fingerprint, not each.cohorts)):
        fitting = [group for group in groups if _fits(entrant, group)]
        if len(fitting) > 1:
            fitting = [group for group in fitting if _known(group[0]) == _known(entrant)]
        if fitting:
            fitting[0].append(entrant)
        else:
            groups.append([entrant])
    return sorted(groups, key=lambda group: min(map(entrants.index, group)))


def _known(entrant: Entrant) -> tuple[str | None, bool]:
    return entrant.fingerprint, bool(entrant.cohorts)


def _fits(entrant: Entrant, group: list[Entrant]) -> bool:
    return bool(_shared([entrant, *group])) and all(map(entrant.may_share_data_with, group))


def _shared(group: Sequence[Entrant]) -> list[str]:
    return [name for name in group[0].findings if all(name in each.findings for each in group)]


def _labels(groups: list[list[Entrant]]) -> dict[Entrant, str]:
    """With the revision, where one label would stand for several sets of weights."""

    def scope(entrant: Entrant, number: int) -> tuple[str, int | None]:
        # An embeddings file's revision is its digest, which differs on every data set.
        return entrant.label, number if entrant.encoder.endswith(".npy") else None

    scopes = {each: scope(each, number) for number, group in enumerate(groups) for each in group}
    revisions = defaultdict(set)
    for entrant, key in scopes.items():
        revisions[key].add(entrant.revision)
    return {
        each: each.label + (f"@{str(each.revision)[:7]}" if len(revisions[key]) > 1 else "")
        for each, key in scopes.items()
    }


def _named(baseline: str, labels: dict[Entrant, str]) -> list[Entrant]:
    def names(entrant: Entrant) -> list[str]:
        number = (
            [entrant.source.rpartition("/")[2]] if entrant.source.startswith("models:/") else []
        )
        aliases = [prefix + alias for alias in entrant.aliases for prefix in ("@", "")]
        return [labels[entrant], entrant.source, *number, *aliases]

    if found := [entrant for entrant in labels if baseline in names(entrant)]:
        return found
    hint = did_you_mean(baseline, (name for entrant in labels for name in names(entrant)))
    raise InputError(
        f"--baseline {baseline!r} names nothing here. Give a version's number or alias, a file, "
        f"or one of: {some(list(dict.fromkeys(labels.values())))}.{hint}"
    )


def _rank(
    name: str, group: list[Entrant], labels: dict[Entrant, str], chosen: list[Entrant]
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
            Standing(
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


def _notes(group: list[Entrant], findings: list[str]) -> list[str]:
    notes = []
    if others := sorted({name for each in group for name in each.findings} - set(findings)):
        notes.append(f"Left out, since not all were scored on them: {some(others)}.")
    thin = [name for name in findings if min(patients(group[0].findings[name])) < FEWEST_PATIENTS]
    if len(group) > 1 and thin:
        notes.append(
            f"Not tested, for having under {FEWEST_PATIENTS} patients of a label: {some(thin)}."
        )
    if len(group) > 1 and not all(each.fingerprint for each in group):
        by_ids = all(each.cohorts and not each.fingerprint for each in group)
        notes.append(
            "No image was read, so the data is taken to be the same from its patients and labels."
            if by_ids
            else "Some results have no fingerprint, so their data is matched by its counts alone."
        )
    return notes
