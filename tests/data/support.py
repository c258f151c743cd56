import io
from pathlib import Path

import numpy as np
import pandas as pd
from pydicom import Dataset, uid

from candor_registry import Config
from candor_registry.data.dataset import load_dataset
from candor_registry.embedding.precomputed import read_embeddings
from candor_registry.workflows.policy_draft import complete_config


def load(findings=("Red", "Blue"), needs_images=True, **data):
    data = {"labels": "labels.csv", "patient": "patient_id", **data}
    config = complete_config(Config.parse({"data": data, "findings": findings}), None)
    return load_dataset(
        config.data,
        config.findings,
        needs_images=needs_images,
        from_all=config.findings_are_from_all,
    )


def load_table(columns, findings, **data):
    """Write the columns as labels.csv, and load it without images or patients."""
    pd.DataFrame(columns).to_csv("labels.csv", index=False)
    return load(findings, False, **{"patient": "none", **data})


def counts(dataset):
    """Each finding's positives, negatives and unknowns."""
    return {
        name: ((each == 1).sum(), (each == 0).sum(), np.isnan(each).sum())
        for name, each in dataset.labels.items()
    }


def notices(dataset):
    return {note.code: note for note in dataset.notes}


def rows_taken(dataset, count):
    np.save("vectors.npy", np.arange(count)[:, None] * [1.0, 1.0])
    return read_embeddings(Path("vectors.npy"), dataset).vectors[:, 0].tolist()


def dicom(pixels, colours="MONOCHROME2", bits=None, **headers):
    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(np.ascontiguousarray(pixels), colours, bits or 8 * pixels.itemsize)
    dataset.update(headers)
    return dataset


def as_bytes(dataset):
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
