"""The analyses that take all candidates together: their linear heads, and trends among them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from candor_registry.diagnostics.head_selection import Panel, panel
from candor_registry.diagnostics.heads import HeadPredictions
from candor_registry.diagnostics.results import DiagnosedCandidate
from candor_registry.diagnostics.trends import Traits, Trends, trends
from candor_registry.encoders.settings import Candidate


def compare_candidates(
    candidates: Sequence[DiagnosedCandidate], given: Sequence[Candidate]
) -> tuple[list[DiagnosedCandidate], Trends]:
    """Add the comparison to each finding's diagnosis. Also returns the mean score's trends."""
    traits, scores = [], defaultdict(list)
    for each, entry in zip(candidates, given, strict=True):
        if record := each.record:
            weights = record.identity.weights or entry.encoder
            traits.append(Traits(weights, record.parameters, entry.released, entry.objective))
            for name in each.diagnoses:
                score = record.findings[name].score
                scores[name].append(math.nan if score is None else score)
    compared = [replace(each, diagnoses=dict(each.diagnoses)) for each in candidates]
    finished = [each for each in compared if each.record]
    for name in scores:
        trend = trends(traits, scores[name])
        for each in finished:
            own = each.diagnoses[name]
            heads = _linear_heads(name, each, finished) or own.selection.across_candidates
            selection = replace(own.selection, across_candidates=heads)
            each.diagnoses[name] = replace(own, selection=selection, across_candidates=trend)
    # Which findings have a score depends on the data alone, so the means are comparable.
    defined = (list(filter(math.isfinite, row)) for row in zip(*scores.values(), strict=True))
    return compared, trends(traits, [sum(row) / len(row) if row else math.nan for row in defined])


def _linear_heads(
    finding: str, own: DiagnosedCandidate, candidates: Sequence[DiagnosedCandidate]
) -> Panel | None:
    """Compare the heads that were tested on the same cases and folds as ``own``'s, if it has any.

    Those differ where a candidate's feature files join patients.
    """
    heads: dict[str, HeadPredictions] = {}
    samples = (c.linear_heads[finding][0] for c in (own, *candidates) if finding in c.linear_heads)
    if (sample := next(samples, None)) is None:
        return None
    for place, each in enumerate(candidates, start=1):
        if each.record and finding in each.linear_heads:
            name = each.record.name or each.record.encoder
            theirs, predictions = each.linear_heads[finding]
            if np.array_equal((theirs.rows, theirs.fold), (sample.rows, sample.fold)):
                heads[f"{name} ({place})" if name in heads else name] = predictions
    return panel(sample, heads) if len(heads) > 1 else None
