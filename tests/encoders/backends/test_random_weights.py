"""Random weights are the architecture's own initialisation, and nothing of the checkpoint."""

from dataclasses import replace
from pathlib import Path

import pytest
import timm
import torch
import transformers as hf

from candor_registry import InputError
from candor_registry.embedding.cache.store import EmbeddingCache, cache_key
from candor_registry.encoders.encoder import load_backbone, load_encoder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource, find_encoder
from tests.encoders.backends import test_transformers
from tests.samples import save_timm


def untrained(folder, seed=7):
    return replace(find_encoder(str(folder), EncoderSettings()), random_seed=seed)


def spoiled(model):
    for tensor in model.state_dict().values():
        tensor.fill_(123)
    return model


def assert_as_constructed(folder, construct):
    state = torch.get_rng_state()
    ours = load_backbone(untrained(folder)).module.state_dict()
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(7)
    fresh = construct().state_dict()
    assert ours
    assert [name for name in ours if not torch.equal(ours[name], fresh[name])] == []


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_timm(architecture):
    save_timm(spoiled(timm.create_model(architecture)), Path("tiny"))

    assert_as_constructed("tiny", lambda: timm.create_model(architecture))


@pytest.mark.parametrize("family", ["dinov2", "resnet", "clip", "swinv2"])
def test_transformers_families(family):
    model, _ = test_transformers.save(*test_transformers.CASES[family])
    spoiled(model).save_pretrained("tiny")

    assert_as_constructed("tiny", lambda: hf.AutoModel.from_config(model.config))


def test_open_clip():
    from tests.encoders.backends.test_open_clip import open_clip, save

    save("resnet")

    assert_as_constructed(
        "clip", lambda: open_clip.create_model("local-dir:clip", load_weights=False).visual
    )


def test_they_have_a_cache_of_their_own(encoders):
    sources = [untrained(encoders.sharp, seed) for seed in (0, 8, None)]

    assert len({EmbeddingCache(each).folder for each in sources}) == 3


def test_their_cache_key_is_the_released_one(monkeypatch):
    monkeypatch.setattr("candor_registry.embedding.cache.store.version", lambda name: "1.0.0")
    settings = EncoderSettings(resize="pad")
    source = EncoderSource("a/b", "c0ffee", True, Path(), (), "timm", settings, random_seed=7)

    assert cache_key(source) == "118f4f40999873f43d8864abd3f2d4ca"


def test_a_library_that_cannot_reinitialise_never_gives_its_trained_weights():
    settings, module = EncoderSettings(image_size=8, mean=0.5, std=0.5), torch.nn.Flatten
    source = EncoderSource("m", "r", False, Path(), (), "pytorch", settings, restore=module)
    load_encoder(source, "cpu")

    with pytest.raises(InputError, match="pytorch cannot load m"):
        load_encoder(replace(source, random_seed=7), "cpu")
