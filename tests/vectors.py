"""A label file with ready-made embeddings, for tests that need results but no images."""

from pathlib import Path

import numpy as np
import pandas as pd

HOSTILE = "<script>alert(1)</script>|=1+1"


def write_vectors(findings=("Rare", "Other"), *, patients=120, seed=0, order=None):
    """`good.npy` and `twin.npy` see the first finding, and `blind.npy` sees none.

    Returns the flags that name the data. Every patient has two images.
    """
    rng = np.random.default_rng(seed)
    number = np.repeat(np.arange(patients), 2)
    table = pd.DataFrame({"patient_id": [f"secret{seed}-{each}" for each in number]})
    for name in findings:
        table[name] = (rng.permutation(patients) < patients // 6)[number].astype(int)
    order = np.arange(len(table)) if order is None else order
    for name, shift in (("good", 6), ("twin", 6), ("blind", 0)):
        vectors = rng.normal(size=(len(table), 6))
        vectors[:, 0] += shift * table[findings[0]]
        np.save(f"{name}.npy", vectors[order])
    table.iloc[order].to_csv("labels.csv", index=False)
    named = [flag for name in findings for flag in ("--finding", name)]
    return ["--labels", Path("labels.csv"), "--patient", "patient_id", *named]
