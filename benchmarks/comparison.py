"""How often `compare` calls two encoders different, and how good the estimate of patients is.

Usage: python benchmarks/comparison.py [TRIALS]
"""

import sys
from dataclasses import dataclass

import numpy as np

from candor_registry import candor_score
from candor_registry.comparison.differences import contrasts
from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.comparison.pairing import ComparedFinding
from candor_registry.metric.bounds import positive_patients_needed
from candor_registry.metric.discordance import discordances
from candor_registry.metric.inputs import Floats
from candor_registry.metric.paired import count_sketch
from candor_registry.metric.score import aggregate_score, patient_residuals

DIMENSIONS = 8


@dataclass(frozen=True)
class Design:
    """Gaussian embeddings, in which each finding moves its positives along an axis of its own."""

    positives: int = 20
    patients: int = 200
    visits: int = 1
    findings: int = 1
    shared: float = 0.0
    """The share of the noise that both encoders have in common."""
    bits: int | None = None
    """Collapses each embedding to the signs of so many dimensions."""


def _entry(
    vectors: Floats, labels: Floats, patients: np.ndarray, keys: np.ndarray
) -> ComparisonEntry:
    groups = patients, np.zeros_like(patients)
    scores, residuals = {}, {}
    for number, found in enumerate(discordances(vectors, labels, *groups)):
        name, own = str(number), labels[number]
        scores[name] = ComparedFinding(
            **vars(aggregate_score(found, own, *groups, 0.95)), gated=True
        )
        positive = np.bincount(patients, own) > 0
        residuals[name] = count_sketch(patient_residuals(found, own, *groups), keys, positive)
    return ComparisonEntry("", "", None, {}, None, "", None, scores, residuals=residuals)


def calls(design: Design, shifts: tuple[float, float], trials: int) -> dict[str, float]:
    """The share of trials with such a call on any finding, for the first encoder."""
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(design.patients), design.visits)
    made = {"better": 0, "worse": 0, "different": 0}

    def noise() -> Floats:
        of_patient = rng.normal(size=(design.patients, DIMENSIONS))[patients]
        return (of_patient + rng.normal(size=of_patient.shape)) / np.sqrt(2)

    for _ in range(trials):
        draws = [rng.permutation(design.patients) for _ in range(design.findings)]
        labels = (np.array(draws) < design.positives)[:, patients].astype(float)
        keys = rng.integers(0, 2**63, design.patients).astype(np.uint64)
        common, entries = np.sqrt(design.shared) * noise(), []
        for shift in shifts:
            vectors = common + np.sqrt(1 - design.shared) * noise()
            vectors[:, : design.findings] += shift * labels.T
            if design.bits:
                vectors = np.sign(vectors[:, : design.bits] - shift / 2)
            entries.append(_entry(vectors, labels, patients, keys))
        found = {each.call for each in contrasts(*entries, list(entries[0].findings)).values()}
        made["different"] += found != {"cannot tell"}
        for call in found - {"cannot tell"}:
            made[call] += 1
    return {call: count / trials for call, count in made.items()}


def settled(shift: float, positives: int, trials: int) -> tuple[float, float, float]:
    """For unproven findings: the median estimate, and the shares of new data sets that pass, at
    today's size and at the estimated one. Estimates over 20 times today's size are not tried."""
    rng = np.random.default_rng(0)

    def score(count: int):
        labels = np.arange(5 * count) < count
        vectors = rng.normal(size=(len(labels), DIMENSIONS))
        vectors[:, 0] += shift * labels
        return candor_score(vectors, labels)

    estimates = []
    while len(estimates) < trials:
        first = score(positives)
        if first.score < 0.5 <= first.upper:
            counts = first.positive_patients, first.negative_patients
            needed = positive_patients_needed(first.score, first.se, *counts, 0.95, 0.5)
            if needed and needed <= 20 * positives:
                estimates.append(needed)
    return (
        float(np.median(estimates)),
        float(np.mean([score(positives).upper < 0.5 for _ in estimates])),
        float(np.mean([score(needed).upper < 0.5 for needed in estimates])),
    )


DESIGNS = {
    "20 of 200 patients positive": Design(),
    "10 positive": Design(positives=10),
    "100 positive": Design(positives=100),
    "3 visits a patient": Design(visits=3),
    "5 findings": Design(findings=5),
    "90% of the noise shared": Design(shared=0.9),
    "collapsed to 2 outputs, if it were tested": Design(bits=1),
}


def main(trials: int = 1000) -> None:
    for name, design in DESIGNS.items():
        equal = [calls(design, (shift, shift), trials)["different"] for shift in (0, 1.5, 3)]
        found = calls(design, (3, 1), trials)["better"]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in (*equal, found))} |", flush=True)
    for shift in (0, 1, 1.5):
        median, before, after = settled(shift, 15, trials // 4)
        print(f"| {shift} | {median:.0f} | {before:.0%} | {after:.0%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
