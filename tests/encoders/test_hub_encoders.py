"""Real Hub encoders give the vectors that their own library gives."""

import os
import re
import subprocess
import sys

import pytest
import timm
import torch
from transformers import AutoImageProcessor, AutoModel

from candor_registry import InputError
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from tests.encoders.support import PICTURES, assert_same, our_vectors

pytestmark = pytest.mark.slow

RESNET = "timm/resnet18.a1_in1k"


@pytest.mark.parametrize("name", [RESNET, "timm/resnet50.a1_in1k"])
def test_timm(name):
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    assert_same(our_vectors(name), model(torch.stack([transform(each) for each in PICTURES])))


@pytest.mark.parametrize(
    ("name", "embedding"),
    [
        ("microsoft/resnet-50", lambda output: output.pooler_output.flatten(1)),
        ("google/vit-base-patch16-224", lambda output: output.last_hidden_state[:, 0]),
        ("facebook/dinov2-small", lambda output: output.pooler_output),
    ],
)
def test_transformers(name, embedding):
    pixels = AutoImageProcessor.from_pretrained(name)(PICTURES, return_tensors="pt")

    assert_same(our_vectors(name), embedding(AutoModel.from_pretrained(name).eval()(**pixels)))


def test_a_repository_is_pinned_to_its_commit():
    source = find_encoder(RESNET, EncoderSettings())

    assert re.fullmatch("[0-9a-f]{40}", source.revision)
    assert source.files == ("config.json", "model.safetensors")
    assert find_encoder(f"{RESNET}@{source.revision}", EncoderSettings()) == source


def test_an_unknown_revision_is_the_users_error():
    with pytest.raises(InputError, match="no revision 'no-such-branch'"):
        find_encoder(f"{RESNET}@no-such-branch", EncoderSettings())


def test_a_cache_that_we_warmed_works_offline(tmp_path):
    script = (
        "from candor_registry.encoders.source import find_encoder, EncoderSettings;"
        f"print(find_encoder({RESNET!r}, EncoderSettings()).revision)"
    )
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path / "hub")}

    online, offline = (
        subprocess.check_output([sys.executable, "-c", script], env=environment | extra)
        for extra in ({}, {"HF_HUB_OFFLINE": "1"})
    )

    assert online == offline
