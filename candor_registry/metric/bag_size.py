"""Score a finding by the cases' bag sizes alone, to see whether they give its label away.

Pooling leaves a trace of a bag's size: a maximum grows with it, and a mean gets less noisy. So
where size goes with the label, an encoder that sees nothing in the images can beat chance.
"""

import numpy as np
import pandas as pd

from candor_registry.metric.discordance import counted_sites
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.score import Score, aggregate_score

# Few bins show a weak trend in few patients. Many show all that a strong one could give.
_BINS = (4, 16)
_CONFIDENCE = 0.95


def size_could_explain(
    encoder: Score, sizes: Integers, labels: Floats, patients: Integers, sites: Integers
) -> float | None:
    """Return the score of size alone, if it beats chance and the encoder is not clearly better."""
    if not encoder.positives or sizes.min() == sizes.max():
        return None
    scores = size_scores(sizes, labels, patients, sites)
    beats_chance = any(each.upper < 0.5 for each in scores)
    is_outdone = all(encoder.upper < each.lower for each in scores)
    return min(each.score for each in scores) if beats_chance and not is_outdone else None


def size_scores(
    sizes: Integers, labels: Floats, patients: Integers, sites: Integers
) -> list[Score]:
    """Return the scores of encoders that know only a case's size, coarsely or more finely."""
    counts = ~np.isnan(labels) & counted_sites(labels, patients, sites)[sites]
    cases = pd.DataFrame({"size": sizes, "label": labels, "patient": patients, "site": sites})
    cases = cases[counts]
    ranks, scores = _balanced_ranks(cases), []
    for bins in _BINS:
        discordance = np.full(len(labels), np.nan)
        discordance[counts] = _discordance(cases.assign(bin=(ranks * bins).astype(int)))
        scores.append(aggregate_score(discordance, labels, patients, sites, _CONFIDENCE))
    return scores


def _balanced_ranks(cases: pd.DataFrame) -> Floats:
    """Return each size's rank in its site, from 0 to 1, with both labels weighing the same."""
    weights = 0.5 / cases.groupby(["site", "label"])["size"].transform("size")
    by_size = weights.groupby([cases["site"], cases["size"]]).sum()
    ranks = by_size.groupby("site").cumsum() - by_size / 2
    return ranks.reindex(pd.MultiIndex.from_frame(cases[["site", "size"]])).to_numpy(float)


def _discordance(cases: pd.DataFrame) -> Floats:
    """Return the chance that a neighbour from a case's bin has the other label, in equal banks."""
    by_label = pd.DataFrame({0: cases["label"] == 0, 1: cases["label"] == 1}).astype(int)

    def of_other_patients(*keys: str) -> Floats:
        groups = [cases[key] for key in keys]
        own = by_label.groupby([*groups, cases["patient"]]).transform("sum")
        return (by_label.groupby(groups).transform("sum") - own).to_numpy(float)

    shares = of_other_patients("site", "bin") / of_other_patients("site")
    opposite, both = np.where(by_label[1], shares[:, 0], shares[:, 1]), shares.sum(axis=1)
    chances: Floats = np.divide(opposite, both, out=np.full(len(cases), 0.5), where=both > 0)
    return chances
