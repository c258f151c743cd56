import io
import re
from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from pydicom import Dataset


def noise(seed, high=256, dtype=np.uint8, shape=(32, 32)):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def saved(pixels, format="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(
        file, format, **options
    )
    return file.getvalue()


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return [dataset]


def write_images(contents, suffix="png", **data):
    """Write a data set with a patient per image. Every second one is positive."""
    rows = ["path,patient_id,Red"]
    for index, content in enumerate(contents):
        Path(f"{index:02}.{suffix}").write_bytes(content)
        rows.append(f"{index:02}.{suffix},p{index},{index % 2}")
    Path("labels.csv").write_text("\n".join(rows))
    configure(**data)


def configure(**data):
    config = {
        "data": {"labels": "labels.csv", "patient": "patient_id", **data},
        "findings": ["Red"],
    }
    Path("candor.yaml").write_text(yaml.safe_dump(config))


def advised(message):
    """Return the setting that an error spells out, as in `bits: 12`."""
    return yaml.safe_load(re.search(r"`((bits|window): [^`]+)`", " ".join(message.split()))[1])
