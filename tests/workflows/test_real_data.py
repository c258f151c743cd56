"""Real chest X-rays, real Hub encoders and a real registry, through the installed command."""

import json
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from candor_registry import Config, candor_scores, evaluate
from candor_registry._utils.progress import no_progress
from candor_registry.data.images.inspection import inspect_images
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from tests.shared_data import HUB_ENCODERS, reference_scores, shared

# Groups start first, so that these long tests do not leave one worker to finish alone.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real data")]


def assert_near_reference(scores, data, encoder, site):
    for finding, expected in reference_scores(data, encoder, site).items():
        for field in ("score", "lower", "upper", "positive_patients"):
            assert getattr(scores[finding], field) == pytest.approx(expected[field], abs=0.01)


def cached_vectors(encoder, labels):
    images = inspect_images(
        list(pd.read_csv(labels).path), labels.parent, no_progress, decode=False
    )
    embedder = Embedder(images, track=lambda *_: pytest.fail("it is not all in the cache"))
    return embedder.embed(find_encoder(encoder, EncoderSettings())).vectors


def test_chest_x_rays(cli, tmp_path, monkeypatch):
    labels = shared("data/nih_cxr/labels.csv")
    command = ["evaluate", *HUB_ENCODERS.values(), "--labels", labels, "--patient", "patient_id"]
    command += [
        "--site",
        "view",
        "--finding",
        "Emphysema",
        "--finding",
        "Hernia",
        "--finding",
        "Effusion",
    ]
    command += ["--promote", "champion", "--json", "-"]

    finished = subprocess.run(
        [sys.executable, "-m", "candor_registry", *command, "--model", "chest-encoder"],
        capture_output=True,
        text=True,
    )

    assert finished.returncode == 0, finished.stderr
    resnet, dinov2 = json.loads(finished.stdout)["candidates"]
    assert (resnet["verdict"], resnet["blocking"]) == ("blocked", ["Hernia"])
    assert "scores 0.390, but on 19 patients its upper bound is 0.503" in resnet["reasons"][0]
    assert [finding["gated"] for finding in dinov2["findings"].values()] == [True, True, False]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    champion = mlflow.MlflowClient().get_model_version_by_alias("chest-encoder", "champion")
    assert champion.tags["candor.encoder"] == f"facebook/dinov2-small@{dinov2['revision']}"
    assert float(champion.tags["candor.score.Hernia"]) == pytest.approx(0.342, abs=0.01)

    table = pd.read_csv(labels)
    for name, encoder in HUB_ENCODERS.items():
        vectors = cached_vectors(encoder, labels)
        for site in ("", "view"):
            scores = candor_scores(
                vectors,
                table.loc[:, "Atelectasis":],
                patients=table.patient_id,
                sites=table[site] if site else None,
            )
            assert_near_reference(scores, "nih_cxr", name, site)
    paths = pd.DataFrame({"path": [str(labels.parent / path) for path in table.path[:5]]})
    served = mlflow.pyfunc.load_model("models:/chest-encoder@champion").predict(paths)
    np.testing.assert_allclose(served, vectors[:5], atol=1e-4)

    blocked = cli(*command, "--finding", "Pneumonia", "--model", "stricter", expect=1)
    assert [each["verdict"] for each in blocked.json["candidates"]] == ["blocked", "blocked"]
    assert "Embedding" not in blocked.err
    assert mlflow.MlflowClient().get_registered_model("stricter").aliases == {}


def test_repeat_visits_as_nih_publishes_them(cli):
    assert "NIH ChestX-ray14" in cli("init", shared("data/nih_visits/Data_Entry_2017.csv")).out

    by_view = evaluate("candor.yaml")
    pooled = evaluate(Config.load(Path("candor.yaml")).overridden({"data": {"site": []}}))

    for site, result in (("view", by_view), ("", pooled)):
        assert_near_reference(result.candidates[0].findings, "nih_visits", "resnet18", site)
        assert not any("copies" in note for note in result.notes)
