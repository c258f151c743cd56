"""Group entries by data set, and rank each group. The attributes are the JSON's fields."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from candor_registry.comparison import differences
from candor_registry.comparison.choice import Choice, choose
from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.comparison.judgement import Judgement
from candor_registry.errors import InputError, bulleted, did_you_mean, format_list
from candor_registry.notices import Notice
from candor_registry.results import json_document


@dataclass(frozen=True)
class RankingRow:
    """One entry's place on a data set, with its tests against the baseline."""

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
    against_baseline: dict[str, differences.Contrast]
    unpaired: str | None
    blocking_subgroups: list[str]
    failed_subgroups: list[str]
    judgement: Judgement

    @property
    def subgroup_lines(self) -> list[str]:
        """What its scores on all cases do not show: the subgroups that block it, or fail."""
        blocking = self.blocking_subgroups
        lines = [f"{self.label} is blocked by {format_list(blocking)}."] if blocking else []
        if failed := [each for each in self.failed_subgroups if each not in blocking]:
            lines.append(f"{self.label} fails on {format_list(failed)}.")
        return lines


@dataclass(frozen=True)
class Ranking:
    """The entries of one data set, best first by their mean score on ``ranked_by``."""

    name: str
    fingerprint: str | None
    findings: list[str]
    ranked_by: list[str]
    ranking: list[RankingRow]
    notes: list[Notice]
    choice: Choice | None
    """None if no entry passes the gate."""


@dataclass(frozen=True)
class Comparison:
    """What `compare` found: a ranking for each data set."""

    data_sets: list[Ranking]
    matrix: dict[str, dict[str, float | None]]
    """Each encoder's mean score on each data set."""
    notes: list[Notice]

    def to_dict(self) -> dict[str, Any]:
        return json_document(asdict(self))


def compare(found: Sequence[ComparisonEntry | Notice], baseline: str | None = None) -> Comparison:
    """Rank the entries on each data set, and pass on the notices that came with them."""
    entries = [each for each in found if isinstance(each, ComparisonEntry)]
    notes = list(dict.fromkeys(each for each in found if not isinstance(each, ComparisonEntry)))
    if not entries:
        raise InputError(bulleted("There are no scores to compare.", notes))
    groups = _group_by_data(entries)
    labels = _labels(groups)
    chosen = _baseline_entries(baseline, labels) if baseline is not None else []
    rankings = [
        _rank(f"data {number}", group, labels, chosen) for number, group in enumerate(groups, 1)
    ]
    matrix: dict[str, dict[str, float | None]] = {}
    for each in rankings:
        for row in each.ranking:
            means = matrix.setdefault(row.label, {other.name: None for other in rankings})
            if means[each.name] is None:  # of several rows with one label, the best is shown
                means[each.name] = row.mean_score
    return Comparison(rankings, matrix, notes)


def _group_by_data(entries: Sequence[ComparisonEntry]) -> list[list[ComparisonEntry]]:
    """Group the entries by data set, without guessing for one that fits several groups."""
    groups: list[list[ComparisonEntry]] = []
    for entry in sorted(entries, key=lambda each: (not each.fingerprint, not each.cohorts)):
        fitting = [group for group in groups if _fits(entry, group)]
        if len(fitting) > 1:
            fitting = [
                group for group in fitting if _data_identity(group[0]) == _data_identity(entry)
            ]
        if fitting:
            fitting[0].append(entry)
        else:
            groups.append([entry])
    return sorted(groups, key=lambda group: min(map(entries.index, group)))


def _data_identity(entry: ComparisonEntry) -> tuple[str | None, bool]:
    return entry.fingerprint, bool(entry.cohorts)


def _fits(entry: ComparisonEntry, group: list[ComparisonEntry]) -> bool:
    return bool(_shared_findings([entry, *group])) and all(map(entry.may_share_data_with, group))


def _shared_findings(group: Sequence[ComparisonEntry]) -> list[str]:
    return [name for name in group[0].findings if all(name in each.findings for each in group)]


def _labels(groups: list[list[ComparisonEntry]]) -> dict[ComparisonEntry, str]:
    """Return each entry's label, with its revision where the label alone is ambiguous."""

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


def _baseline_entries(baseline: str, labels: dict[ComparisonEntry, str]) -> list[ComparisonEntry]:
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
    findings = _shared_findings(group)
    scored = [f for f in findings if all(each.findings[f].score is not None for each in group)]
    ranked_by = [f for f in scored if any(each.findings[f].gated for each in group)] or scored
    means = {
        each: fmean([each.findings[f].score or 0.0 for f in ranked_by] or [math.nan])
        for each in group
    }
    order = sorted(group, key=means.__getitem__)
    baseline = min(order, key=lambda each: (each not in chosen, each.unpaired is not None))

    def row(each: ComparisonEntry) -> RankingRow:
        unpaired = each.unpaired if each is baseline else differences.why_not_paired(each, baseline)
        is_tested = each is not baseline and not unpaired
        return RankingRow(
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
            against_baseline=differences.contrasts(each, baseline, findings) if is_tested else {},
            unpaired=unpaired,
            blocking_subgroups=list(each.blocking_subgroups),
            failed_subgroups=list(each.failed_subgroups),
            judgement=each.judgement,
        )

    notes = _notes(group, findings)
    if chosen and baseline not in chosen:
        message = f"The chosen baseline is not on this data, so {labels[baseline]} stands in."
        notes.append(Notice("baseline_replaced", message, labels[baseline]))
    rows, choice = list(map(row, order)), choose(order, labels, findings, ranked_by)
    return Ranking(name, group[0].fingerprint, findings, ranked_by, rows, notes, choice)


def _notes(group: list[ComparisonEntry], findings: list[str]) -> list[Notice]:
    notes = []
    if others := sorted({name for each in group for name in each.findings} - set(findings)):
        message = f"Left out, since not all were scored on them: {format_list(others)}."
        notes.append(Notice("findings_differ", message, findings=others))
    fewest = differences.FEWEST_PATIENTS
    thin = [name for name in findings if min(group[0].findings[name].patients) < fewest]
    if len(group) > 1 and thin:
        message = f"Not tested, for having under {fewest} patients of a label: {format_list(thin)}."
        notes.append(Notice("not_tested", message, findings=thin))
    if len(group) > 1 and not all(each.fingerprint for each in group):
        by_ids = all(each.cohorts and not each.fingerprint for each in group)
        message = (
            "No image was read, so the data is taken to be the same from its patients and labels."
            if by_ids
            else "Some results have no fingerprint, so their data is matched by its counts alone."
        )
        notes.append(Notice("no_fingerprint", message, matched_by="ids" if by_ids else "counts"))
    return notes
