"""What scoring by sex and by age adds to the time that a candidate takes to be scored.

Usage: python -m benchmarks.subgroups [ROWS ...]
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scoring import study
from benchmarks.timing import holds, medians
from candor_registry.config import Config
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.source import source_type
from candor_registry.scoring import score_source
from candor_registry.workflows.loading import load_data

ROWS = (20_000,)
SUBGROUPS = {"sex": "sex", "age": {"bins": [40, 65]}}


def write_study(folder: Path, rows: int) -> Config:
    """Write the labels and the embeddings, and return the config that names them."""
    embeddings, findings, patients = study(rows)
    rng = np.random.default_rng(1)
    sex, age = rng.choice(["F", "M"], rows), rng.normal(55, 16, rows).clip(1, 99).round()
    table = pd.DataFrame(findings).astype(int)
    table = table.assign(patient=patients, sex=sex[patients], age=age[patients])
    table.to_csv(folder / "labels.csv", index=False)
    np.save(folder / "vectors.npy", embeddings)
    data = {"labels": str(folder / "labels.csv"), "patient": "patient", "subgroups": SUBGROUPS}
    candidates = [str(folder / "vectors.npy")]
    return Config.parse(
        {"data": data, "findings": list(findings), "candidates": candidates}, "the benchmark"
    )


def measure(rows: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        config = write_study(Path(folder), rows)
        dataset, candidate = load_data(config, needs_images=False), config.candidates[0]
        score = partial(score_source, source_type(candidate).find(candidate))
        embedder = Embedder([], "cpu")
        plain = partial(score, replace(dataset, subgroups={}), embedder, candidate)
        parted = partial(score, dataset, embedder, candidate)
        scores = len(parted().record.by_scope())  # this also loads the kernel
        without, with_both = medians(plain, parted, rounds=5)
    figures = f"{scores} scores in {with_both:.2f} s, {len(dataset.labels)} in {without:.2f} s"
    what = f"Time that two attributes add to scoring {rows:,} rows"
    return holds(what, figures, with_both / without - 1, "at most", 1.5)


if __name__ == "__main__":
    sys.exit(int(False in [measure(int(rows)) for rows in sys.argv[1:] or ROWS]))
