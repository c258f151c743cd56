"""Small synthetic data and tiny real encoders."""

import io
import shutil
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import yaml
from PIL import Image


def save_timm(model, folder, **model_args):
    from timm.models._hub import save_for_hf

    save_for_hf(model, str(folder), model_args=model_args or None, safe_serialization=True)
    return folder


def tiny_timm(seed):
    import timm
    import torch

    torch.manual_seed(seed)
    return timm.create_model(
        "test_resnet",
        pretrained_cfg_overlay={
            "input_size": (3, 32, 32),
            "test_input_size": None,
            "crop_pct": 0.75,
        },
    ).eval()


def write_encoders(folder):
    """`sharp` and `keen` see colour, as any random network does. `blind` gives one vector."""
    import torch

    blind = tiny_timm(0)
    with torch.no_grad():
        for name, parameter in blind.named_parameters():
            parameter.fill_(float(name.endswith("bias")))
    models = {"sharp": tiny_timm(1), "keen": tiny_timm(2), "blind": blind}
    return SimpleNamespace(**{n: save_timm(model, folder / n) for n, model in models.items()})


@cache
def _png(seed, red, blue):
    noise = np.random.default_rng(seed).integers(0, 40, (24, 24, 3))
    pixels = noise + np.array([60 + 140 * red, 100, 60 + 60 * blue])
    content = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(content, "PNG")
    return content.getvalue()


class Study:
    """Red is rare and shows, Blue is common and shows, and Hidden is common and does not."""

    def __init__(self, folder):
        self.folder = folder
        self.labels = folder / "labels.csv"
        self.table = pd.DataFrame()
        (folder / "images").mkdir()
        self.grow(96)
        self.configure()

    def grow(self, count):
        rows = []
        for index in range(len(self.table), len(self.table) + count):
            red, blue, hidden = index % 12 == 0, index % 5 < 2, index % 7 < 2
            path = f"images/{index:03}.png"
            (self.folder / path).write_bytes(_png(index, red, blue))
            rows.append((path, f"secret{index // 2:03}", int(red), int(blue), int(hidden)))
        added = pd.DataFrame(rows, columns=["path", "patient_id", "Red", "Blue", "Hidden"])
        self.save(pd.concat([self.table, added], ignore_index=True))

    def save(self, table):
        self.table = table
        table.to_csv(self.labels, index=False)

    def configure(self, **sections):
        config = {
            "model": "m",
            "data": {"labels": "labels.csv", "patient": "patient_id"},
            "findings": ["Red", "Blue"],
            **sections,
        }
        (self.folder / "candor.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def copy_of(self, encoder):
        return shutil.copytree(encoder, self.folder / encoder.name)
