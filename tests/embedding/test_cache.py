from contextlib import contextmanager

import numpy as np
import pytest

from candor_registry import InputError
from candor_registry.data.image_files import inspect_images
from candor_registry.embedding.extract import embed_with_source
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from candor_registry.progress import silently


@pytest.fixture
def embed(study, encoders):
    """Returns the vectors, and how many images went through the encoder."""

    def run(encoder=encoders.sharp, images=None, **settings):
        batches = []

        @contextmanager
        def track(description, total):
            yield batches.append

        source = find_encoder(str(encoder), EncoderSettings(**settings))
        return embed_with_source(source, images or files_of(study), "cpu", track).vectors, sum(
            batches
        )

    return run


def files_of(study):
    return inspect_images(list(study.table.path), study.folder, silently, decode=False)


def test_only_new_content_is_embedded(study, embed):
    first, embedded = embed()
    assert embedded == 96

    (study.folder / "images").rename(study.folder / "moved")
    study.save(study.table.assign(path=study.table.path.str.replace("images", "moved"))[::-1])
    again, embedded = embed()
    assert embedded == 0
    np.testing.assert_array_equal(again[::-1], first)

    (study.folder / "images").mkdir()
    study.grow(5)
    assert embed()[1] == 5


def test_the_key_holds_the_weights_and_the_settings_but_not_the_folder(study, encoders, embed):
    embed()

    assert embed(study.copy_of(encoders.sharp))[1] == 0
    assert embed(encoders.keen)[1] == 96
    assert embed(resize="full")[1] == 96


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_shard_is_computed_again(study, embed, damage):
    first, _ = embed()
    (shard,) = (study.folder / "cache").rglob("*.npz")
    content = bytearray(shard.read_bytes())
    content[-2000] ^= 1
    shard.write_bytes(content[:500] if damage == "cut" else content)

    again, embedded = embed()

    assert embedded == 96
    np.testing.assert_array_equal(again, first)


def test_a_newer_shard_is_left_alone(study, embed, caplog):
    embed()
    (shard,) = (study.folder / "cache").rglob("*.npz")
    np.savez(shard, schema=2)

    assert embed()[1] == 96
    assert shard.exists()
    assert "a newer candor-registry wrote it" in caplog.text


def test_an_unwritable_cache_does_not_stop_the_run(study, embed, caplog):
    (study.folder / "cache").write_text("a file is in the way")

    assert embed()[1] == 96
    assert "CANDOR_CACHE_DIR" in caplog.text


def test_an_image_that_changes_is_refused_and_earlier_work_is_kept(study, embed):
    images = files_of(study)
    last = max(images, key=lambda image: image.digest)
    original = last.path.read_bytes()
    last.path.write_bytes(original + b"\0")

    with pytest.raises(InputError, match=f"{last.name} changed during the run"):
        embed(images=images)

    last.path.write_bytes(original)
    assert 0 < embed()[1] < 96
