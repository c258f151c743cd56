import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from candor_registry import InputError
from tests.encoders.support import (
    PICTURES,
    assert_same,
    our_vectors,
    rewrite_weights,
    scrambled,
    without,
)

open_clip = pytest.importorskip("open_clip")

WEIGHTS = "open_clip_model.safetensors"
TOWERS = {
    "vit": {"image_size": 32, "patch_size": 8, "width": 16, "head_width": 8, "layers": 1},
    "resnet": {"image_size": 64, "width": 4, "head_width": 8, "layers": [1, 1, 1, 1]},
    "timm": {"image_size": 160, "timm_model_name": "test_vit", "timm_pool": ""},
}


def save(tower):
    """Returns the model and its inputs as open_clip itself loads them."""
    text = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
    config = {"embed_dim": 6, "vision_cfg": TOWERS[tower], "text_cfg": text}
    preprocessing = {"mean": [0.2, 0.3, 0.4], "std": [0.5, 0.6, 0.7]}
    Path("clip").mkdir()
    Path("clip/open_clip_config.json").write_text(
        json.dumps({"model_cfg": config, "preprocess_cfg": preprocessing})
    )
    save_file(scrambled(open_clip.CLIP(**config)).state_dict(), f"clip/{WEIGHTS}")
    return reference()


def reference(**options):
    model, _, transform = open_clip.create_model_and_transforms("local-dir:clip", **options)
    return model.eval(), torch.stack([transform(each) for each in PICTURES])


@pytest.mark.parametrize("tower", TOWERS)
def test_the_image_features_twice_in_a_row(tower):
    model, pixels = save(tower)

    first, second = our_vectors("clip"), our_vectors("clip")

    assert_same(first, model.encode_image(pixels))
    np.testing.assert_array_equal(first, second)


def test_pooling_takes_the_tokens_before_the_projection():
    model, pixels = save("vit")
    model.visual.output_tokens, model.visual.proj = True, None
    cls, patches = model.visual(pixels)

    assert_same(our_vectors("clip", pooling="cls+mean"), torch.cat([cls, patches.mean(1)], 1))
    assert_same(our_vectors("clip", pooling="mean"), patches.mean(1))


def test_pooling_of_a_timm_tower():
    model, pixels = save("timm")
    tokens = model.visual.trunk.forward_features(pixels)

    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    assert_same(our_vectors("clip", pooling="cls+mean"), expected)


def test_size_mean_and_std():
    save("vit")
    model, pixels = reference(force_image_size=48, image_mean=(0.9,) * 3, image_std=(0.1,) * 3)

    assert_same(our_vectors("clip", image_size=48, mean=0.9, std=0.1), model.encode_image(pixels))


def test_the_size_of_a_timm_tower():
    model, _ = save("timm")
    model.visual.trunk.set_input_size(img_size=96)
    transform = open_clip.image_transform(96, False, (0.2, 0.3, 0.4), (0.5, 0.6, 0.7))
    pixels = torch.stack([transform(each) for each in PICTURES])

    assert_same(our_vectors("clip", image_size=96), model.encode_image(pixels))


def test_the_text_tower_is_never_fetched_and_the_image_tower_must_be_whole():
    model, pixels = save("vit")
    file = Path("clip/open_clip_config.json")
    config = json.loads(file.read_text())
    config["model_cfg"]["text_cfg"] = {"hf_model_name": "./not-here", "hf_proj_type": "mlp"}
    file.write_text(json.dumps(config))
    rewrite_weights(Path("clip"), lambda all: {k: all[k] for k in all if "visual" in k}, WEIGHTS)
    assert_same(our_vectors("clip"), model.encode_image(pixels))

    rewrite_weights(Path("clip"), without("ln_post"), WEIGHTS)
    with pytest.raises(InputError, match=r"lacks weights.*visual.ln_post"):
        our_vectors("clip")


def test_without_the_extra(monkeypatch):
    save("vit")
    monkeypatch.setattr("candor_registry.encoders.source.find_spec", lambda name: None)

    with pytest.raises(InputError, match=r"Install candor-registry\[open-clip\]"):
        our_vectors("clip")
