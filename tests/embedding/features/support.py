"""Write the same bags in each layout of feature files."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from candor_registry.config import Config
from candor_registry.workflows.loading import load_data


def slides(count=60, *, shift=3.0, seed=0, tiles=(2, 6)):
    """Return a label table and each slide's bag. The ids have dots and leading zeros."""
    rng = np.random.default_rng(seed)
    ids = [f"secret-{n:03}.{n % 7}F.{n % 2}" for n in range(count)]
    tumour = (np.arange(count) % 4 == 0).astype(int)
    table = pd.DataFrame({"slide_id": ids, "patient_id": [f"secret{n}" for n in range(count)]})
    bags = {}
    for name, label in zip(ids, tumour, strict=True):
        bag = rng.normal(size=(rng.integers(*tiles), 12)) + shift * label * (np.arange(12) < 3)
        bags[name] = bag.astype(np.float16).astype(np.float32)  # so that every layout holds it
    return table.assign(Tumour=tumour), bags


def load(table, findings=("Tumour",), **data):
    table.to_csv("labels.csv", index=False)
    data = {"labels": "labels.csv", "patient": "patient_id", **data}
    return load_data(Config.parse({"data": data, "findings": list(findings)}), needs_images=False)


def hdf5(bags, name="trident", dataset="features", dtype=np.float32):
    for slide, bag in bags.items():
        file = Path(name, f"{slide}.h5")
        file.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(file, "w") as opened:
            opened[dataset] = np.asarray(bag, dtype)
            opened["coords"] = np.zeros((len(bag), 2), int)
    return Path(name)


def stamp(bags):
    nested = {f"cohort{n % 2}/{slide}": bag for n, (slide, bag) in enumerate(bags.items())}
    return hdf5(nested, "stamp", "feats", np.float16)


def clam(bags):
    import torch

    Path("pt_files").mkdir()
    for slide, bag in bags.items():
        torch.save(torch.tensor(bag), f"pt_files/{slide}.pt")
    return Path("pt_files")


def eva(bags):
    import torch

    Path("eva/test").mkdir(parents=True)
    rows = [(f"/data/{slide}.png", f"test/{n}.pt", 0, "test") for n, slide in enumerate(bags)]
    for (_, file, *_), bag in zip(rows, bags.values(), strict=True):
        torch.save([torch.tensor(vector) for vector in bag], f"eva/{file}")
    manifest = pd.DataFrame(rows, columns=["origin", "embeddings", "target", "split"])
    manifest.to_csv("eva/manifest.csv", index=False)
    return Path("eva")


def parquet(bags, name="lists.parquet", key="slide_id"):
    lists = [np.asarray(bag).tolist() for bag in bags.values()]
    pq.write_table(pa.table({key: list(bags), "embedding": lists}), name, row_group_size=7)
    return Path(name)


def wide_parquet(vectors):
    frame = pd.DataFrame(list(vectors.values()), index=list(vectors)).add_prefix("f")
    frame[sorted(frame.columns)].assign(target=1.0).to_parquet("wide.parquet")
    return Path("wide.parquet")


def npz_per_id(bags):
    np.savez("arrays.npz", **bags)
    return Path("arrays.npz")


def npz_matrix(vectors):
    np.savez("matrix.npz", names=list(vectors), X=list(vectors.values()), y=[0] * len(vectors))
    return Path("matrix.npz")


OF_BAGS = (hdf5, stamp, clam, eva, parquet, npz_per_id)
OF_VECTORS = (hdf5, parquet, wide_parquet, npz_per_id, npz_matrix)
