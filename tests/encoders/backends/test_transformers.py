"""A tiny model of each transformers family gives the vectors that its library documents."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from torchvision.transforms import CenterCrop, Compose, InterpolationMode, Resize, ToTensor

from candor_registry import Config, InputError
from candor_registry.data.dataset import load_dataset
from candor_registry.embedding.cache.store import EmbeddingCache
from candor_registry.encoders.backends.transformers_families import FAMILIES
from candor_registry.encoders.encoder import load_encoder
from candor_registry.encoders.recipes import recipes
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from tests.encoders.support import (
    PICTURES,
    assert_same,
    our_vectors,
    rewrite_weights,
    scrambled,
    without,
)

LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
VIT = {**LAYERS, "image_size": 32, "patch_size": 8}
NAFLEX = {**LAYERS, "num_patches": 16, "patch_size": 8}
NAFLEX_INPUTS = ("pixel_values", "pixel_attention_mask", "spatial_shapes")
TEXT = {**LAYERS, "vocab_size": 4, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SWIN = {"image_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2}

SQUASH = {"size": {"height": 32, "width": 32}}
CROP = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
PROCESSORS = {
    "ViT": SQUASH,
    "DeiT": {**CROP, "size": {"height": 40, "width": 40}},
    "Beit": SQUASH,
    "Bit": CROP,
    "CLIP": CROP,
    "DINOv3ViT": SQUASH,
    "ConvNext": {"size": {"shortest_edge": 32}},
    "Siglip": SQUASH,
    "Siglip2": {"patch_size": 8, "max_num_patches": 16},
}


def cls(model, inputs):
    return getattr(model, "base_model", model)(**inputs).last_hidden_state[:, 0]


def pooled(model, inputs):
    return model(**inputs).pooler_output.flatten(1)


def image_features(model, inputs):
    features = model.get_image_features(**inputs)
    return getattr(features, "pooler_output", features)  # transformers 4 gives the tensor


def before_classifier(model, inputs):
    """What the authors' own classifier is given."""
    seen = []
    model.classifier.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    model(**inputs)
    return seen[0].flatten(1)


def unmasked_cls(model, inputs):
    model.config.mask_ratio = 0.0
    return cls(model, inputs)


def towers(vision):
    return {"text_config": TEXT, "vision_config": vision}


# The class, its config, its processor, its embedding, and how many tokens are not patches.
CASES = {
    "vit": ("ViTForImageClassification", VIT, "ViT", before_classifier, 1),
    "deit": ("DeiTForImageClassification", VIT, "DeiT", before_classifier, 2),
    "beit": ("BeitForImageClassification", VIT, "Beit", before_classifier, 1),
    "dinov2": ("Dinov2Model", VIT, "Bit", pooled, 1),
    "dinov2_with_registers": ("Dinov2WithRegistersModel", VIT, "Bit", pooled, 5),
    "dinov3_vit": ("DINOv3ViTModel", {**VIT, "num_register_tokens": 3}, "DINOv3ViT", pooled, 4),
    "dinov3_convnext": ("DINOv3ConvNextModel", STAGES, "DINOv3ViT", pooled, 1),
    "vit_mae": ("ViTMAEModel", VIT, "ViT", unmasked_cls, 1),
    "swin": ("SwinForImageClassification", SWIN, "ViT", before_classifier, 0),
    "swinv2": ("Swinv2Model", SWIN, "ViT", pooled, 0),
    "convnext": (
        "ConvNextForImageClassification",
        {**STAGES, "num_stages": 2},
        "ConvNext",
        before_classifier,
        0,
    ),
    "convnextv2": ("ConvNextV2Model", {**STAGES, "num_stages": 2}, "ConvNext", pooled, 0),
    "resnet": ("ResNetForImageClassification", STAGES, "ConvNext", before_classifier, 0),
    "clip": ("CLIPModel", {**towers(VIT), "projection_dim": 6}, "CLIP", image_features, 1),
    "clip_vision_model": ("CLIPVisionModel", VIT, "CLIP", pooled, 1),
    "clip_projected": (
        "CLIPVisionModelWithProjection",
        VIT,
        "CLIP",
        lambda model, inputs: model(**inputs).image_embeds,
        1,
    ),
    "siglip": ("SiglipModel", towers(VIT), "Siglip", image_features, 0),
    "siglip_vision_model": ("SiglipVisionModel", VIT, "Siglip", pooled, 0),
    "siglip2": ("Siglip2Model", towers(NAFLEX), "Siglip2", image_features, 0),
    "siglip2_vision_model": ("Siglip2VisionModel", NAFLEX, "Siglip2", pooled, 0),
}


def save(kind, config, processor, *_):
    model_class = getattr(hf, kind)
    model = scrambled(model_class(model_class.config_class(**config)))
    name = f"{processor}ImageProcessor"  # transformers 4 has only DINOv3's fast one
    processor = getattr(hf, name if hasattr(hf, name) else f"{name}Fast")(**PROCESSORS[processor])
    model.save_pretrained("tiny")
    processor.save_pretrained("tiny")
    return model, processor


def prepared(processor, pictures=PICTURES, **options):
    return processor(pictures, return_tensors="pt", **options)


def test_every_family_has_a_case():
    assert FAMILIES.keys() <= CASES.keys()


@pytest.mark.parametrize("family", CASES)
def test_the_documented_embedding_twice_in_a_row(family):
    model, processor = save(*CASES[family])

    first, second = our_vectors("tiny"), our_vectors("tiny")

    assert_same(first, CASES[family][3](model, prepared(processor)))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("family", [name for name in CASES if not name.startswith("siglip2")])
def test_a_patch_mean_holds_only_patches(family):
    model, processor = save(*CASES[family])
    model.config.mask_ratio = 0.0
    tower = model.base_model if hasattr(model, "classifier") else model
    tower = getattr(tower, "vision_model", tower)
    tokens = tower(**prepared(processor)).last_hidden_state
    expected = tokens.mean((2, 3)) if tokens.ndim == 4 else tokens[:, CASES[family][4] :].mean(1)

    assert_same(our_vectors("tiny", pooling="mean"), expected)


def test_a_naflex_patch_mean_skips_the_padding():
    model, processor = save(*CASES["siglip2"])
    inputs = prepared(processor)
    tokens = model.vision_model(*map(inputs.get, NAFLEX_INPUTS)).last_hidden_state
    counts = inputs.pixel_attention_mask.sum(1)
    assert counts.min() < 16

    expected = torch.stack([each[:n].mean(0) for each, n in zip(tokens, counts, strict=True)])
    assert_same(our_vectors("tiny", pooling="mean"), expected)


@pytest.mark.parametrize("family", ["deit", "convnext", "clip", "siglip2"])
def test_full_squashes_the_whole_image_and_crops_nothing(family):
    model, processor = save(*CASES[family])
    squashed = [picture.resize((32, 32)) for picture in PICTURES]
    inputs = prepared(processor, squashed, do_resize=False, do_center_crop=False)

    assert_same(our_vectors("tiny", resize="full"), CASES[family][3](model, inputs))


@pytest.mark.parametrize(
    ("family", "options", "interpolates"),
    [
        ("vit", {"size": {"height": 48, "width": 48}}, True),
        ("vit_mae", {"size": {"height": 48, "width": 48}}, True),
        ("dinov2", {"size": {"shortest_edge": 60}, "crop_size": 48}, False),
        ("clip", {"size": {"shortest_edge": 60}, "crop_size": 48}, True),
        ("convnext", {"size": {"shortest_edge": 48}}, False),
        ("siglip2", {"max_num_patches": 36}, False),
    ],
)
def test_size_mean_and_std(family, options, interpolates):
    model, processor = save(*CASES[family])
    inputs = prepared(processor, image_mean=[0.1, 0.2, 0.3], image_std=[0.9] * 3, **options)
    inputs = {**inputs, "interpolate_pos_encoding": True} if interpolates else inputs

    ours = our_vectors("tiny", image_size=48, mean=[0.1, 0.2, 0.3], std=0.9)

    assert_same(ours, CASES[family][3](model, inputs))


def test_only_weights_on_the_embeddings_path_must_be_there(tmp_path):
    model, processor = save(*CASES["clip"])
    rewrite_weights(tmp_path / "tiny", without("text_"))
    assert_same(our_vectors("tiny"), image_features(model, prepared(processor)))

    rewrite_weights(tmp_path / "tiny", without("visual_projection"))
    with pytest.raises(InputError, match=r"lacks weights.*visual_projection.*or set pooling"):
        our_vectors("tiny")
    assert_same(our_vectors("tiny", pooling="cls"), cls(model.vision_model, prepared(processor)))


def test_the_text_tower_is_not_counted():
    model, _ = save(*CASES["clip"])
    image_side = [*model.vision_model.parameters(), *model.visual_projection.parameters()]

    encoder = load_encoder(find_encoder("tiny", EncoderSettings()), "cpu")

    assert encoder.parameters == sum(each.numel() for each in image_side)


def test_an_unknown_family_needs_its_pooling_named():
    model, processor = save("ViTMSNModel", VIT, "ViT")
    tokens = model(**prepared(processor)).last_hidden_state

    with pytest.raises(InputError, match=r"'vit_msn' model.*Give it pooling: cls, mean"):
        our_vectors("tiny")
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    assert_same(our_vectors("tiny", pooling="cls+mean"), expected)


def test_preprocessing_that_keeps_each_images_shape_is_refused():
    _, processor = save(*CASES["dinov2"])
    processor.do_center_crop = False
    processor.save_pretrained("tiny")

    with pytest.raises(InputError, match="several sizes"):
        our_vectors("tiny")


OWN_CODE = """
import pathlib
import transformers

pathlib.Path("it-ran").touch()


class Doubled(transformers.ViTModel):
    def forward(self, pixel_values):
        return 2 * super().forward(pixel_values).last_hidden_state[:, 3]
"""


def test_remote_code_runs_only_when_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(hf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    model, processor = save("ViTModel", VIT, "ViT")
    model.save_pretrained("tiny", save_original_format=False)  # own classes get no key renaming
    code, config = tmp_path / "tiny/own.py", tmp_path / "tiny/config.json"
    code.write_text(OWN_CODE)

    def point_at(reference):
        config.write_text(json.dumps(model.config.to_dict() | {"auto_map": reference}))

    point_at({"AutoModel": "own.Doubled"})
    with pytest.raises(InputError, match="trust_remote_code: true"):
        our_vectors("tiny")
    trusted = find_encoder("tiny", EncoderSettings(trust_remote_code=True))
    assert not (tmp_path / "it-ran").exists()

    expected = 2 * model(**prepared(processor)).last_hidden_state[:, 3]
    assert_same(our_vectors("tiny", trust_remote_code=True), expected)
    code.write_text(OWN_CODE.replace("2 *", "3 *"))
    assert find_encoder("tiny", trusted.settings).vectors_key != trusted.vectors_key
    assert_same(our_vectors("tiny", trust_remote_code=True), 1.5 * expected)

    point_at({"AutoModel": "other/repository--own.Doubled"})
    with pytest.raises(InputError, match="does not pin"):
        our_vectors("tiny", trust_remote_code=True)


def test_shards_load_and_a_lost_one_is_named(tmp_path):
    model, processor = save(*CASES["dinov2"])
    (tmp_path / "tiny/model.safetensors").unlink()
    model.save_pretrained("tiny", max_shard_size="10KB")
    assert_same(our_vectors("tiny"), pooled(model, prepared(processor)))

    next((tmp_path / "tiny").glob("model-00002*")).unlink()
    with pytest.raises(InputError, match="lacks model-00002"):
        our_vectors("tiny")


WITH_BUFFER = """
import torch
import transformers


class Scaled(transformers.ViTModel):
    def __init__(self, config):
        super().__init__(config)
        self.register_buffer("scale", torch.arange(1.0, 17.0), persistent=False)

    def forward(self, pixel_values):
        return self.scale * super().forward(pixel_values).last_hidden_state[:, 0]
"""


def test_remote_code_gets_its_unsaved_buffers_in_every_load(tmp_path, monkeypatch):
    monkeypatch.setattr(hf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    model, processor = save("ViTModel", VIT, "ViT")
    model.save_pretrained("tiny", save_original_format=False)
    (tmp_path / "tiny/scaled.py").write_text(WITH_BUFFER)
    config = model.config.to_dict() | {"auto_map": {"AutoModel": "scaled.Scaled"}}
    (tmp_path / "tiny/config.json").write_text(json.dumps(config))
    expected = torch.arange(1.0, 17.0) * cls(model, prepared(processor))

    for _ in range(20):
        assert_same(our_vectors("tiny", trust_remote_code=True), expected)


def edit_config(**changes):
    file = Path("tiny/config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("kind", "changes", "named"),
    [
        ("Dinov2WithRegistersModel", {"model_type": "dinov2"}, "embeddings.register_tokens"),
        ("ViTForImageClassification", {"num_hidden_layers": 1}, r"layers?\.1\."),
        ("ViTModel", {"qkv_bias": False}, "bias"),
    ],
)
def test_weights_that_the_config_leaves_unused_are_refused(kind, changes, named):
    save(kind, {**VIT, "num_hidden_layers": 2}, "ViT")
    our_vectors("tiny")
    edit_config(**changes)

    with pytest.raises(InputError, match=f"no place for: .*{named}"):
        our_vectors("tiny")


@pytest.mark.parametrize(
    "kind", ["ViTForMaskedImageModeling", "BeitForMaskedImageModeling", "ViTMAEForPreTraining"]
)
def test_the_weights_of_a_pretraining_head_are_passed_over(kind):
    small = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "vocab_size": 4}
    save(kind, {**VIT, **small, "encoder_stride": 8, "use_mask_token": True}, "ViT")

    assert np.isfinite(our_vectors("tiny", pooling="mean")).all()


def test_cached_vectors_of_a_model_with_unused_weights_are_not_used(cli, study):
    save("Dinov2WithRegistersModel", VIT, "Bit")
    edit_config(model_type="dinov2")
    study.configure(model=None)
    config = Config.load(Path("candor.yaml"))
    digests = [image.digest for image in load_dataset(config.data, config.findings).images]
    cache = EmbeddingCache(find_encoder("tiny", EncoderSettings()))
    cache.write(digests, np.random.default_rng(0).normal(size=(96, 16)).astype(np.float32))

    refused = cli("evaluate", "./tiny", expect=2)

    assert "all 96 embeddings are in the cache" in refused.err
    assert "no place for" in refused.err


def test_size_mean_and_std_stand_in_for_a_preprocessor_file():
    model, _ = save(*CASES["dinov2"])
    Path("tiny/preprocessor_config.json").unlink()
    midnight = recipes()["kaiko-ai/midnight"].changed()
    steps = [Resize(224, InterpolationMode.BICUBIC), CenterCrop(224), ToTensor()]
    tokens = model(torch.stack([2 * Compose(steps)(each) - 1 for each in PICTURES]))[0]

    with pytest.raises(InputError, match="give its image_size, mean and std"):
        our_vectors("tiny", image_size=224)
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    assert_same(our_vectors("tiny", **midnight), expected)
