"""A diagnosis in plain words: a conclusion, then whatever else stands out."""

from collections.abc import Iterator

from candor_registry.diagnostics.base import COLLAPSED
from candor_registry.diagnostics.suite import Diagnosis

_CLEAR_AUROC = 0.7
_NEGLIGIBLE_AUROC = 0.6
_NEAR_CHANCE = 0.35
_BLIND = 0.5
_HEADROOM = 0.1


def interpret(diagnosis: Diagnosis, status: str, score: float) -> list[str]:
    return [_conclusion(diagnosis, status, score), *_remarks(diagnosis, status)]


def _conclusion(diagnosis: Diagnosis, status: str, score: float) -> str:
    probe = diagnosis.probe_auroc
    if probe.reason == COLLAPSED:
        return f"Collapsed. {COLLAPSED} No head can help: check its weights and preprocessing."
    if status == "too_few":
        return "Too few patients to judge. Label more of them before you change anything else."
    if probe.reason:
        return f"No head could be tested. {probe.reason}"
    head = f"AUROC {probe.value:.2f}, {probe.lower:.2f} to {probe.upper:.2f}"
    if status == "supported":
        if probe.lower > 0.5:
            return f"Present. Neighbours show it, and so does a linear head ({head})."
        return f"Present among neighbours, but a linear head does not clearly find it ({head})."
    if probe.lower <= 0.5:
        if probe.upper < _NEGLIGIBLE_AUROC:
            return f"Missing, as far as a linear head can tell ({head}). Try another encoder."
        return f"Not shown, by neighbours or by a linear head ({head}). Label more patients."
    if probe.value < _CLEAR_AUROC:
        return f"Faint. A linear head finds a little ({head}). Try another encoder."
    if score < _NEAR_CHANCE:
        return f"Present ({head}), but the score is not proven under its limit."
    return (
        f"Present, but badly arranged. A linear head finds it ({head}). "
        "Train a head; do not rely on similarity search."
    )


def _remarks(diagnosis: Diagnosis, status: str) -> Iterator[str]:
    random, shortcuts = diagnosis.random_weights_score, diagnosis.shortcuts
    if diagnosis.probe_auroc.strong_head_weak_geometry:
        yield "Strong head on weak geometry: many positives lie among negatives all the same."
    if random.no_better_than_random and status != "too_few":
        yield f"No better than random weights on this data: those score {random.value:.2f}."
    if shortcuts.leaks:
        yield (
            f"Leakage: without the site and patient rules it would score {shortcuts.value:.2f}, "
            f"not {shortcuts.with_rules:.2f}."
        )
    unbalanced = diagnosis.unbalanced_rate
    if status == "supported" and _BLIND < unbalanced.value < unbalanced.chance:
        yield (
            f"Prevalence makes it look blind: {unbalanced.value:.0%} of positives lie nearest to "
            f"a negative, but chance is {unbalanced.chance:.0%}."
        )
    heads = diagnosis.selection
    if status != "supported" and heads.selector.miss_rate - heads.value > _HEADROOM:
        yield (
            f"{heads.value:.0%} of positives escape all heads ({heads.shuffled:.0%} on shuffled "
            f"labels), but one chosen in advance misses {heads.selector.miss_rate:.0%}."
        )
    erasure = diagnosis.erasure_retention
    if erasure.reacts_to_finding is not None:
        how = "more" if erasure.reacts_to_finding else "not clearly more"
        erased = erasure.control + erasure.difference
        yield (
            f"Erasing it moves the embedding {how} than erasing another region "
            f"(similarity {erased:.3f} against {erasure.control:.3f})."
        )
