import numpy as np
import pandas as pd
import pytest

from candor_registry._utils import faiss_search
from candor_registry.data.images.near_copies import near_copies
from tests.shared_data import shared


def planted(count=600):
    rng = np.random.default_rng(0)
    vectors, patients = rng.normal(5, 1, (count, 200)), np.arange(count) // 2
    vectors[[1, 100]] = vectors[[0, 7]] + rng.normal(0, 0.1, (2, 200))  # 0 and 1 share a patient
    vectors[300] = 3 * vectors[20]
    return vectors, patients


@pytest.mark.parametrize(
    "setting", [("EXACT_UP_TO", 10_000), ("EXACT_UP_TO", 100), ("_SHARES_PROCESS", False)]
)
def test_copies_across_patients_are_found(monkeypatch, setting):
    monkeypatch.setattr(faiss_search, *setting)

    assert near_copies(*planted()).tolist() == [[20, 300], [7, 100]]


def test_a_collapsed_encoder_finds_none():
    assert len(near_copies(np.ones((50, 8)), np.arange(50))) == 0


@pytest.mark.parametrize(
    "name", ["nih_visits.resnet18", "nih_cxr.resnet18", "nih_cxr.dinov2-small"]
)
def test_real_x_rays_are_not_copies(name):
    patients = pd.read_csv(shared(f"data/{name.partition('.')[0]}/labels.csv")).patient_id

    assert len(near_copies(np.load(shared(f"reference/{name}.npy")), patients.to_numpy())) == 0


def test_they_are_reported_with_the_result_by_row(cli, study):
    vectors = np.random.default_rng(0).normal(size=(96, 64))
    vectors[10] = vectors[0] + 0.01
    np.save("vectors.npy", vectors)
    study.configure(model=None)

    finished = cli("evaluate", "vectors.npy", "--json", "-", expect=1)

    note = "near copies (rows 2 and 12). Some have conflicting labels for Red."
    assert any(note in each for each in finished.json["notes"])
    assert "secret" not in finished.out + finished.err


def test_large_bags_of_noise_are_no_copies_but_a_copy_among_them_is():
    rng, sizes = np.random.default_rng(0), np.where(np.arange(60) % 3, 5, 200)
    vectors = np.array([rng.normal(1, 1, (size, 64)).mean(axis=0) for size in sizes])
    vectors[3] = vectors[0] + rng.normal(0, 0.01, 64)

    assert len(near_copies(vectors, np.arange(60))) > 1
    assert near_copies(vectors, np.arange(60), sizes).tolist() == [[0, 3]]
