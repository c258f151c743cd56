import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from candor_registry import InputError
from candor_registry._utils.cache_files import DamagedFileError, NewerFileError, write_arrays
from candor_registry.embedding.cache.store import read_shard
from candor_registry.embedding.executors import scheduler

KILLED_HALF_WAY = """
import gc, os, signal, sys
gc.disable()  # imports are faster
from pathlib import Path
from candor_registry._utils.progress import no_progress
from candor_registry.data.images.inspection import inspect_images
from candor_registry.embedding.embedder import Embedder, EmbeddingJob
from candor_registry.embedding.executors import scheduler
from candor_registry.encoders.source import EncoderSettings, find_encoder

def sync(self, sync=EmbeddingJob.sync):
    sync(self)
    if self.missing <= 48:
        os.kill(os.getpid(), signal.SIGKILL)

scheduler.SECONDS_PER_SHARD, EmbeddingJob.sync = 0, sync
images = inspect_images(sys.argv[2:], Path(), no_progress, decode=False)
Embedder(images, "cpu").embed(find_encoder(sys.argv[1], EncoderSettings()))
"""


def shards(study):
    return sorted((study.folder / "cache/embeddings").rglob("*.npz"))


def test_only_new_content_is_embedded(study, embed):
    first, embedded = embed()
    assert embedded == 96

    (study.folder / "images").rename(study.folder / "moved")
    study.save(study.table.assign(path=study.table.path.str.replace("images", "moved"))[::-1])
    again, embedded = embed()
    assert embedded == 0
    np.testing.assert_array_equal(again[::-1], first)

    (study.folder / "images").mkdir()
    study.grow(100)
    assert embed()[1] == 100


def test_the_key_holds_the_weights_and_the_settings_but_not_the_folder(study, encoders, embed):
    embed()

    assert embed(study.copy_of(encoders.sharp))[1] == 0
    assert embed(encoders.keen)[1] == 96
    assert embed(resize="full")[1] == 96


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_shard_is_computed_again(study, embed, damage):
    first, _ = embed()
    (shard,) = shards(study)
    content = bytearray(shard.read_bytes())
    content[-2000] ^= 1
    shard.write_bytes(content[:500] if damage == "cut" else content)

    again, embedded = embed()

    assert embedded == 96
    np.testing.assert_array_equal(again, first)


def test_a_newer_shard_is_left_alone(study, embed, caplog):
    embed()
    (shard,) = shards(study)
    np.savez(shard, schema=2)

    assert embed()[1] == 96
    assert shard.exists()
    assert "a newer candor-registry wrote it" in caplog.text


def test_an_unwritable_cache_does_not_stop_the_run(study, embed, caplog):
    (study.folder / "cache").write_text("a file is in the way")

    assert embed()[1] == 96
    assert "CANDOR_CACHE_DIR" in caplog.text


def test_an_image_that_changes_is_refused_and_earlier_work_is_kept(files, embed, monkeypatch):
    images = files()
    last = max(images, key=lambda image: image.digest)
    monkeypatch.setattr("random.Random.shuffle", lambda *_: None)
    original = last.path.read_bytes()
    last.path.write_bytes(original + b"\0")

    with pytest.raises(InputError, match=f"{last.name} changed during the run"):
        embed(images=images)

    last.path.write_bytes(original)
    assert 0 < embed()[1] < 96


def test_no_changed_bit_of_a_shard_changes_a_vector(tmp_path):
    shard, vectors = tmp_path / "shard.npz", np.random.default_rng(0).random((2, 2100), "f")
    write_arrays(shard, images=np.array(["a", "b"], "S64"), vectors=vectors)
    whole, refused = shard.read_bytes(), 0
    for place in [*range(900), *range(len(whole) - 300, len(whole))]:
        changed = bytearray(whole)
        changed[place] ^= 1 << place % 3
        with shard.open("r+b") as file:  # truncating a file is slow on some file systems
            file.write(changed)
        try:
            images, found = read_shard(shard)
        except (DamagedFileError, NewerFileError):
            refused += 1
        else:
            assert (images, found.tobytes()) == (["a", "b"], vectors.tobytes())

    assert refused > 600


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.slow
def test_a_killed_run_resumes_with_the_same_scores(cli, study, encoders, decoded, monkeypatch):
    study.configure(model=None)
    command = ["evaluate", str(encoders.sharp), "--device", "cpu", "--json", "-"]
    embedding = [sys.executable, "-c", KILLED_HALF_WAY, encoders.sharp, *study.table.path]
    killed = subprocess.run(embedding, capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr

    resumed = cli(*command).json["candidates"][0]["findings"]

    assert 0 < len(decoded) <= 48
    monkeypatch.setenv("CANDOR_CACHE_DIR", "unbroken")
    for name, finding in cli(*command).json["candidates"][0]["findings"].items():
        assert resumed[name]["score"] == pytest.approx(finding["score"], abs=1e-9)


def test_two_runs_at_once_share_the_work(study, embed, decoded, monkeypatch):
    study.grow(400)
    monkeypatch.setattr(scheduler, "SECONDS_PER_SHARD", 0)
    started = Barrier(2, timeout=120)

    def run(_):
        waits = [started.wait]
        return embed(each_batch=lambda done: waits and waits.pop()())[0]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, range(2))

    assert 496 <= len(decoded) < 1.5 * 496
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert embed()[1] == 0
