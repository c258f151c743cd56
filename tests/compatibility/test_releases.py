"""What a release stored means the same today, and all that it offered is still there."""

import hashlib
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.compatibility import project, surface
from tests.compatibility.storage import RELEASES, read_json, restore
from tests.formats.frozen import assert_keeps
from tests.formats.portable import pin_timm_release
from tests.shared_data import ROOT

EXPECTED = {release: read_json(release / "expected.json") for release in RELEASES}

every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture
def expected(release, empty_database, monkeypatch, tmp_path):
    """Put the release's project into the working folder, and return what the release made of it."""
    restore(release, empty_database)
    project.connect(monkeypatch)
    pin_timm_release(monkeypatch, tmp_path / "site", EXPECTED[release]["timm"])
    return EXPECTED[release]


def shards():
    return sorted(Path("cache/embeddings").glob("*/*.npz"))


def cached_vectors():
    """Return each encoder's cache key, and its vectors in the order of the images."""
    digests = [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in images().path]
    found = {}
    for label in Path("cache/embeddings").glob("*/about.json"):
        held = {}
        for shard in label.parent.glob("*.npz"):
            with np.load(shard) as arrays:
                held.update(zip(arrays["images"].astype(str), arrays["vectors"], strict=True))
        name = read_json(label)["encoder"].partition(" (")[0]
        found[name] = label.parent.name, [held[each] for each in digests]
    return found


def images():
    return pd.read_csv("labels.csv")[["path"]]


@pytest.mark.parametrize(
    ("release", "command"),
    [
        pytest.param(release, command, id=f"{release.name}: {command}")
        for release in RELEASES
        for command in EXPECTED[release]["answers"]
    ],
)
def test_a_command_answers_the_same_with_no_new_version_or_embedding(command, expected):
    before = shards(), project.versions().keys()

    assert_keeps(project.ask(command), expected["answers"][command])
    assert (shards(), project.versions().keys()) == before


@every_release
def test_the_guarded_store_gives_the_same_verdicts(expected):
    assert project.guard_verdicts() == expected["guard"]
    assert set(expected["guard"].values()) == {"accepted", "refused with INVALID_PARAMETER_VALUE"}


@every_release
def test_the_passes_rest_on_the_releases_signatures(expected):
    shutil.copy("score/candor.pub", project.TRUSTED_KEYS)

    assert project.ask(f"gate models:/{project.MODEL}@champion")["exit_code"] == 1
    assert "accepted" not in project.guard_verdicts().values()


@every_release
def test_embedding_again_gives_the_cached_keys_and_vectors(expected):
    released = cached_vectors()
    shutil.rmtree("cache")

    project.run("evaluate --dry-run")

    today = cached_vectors()
    assert len(today) > 1
    for name, (key, vectors) in today.items():
        assert key == released[name][0]
        np.testing.assert_allclose(vectors, released[name][1], atol=1e-4)


@every_release
def test_a_diagnosis_finds_the_cached_vectors_of_random_weights(expected):
    before = shards()

    assert project.run("diagnose first --only Red --dry-run") == 0
    assert shards() == before
    assert "first with random weights" in cached_vectors()


@every_release
def test_the_logged_models_give_the_cached_vectors(expected):
    cached = cached_vectors()
    for name, version in project.versions().items():
        _, vectors = cached[version.tags["candor.encoder"].partition("@")[0]]
        model = mlflow.pyfunc.load_model(f"models:/{name}", suppress_warnings=True)

        np.testing.assert_allclose(model.predict(images()), vectors, atol=1e-4)


def test_all_that_any_release_offered_is_still_there(empty_database, monkeypatch):
    shutil.copy(empty_database, project.DATABASE)
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    project.build(monkeypatch)

    today = surface.describe(ROOT)

    assert RELEASES
    for release in RELEASES:
        released = set((release / "surface.txt").read_text().splitlines())
        broken = surface.broken_promises(released, today)
        assert not broken, "\n".join([f"Since {release.name}:", *broken])


def test_a_surface_may_grow_but_not_lose_or_require_more():
    released = {"gate: is a command", "gate: requires --a", "gate --b: repeats"}
    today = {"gate: is a command", "gate: requires --c", "new: is a command", "new: requires --d"}

    assert surface.broken_promises(released, today) == [
        "lost gate --b: repeats",
        "new gate: requires --c",
    ]
