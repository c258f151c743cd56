"""The same weights have one digest, however they were saved."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from candor_registry.encoders import weights
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from tests import samples


def digest_of(folder):
    return weights.saved_weights_digest(find_encoder(str(folder), EncoderSettings()))


def saved(name, state, file="model.safetensors"):
    Path(name).mkdir()
    Path(name, "config.json").write_text(f'{{"architecture": "{name}"}}')
    (save_file if file.endswith("safetensors") else torch.save)(state, Path(name, file))
    return name


def test_saving_again_keeps_the_digest(encoders):
    module = samples.tiny_timm(1)
    state = module.state_dict()
    renamed = {f"backbone.{key}": value for key, value in reversed(state.items())}
    Path("logged/data").mkdir(parents=True)
    torch.save(module, "logged/data/model.pth")
    logged = replace(
        find_encoder(str(encoders.keen), EncoderSettings()),
        folder=Path("logged"),
        library="pytorch",
        revision="other",
        restore=list,
    )

    assert {
        digest_of(saved("renamed", renamed)),
        digest_of(saved("pickled", state, "pytorch_model.bin")),
        weights.saved_weights_digest(logged),
        weights.module_weights_digest(module),
    } == {digest_of(encoders.sharp)}


def test_one_changed_bias_changes_it():
    state = {"weight": torch.ones(4, 4, dtype=torch.bfloat16), "bias": torch.zeros(4)}
    tuned = {**state, "bias": torch.tensor([0, 0, 0, 1e-6])}

    assert digest_of(saved("tuned", tuned)) != digest_of(saved("base", state))
    assert digest_of("base") == "a86aa5f85704713e59aff19e9fa67c36"  # records hold it


def test_a_warm_run_reads_no_tensor(encoders, monkeypatch):
    first = digest_of(encoders.sharp)
    monkeypatch.setattr(weights, "_tensors_in", None)

    assert digest_of(encoders.sharp) == first


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_a_file_in_no_known_format_is_known_by_its_bytes(file):
    for name, content in (("a", b"damaged"), ("b", b"damaged"), ("c", b"")):
        Path(saved(name, {"x": torch.ones(1)}, file), file).write_bytes(content)

    assert digest_of("a") == digest_of("b") != digest_of("c")
