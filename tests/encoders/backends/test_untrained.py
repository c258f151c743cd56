"""Random weights are the architecture's own initialisation, and nothing of the checkpoint."""

from pathlib import Path

import pytest
import timm
import torch
import transformers as hf

from candor_registry.embedding.cache.store import EmbeddingCache
from candor_registry.encoders.backends import untrained_models
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from candor_registry.encoders.untrained import UntrainedSource
from tests.encoders.backends import test_transformers
from tests.samples import save_timm


def untrained(folder, seed=7):
    return UntrainedSource.of(find_encoder(str(folder), EncoderSettings()), seed)


def spoiled(model):
    for tensor in model.state_dict().values():
        tensor.fill_(123)
    return model


def assert_as_constructed(folder, construct):
    state = torch.get_rng_state()
    ours = untrained_models.load(untrained(folder)).module.state_dict()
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
    first, second = untrained(encoders.sharp), untrained(encoders.sharp, seed=8)

    assert len({EmbeddingCache(each).folder for each in (first, second, first.trained)}) == 3
