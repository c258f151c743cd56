"""Poolings share a forward pass, and get the very vectors of separate runs."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import timm

from candor_registry import InputError
from candor_registry.embedding import embedder
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.shared_pass import load_poolings
from tests import samples
from tests.encoders.backends import test_transformers as families
from tests.encoders.support import PICTURES, our_vectors, rewrite_weights, scrambled, without

POOLINGS = ("mean", "default", "cls+mean", "cls")
SLOW = pytest.mark.slow


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    sizes = {"img_size": 32, "depth": 1}
    overlay = {"input_size": (3, 32, 32)}
    model = scrambled(timm.create_model("test_vit", pretrained_cfg_overlay=overlay, **sizes))
    return samples.save_timm(model, tmp_path_factory.mktemp("vit"), **sizes)


@pytest.fixture
def passed(monkeypatch):
    """The sizes of the batches of the data that went through a model."""
    sizes, run = [], Encoder.run

    def counted(self, staged):
        sizes.extend([staged.size] * (staged.size > 2))
        return run(self, staged)

    monkeypatch.setattr(Encoder, "run", counted)
    return sizes


def assert_shared_equals_separate(source, lacks=(), passes=1):
    loaded = dict(zip(POOLINGS, load_poolings(source, POOLINGS, "cpu"), strict=True))
    assert {name for name, each in loaded.items() if isinstance(each, Exception)} == {*lacks}
    encoder, calls = loaded["mean"].encoder, []
    parts = encoder._backbone.module.modules()
    first = next(part for part in parts if type(part).__name__ in ("Conv2d", "Linear"))
    first.register_forward_hook(lambda *_: calls.append(1))
    together = encoder.embed([encoder.preprocessor(picture) for picture in PICTURES])
    assert len(calls) == passes
    for pooling in {*POOLINGS} - {*lacks}:
        alone = our_vectors(source.folder, pooling=pooling)
        np.testing.assert_array_equal(together[:, loaded[pooling].columns], alone)


def test_timm(source, vit):
    assert_shared_equals_separate(source(vit))
    assert_shared_equals_separate(source(), lacks=("cls", "cls+mean"))


@pytest.mark.parametrize(
    "family", [f if f == "clip" else pytest.param(f, marks=SLOW) for f in families.CASES]
)
def test_transformers(source, family):
    families.save(*families.CASES[family])
    lacks = () if families.CASES[family][-1] else ("cls", "cls+mean")
    assert_shared_equals_separate(source("tiny"), lacks)


@pytest.mark.parametrize(
    "tower", ["vit", *(pytest.param(t, marks=SLOW) for t in ("resnet", "timm"))]
)
def test_open_clip(source, tower):
    from tests.encoders.backends.test_open_clip import save

    save(tower)
    assert_shared_equals_separate(source("clip"), ("cls", "cls+mean") if tower == "resnet" else ())


def test_a_pooler_without_weights_is_not_used_though_another_pooling_loaded_the_model(source):
    families.save(*families.CASES["clip"])
    rewrite_weights(Path("tiny"), without("visual_projection"))
    assert_shared_equals_separate(source("tiny", pooling="mean"), lacks=["default"])


@pytest.mark.parametrize("head", [lambda *_: 1 / 0, lambda _, tokens: tokens[:, 1]])
def test_a_model_whose_head_is_not_its_own_pooling_gets_separate_passes(
    source, vit, monkeypatch, head
):
    kind = timm.models.VisionTransformer
    monkeypatch.setattr(kind, "forward", lambda self, x: self.forward_features(x).amax(dim=1))
    monkeypatch.setattr(kind, "forward_head", head)
    assert_shared_equals_separate(source(vit), passes=4)


def test_one_pass_fills_the_cache_of_each_pooling(files, source, vit, embed, passed, monkeypatch):
    monkeypatch.setattr(embedder, "_weight_budget", lambda: 1)  # as for a very large model
    sources = [source(vit, pooling=each) for each in POOLINGS]
    embed(vit, images=files()[:40], pooling="cls")  # so that the jobs lack different images
    passed.clear()

    shared = Embedder(files(), "cpu", upcoming=sources)
    found = [shared.embed(each).vectors for each in sources]

    assert sum(passed) == 96
    assert [embed(vit, pooling=each, aggregate="max")[1] for each in POOLINGS] == [0] * 4
    monkeypatch.setenv("CANDOR_CACHE_DIR", "separate")
    for pooling, vectors in zip(POOLINGS, found, strict=True):
        np.testing.assert_allclose(vectors, embed(vit, pooling=pooling)[0], atol=1e-5)


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=SLOW)])
def test_an_unsupported_pooling_fails_alone(files, source, embed, monkeypatch, engine):
    from candor_registry.embedding.executors import ray_cluster, ray_session

    monkeypatch.setattr(ray_session, "usable_cores", lambda: 1)
    sources = [source(pooling=each) for each in ("mean", "cls", "default")]
    with closing(ray_cluster.RayCluster("cpu")) as cluster:
        shared = Embedder(
            files(), "cpu", upcoming=sources, cluster=cluster if engine == "ray" else None
        )
        mean = shared.embed(sources[0]).vectors
        default, decoded = embed()
        with pytest.raises(InputError, match="no CLS token"):
            shared.embed(sources[1])

    assert decoded == 0
    monkeypatch.setenv("CANDOR_CACHE_DIR", "separate")
    np.testing.assert_allclose(mean, embed(pooling="mean")[0], atol=1e-6)
    np.testing.assert_allclose(default, embed()[0], atol=1e-6)
