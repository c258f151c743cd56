"""Real images and expected values, which lie beside the checkout when they are there at all."""

from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
HUB_ENCODERS = {"resnet18": "timm/resnet18.a1_in1k", "dinov2-small": "facebook/dinov2-small"}


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
    return path


def reference_scores(data, encoder, site=""):
    scores = pd.read_csv(shared("reference/scores.csv"), keep_default_na=False)
    chosen = scores[(scores.data == data) & (scores.encoder == encoder) & (scores.site == site)]
    assert len(chosen) >= 13
    return chosen.set_index("finding").drop(columns=["data", "encoder", "site"]).to_dict("index")
