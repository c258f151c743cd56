import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from candor_registry._utils import faiss_search
from candor_registry._utils.range_search import pairs_within
from candor_registry.data.images.near_copies import near_copies
from tests.shared_data import shared


def planted(count=600):
    rng = np.random.default_rng(0)
    vectors, patients = rng.normal(5, 1, (count, 200)), np.arange(count) // 2
    vectors[[1, 100]] = vectors[[0, 7]] + rng.normal(0, 0.1, (2, 200))  # 0 and 1 share a patient
    vectors[300] = 3 * vectors[20]
    return vectors, patients


@pytest.fixture(params=["exact", "by cells"])
def either_search(request, monkeypatch):
    if request.param == "by cells":
        monkeypatch.setattr("candor_registry.data.images.near_copies.EXACT_UP_TO", 10)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("shares_process", [True, False])
def test_copies_across_patients_are_found(monkeypatch, shares_process):
    if not shares_process:
        monkeypatch.setattr(faiss_search, "_SHARES_PROCESS", False)

    assert near_copies(*planted()).tolist() == [[20, 300], [7, 100]]


@pytest.mark.parametrize("seed", range(3))
def test_the_search_by_cells_finds_the_pairs_that_comparing_all_finds(seed):
    rng = np.random.default_rng(seed)
    points, groups = rng.standard_normal((3000, 32), "f"), rng.integers(0, 40, 3000)
    points[:300] = points[-300:] + rng.uniform(0, 0.4, (300, 1)) * rng.normal(size=(300, 32))
    is_near = (cdist(points, points, "sqeuclidean") < 5) & (groups != groups[:, None])

    firsts, seconds, _ = pairs_within(points, groups, 5, 9)

    found = set(map(frozenset, zip(firsts, seconds, strict=True)))
    assert found == set(map(frozenset, np.argwhere(is_near)))
    assert len(found) > 250


def test_a_tight_cluster_gives_few_pairs_for_each_of_its_images():
    points = np.random.default_rng(0).standard_normal((3000, 16), "f")
    points[:1000] = points[0]

    firsts, _, _ = pairs_within(points, np.arange(3000), 0.1, 9)

    assert np.bincount(firsts).tolist() == [9] * 1000


@pytest.mark.usefixtures("either_search")
def test_a_collapsed_encoder_finds_none():
    assert len(near_copies(np.ones((50, 8)), np.arange(50))) == 0


@pytest.mark.parametrize(
    "name", ["nih_visits.resnet18", "nih_cxr.resnet18", "nih_cxr.dinov2-small"]
)
@pytest.mark.usefixtures("either_search")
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


@pytest.mark.usefixtures("either_search")
def test_large_bags_of_noise_are_no_copies_but_a_copy_among_them_is():
    rng, sizes = np.random.default_rng(0), np.where(np.arange(60) % 3, 5, 200)
    vectors = np.array([rng.normal(1, 1, (size, 64)).mean(axis=0) for size in sizes])
    vectors[3] = vectors[0] + rng.normal(0, 0.01, 64)

    assert len(near_copies(vectors, np.arange(60))) > 1
    assert near_copies(vectors, np.arange(60), sizes).tolist() == [[0, 3]]
