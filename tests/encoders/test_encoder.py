from contextlib import ExitStack

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from transformers import ViTConfig, ViTImageProcessor, ViTModel

from candor_registry import InputError
from candor_registry._utils.devices import choose_device, full_precision
from candor_registry.encoders.base import Backbone
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.preprocessing import Preprocessor, normaliser
from tests.encoders.support import PICTURES, assert_same, our_vectors, rewrite_weights
from tests.samples import save_timm, tiny_timm


@pytest.fixture
def vit(tmp_path):
    config = ViTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32, patch_size=8
    )
    model = ViTModel(config, add_pooling_layer=False).eval()
    processor = ViTImageProcessor(size={"height": 32, "width": 32})
    model.save_pretrained(tmp_path / "vit")
    processor.save_pretrained(tmp_path / "vit")
    return tmp_path / "vit", model(**processor(PICTURES, return_tensors="pt")).last_hidden_state


def test_transformers_pooling(vit):
    folder, tokens = vit
    cls, mean = tokens[:, 0], tokens[:, 1:].mean(1)

    assert_same(our_vectors(folder), cls)
    assert_same(our_vectors(folder, pooling="mean"), mean)
    assert_same(our_vectors(folder, pooling="cls+mean"), torch.cat([cls, mean], 1))


def test_a_timm_patch_mean_skips_cls_and_registers(tmp_path):
    model = timm.create_model("test_vit", reg_tokens=2).eval()
    save_timm(model, tmp_path / "vit", reg_tokens=2)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    tokens = model.forward_features(torch.stack([transform(each) for each in PICTURES]))

    assert_same(our_vectors(tmp_path / "vit", pooling="mean"), tokens[:, 3:].mean(1))
    assert_same(our_vectors(tmp_path / "vit", pooling="cls"), tokens[:, 0])


def test_a_convnet_has_no_cls_token(encoders):
    with pytest.raises(InputError, match="no CLS token"):
        our_vectors(encoders.sharp, pooling="cls")


@pytest.mark.parametrize(
    ("resize", "sees_edge"), [("native", False), ("full", True), ("pad", True)]
)
def test_only_the_publishers_crop_loses_the_edge(encoders, resize, sees_edge):
    plain, marked = Image.new("RGB", (200, 200)), Image.new("RGB", (200, 200))
    marked.paste("white", (0, 0, 200, 8))

    first, second = our_vectors(encoders.sharp, pictures=[plain, marked], resize=resize)

    assert np.allclose(first, second, rtol=1e-5, atol=1e-9) != sees_edge


def test_a_timm_checkpoint_may_lack_its_head_and_nothing_else(tmp_path):
    folder = save_timm(tiny_timm(1), tmp_path / "net")
    whole = our_vectors(folder)

    rewrite_weights(folder, lambda all: {k: v for k, v in all.items() if not k.startswith("fc.")})
    np.testing.assert_array_equal(our_vectors(folder), whole)

    rewrite_weights(folder, lambda all: {k: v for k, v in all.items() if k != "conv1.0.weight"})
    with pytest.raises(InputError, match=r"Missing key.*conv1.0.weight"):
        our_vectors(folder)


def test_missing_transformers_weights_are_refused(vit):
    rewrite_weights(vit[0], lambda all: {k: v for k, v in all.items() if "cls_token" not in k})

    with pytest.raises(InputError, match=r"lacks weights.*cls_token"):
        our_vectors(vit[0])


def test_an_encoder_that_gives_nan_is_refused(vit):
    rewrite_weights(vit[0], lambda all: {key: value * torch.nan for key, value in all.items()})

    with pytest.raises(InputError, match="not finite"):
        our_vectors(vit[0])


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_takes_cuda_then_mps_then_the_cpu(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)

    assert choose_device("auto").type == chosen


def test_full_precision_lasts_until_the_last_of_overlapping_users_leaves():
    def allows_tf32():
        cudnn = torch.backends.cudnn  # torch 2.9 has a new switch
        return cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32

    assert allows_tf32()
    first, second = ExitStack(), ExitStack()
    first.enter_context(full_precision())
    second.enter_context(full_precision())

    first.close()
    assert not allows_tf32()
    second.close()
    assert allows_tf32()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(encoders):
    assert_same(our_vectors(encoders.sharp, "cuda"), torch.tensor(our_vectors(encoders.sharp)))


@pytest.mark.parametrize(
    ("flatten", "is_kept"),
    [
        (lambda grid: grid.flatten(1), True),
        (lambda grid: grid.view(len(grid), -1), False),
        (lambda grid: grid.as_strided((len(grid), 64), (64, 1)), False),
    ],
    ids=["fine", "raises", "gives other vectors"],
)
def test_channels_last_is_kept_only_if_the_model_allows_it(flatten, is_kept):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Conv2d(4, 4, 3))
    transform = normaliser([0.5] * 3, [0.5] * 3)
    backbone = Backbone(
        model, lambda pixels: flatten(model(pixels)), Preprocessor(transform, transform)
    )
    encoder = Encoder(backbone, "float32", torch.device("cpu"))
    images = [Image.effect_noise((8, 8), 50) for _ in range(2)]
    batch = [encoder.preprocessor(image) for image in images]
    before = encoder.embed(batch)

    encoder.try_channels_last(images)

    assert model[1].weight.is_contiguous(memory_format=torch.channels_last) == is_kept
    np.testing.assert_allclose(encoder.embed(batch), before, atol=1e-5)
