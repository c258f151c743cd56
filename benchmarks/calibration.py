"""How often an encoder that knows nothing about the labels passes the gate, alone and in a sweep.

Usage: python benchmarks/calibration.py EMBEDDINGS.npy LABELS.csv PATIENT_COLUMN [TABLE ...]

The tables are `single`, `sweeps`, `power` and `registry`. All are printed by default.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from candor_registry import Config, Score, candor_scores, evaluate
from candor_registry._utils.progress import no_progress
from candor_registry.config import FindingSettings
from candor_registry.gate.builders import build_policy, build_record
from candor_registry.gate.decision import decide
from candor_registry.gate.schema.policy import Policy, PolicyData, Rule
from candor_registry.gate.schema.record import Tries
from candor_registry.identity import EncoderIdentity
from candor_registry.workflows.register import RegisterOptions, register

DRAWS = 1000
POSITIVE_PATIENTS = (5, 10, 30)
DISTINCT_OUTPUTS = (None, 5, 2)

TRIES = 22
SWEEPS = 1000
SWEEP_POSITIVES = (10, 30)
SWEEP_KINDS = ("real, independent", "real, related", "random vectors")
BUDGETS = (None, 5, TRIES)
SHIFTS = (1.0, 1.5, 2.0, 3.0)
_SWEEPS_PER_SET_OF_ENCODERS = 100
_DIMENSIONS = 16
_PATIENTS = 300
_MODELS = 4
_TRIES_PER_RUN = 6


def _random_labels(
    rng: np.random.Generator, patients: NDArray[Any], positives: int, draws: int
) -> dict[int, NDArray[np.bool_]]:
    distinct = np.unique(patients)
    return {
        draw: np.isin(patients, rng.choice(distinct, positives, replace=False))
        for draw in range(draws)
    }


def useless_trials(
    embeddings: NDArray[Any], patients: NDArray[Any], positives: int, outputs: int | None
) -> tuple[float, float]:
    """The mean score and the share that pass, over labels drawn at random per patient."""
    rng = np.random.default_rng(positives)
    if outputs:
        # Each image snaps to the nearest of a few, so a patient's visits still resemble each other.
        few = embeddings[rng.choice(len(embeddings), outputs, replace=False)]
        embeddings = few[np.linalg.norm(embeddings[:, None] - few, axis=2).argmin(axis=1)]
    draws = _random_labels(rng, patients, positives, DRAWS)
    scores = candor_scores(embeddings, draws, patients=patients).values()
    return (
        float(np.mean([score.score for score in scores])),
        float(np.mean([score.upper < 0.5 for score in scores])),
    )


@cache
def _policy(max_tries: int | None) -> Policy:
    data = PolicyData(fingerprint=None, images=2, patients=2, sites=1, settings={})
    findings, labels = {"A": FindingSettings(gate=True)}, {"A": np.array([0.0, 1.0])}
    return build_policy(findings, labels, data, Rule(max_tries=max_tries))


def _passes(score: Score, budgets: Iterable[int | None], number: int = 1) -> list[bool]:
    """Return the gate's verdict on a score under each ``max_tries``."""
    record = build_record("encoder", EncoderIdentity(None, {}), {"A": score}, caveats={})
    record = record.model_copy(update={"tries": Tries(number=number, total=number)})
    return [decide(_policy(budget), record).passed for budget in budgets]


def useless_sweeps(
    embeddings: NDArray[Any], patients: NDArray[Any], positives: int, kind: str, sweeps: int
) -> tuple[float, float]:
    """Return the share of sweeps with a pass, without ``max_tries`` and with it.

    A sweep tries `TRIES` encoders on labels drawn at random per patient. By ``kind``, they are:

    - real, independent: the embeddings, with labels drawn anew for each try. No two tries share
      their luck, which is the worst case.
    - real, related: random projections of the embeddings, as checkpoints of one run are related.
    - random vectors: independent Gaussian vectors.
    """
    rng = np.random.default_rng([positives, SWEEP_KINDS.index(kind)])
    encoders: dict[str, Callable[[], NDArray[Any]]] = {
        "real, independent": lambda: embeddings,
        "real, related": lambda: embeddings @ rng.normal(size=(embeddings.shape[1], _DIMENSIONS)),
        "random vectors": lambda: rng.normal(size=(len(patients), _DIMENSIONS)),
    }
    outcomes = []
    for start in range(0, sweeps, _SWEEPS_PER_SET_OF_ENCODERS):
        count, tries = min(_SWEEPS_PER_SET_OF_ENCODERS, sweeps - start), []
        for number in range(1, TRIES + 1):
            if number == 1 or kind == "real, independent":
                draws = _random_labels(rng, patients, positives, count)
            scores = candor_scores(encoders[kind](), draws, patients=patients).values()
            tries.append([_passes(score, (None, TRIES), number) for score in scores])
        outcomes.append(np.any(tries, axis=0))
    unbudgeted, budgeted = np.concatenate(outcomes).mean(axis=0)
    return float(unbudgeted), float(budgeted)


def registry_sweeps(folder: Path, seed: int, sweeps: int) -> dict[int, list[bool]]:
    """Return whether each sweep has a pass, by its positive patients, using the real commands.

    Random vectors are evaluated on one registered model, a few to a run, until the budget is
    exceeded. Each sweep is a finding with random labels, so that one set of runs serves them all.
    """
    rng, patients = np.random.default_rng(seed), np.arange(_PATIENTS)
    labels = {
        f"{positives} {draw}": values.astype(int)
        for positives in SWEEP_POSITIVES
        for draw, values in _random_labels(rng, patients, positives, sweeps).items()
    }
    paths = [f"{patient}.png" for patient in patients]
    for path in paths:  # a policy needs images
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(folder / path)
    pd.DataFrame({"path": paths, "patient": patients, **labels}).to_csv(folder / "labels.csv")
    data = {"labels": folder / "labels.csv", "patient": "patient"}
    config = {"model": f"sweep-{seed}", "data": data, "findings": list(labels)}
    register(Config.parse({**config, "gate": {"max_tries": TRIES}}), RegisterOptions(no_progress))
    candidates = []
    while len(candidates) <= TRIES:
        files = [str(folder / f"{len(candidates) + n}.npy") for n in range(_TRIES_PER_RUN)]
        for file in files:
            np.save(file, rng.normal(size=(_PATIENTS, _DIMENSIONS)))
        candidates += evaluate({**config, "candidates": files}).candidates
    within = [each for each in candidates if not each.over_budget]
    if len(within) != TRIES:
        raise SystemExit(f"{len(within)} tries were within a budget of {TRIES}.")
    return {
        positives: [
            any(each.findings[f"{positives} {draw}"].status == "supported" for each in within)
            for draw in range(sweeps)
        ]
        for positives in SWEEP_POSITIVES
    }


def _print_registry_sweeps() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(
            MLFLOW_TRACKING_URI=f"sqlite:///{scratch}/mlflow.db", CANDOR_CACHE_DIR=scratch
        )
        found = [registry_sweeps(Path(scratch), seed, 100) for seed in range(_MODELS)]
    shares = (np.mean([each[positives] for each in found]) for positives in SWEEP_POSITIVES)
    _print_row("random vectors, over several runs", (f"{share:.1%}" for share in shares))


def power(positives: int, shift: float, draws: int = DRAWS) -> list[float]:
    """Return how often a useful encoder passes under each of `BUDGETS`.

    It gives 300 patients Gaussian vectors, and moves the positives by ``shift`` in one dimension.
    """
    rng, labels = np.random.default_rng(positives), np.arange(_PATIENTS) < positives
    verdicts = []
    for _ in range(draws):
        vectors = rng.normal(size=(len(labels), _DIMENSIONS))
        vectors[labels, 0] += shift
        verdicts.append(_passes(candor_scores(vectors, {"A": labels})["A"], BUDGETS))
    return [float(share) for share in np.mean(verdicts, axis=0)]


def _print_row(title: str, cells: Iterable[str]) -> None:
    print(f"| {' | '.join([title, *cells])} |", flush=True)


def _shares(shares: Sequence[float], digits: int) -> str:
    return ", ".join(f"{share:.{digits}%}" for share in shares)


def main(embeddings_file: str, labels_file: str, patient_column: str, *tables: str) -> None:
    embeddings = np.load(embeddings_file)
    patients = pd.factorize(pd.read_csv(labels_file)[patient_column], sort=True)[0]
    for outputs in DISTINCT_OUTPUTS if "single" in tables or not tables else ():
        trials = (useless_trials(embeddings, patients, n, outputs) for n in POSITIVE_PATIENTS)
        title = f"collapsed to {outputs} outputs" if outputs else "as it is"
        _print_row(title, (f"{mean:.3f}, {passed:.1%}" for mean, passed in trials))
    for kind in SWEEP_KINDS if "sweeps" in tables or not tables else ():
        rates = (useless_sweeps(embeddings, patients, n, kind, SWEEPS) for n in SWEEP_POSITIVES)
        _print_row(kind, (_shares(each, 1) for each in rates))
    for shift in SHIFTS if "power" in tables or not tables else ():
        _print_row(f"{shift:g}", (_shares(power(n, shift), 0) for n in SWEEP_POSITIVES))
    if "registry" in tables or not tables:
        _print_registry_sweeps()


if __name__ == "__main__":
    main(*sys.argv[1:])
