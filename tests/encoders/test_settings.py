"""Per-candidate settings, and the recipes that fill them in."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from torchvision import transforms

from candor_registry import CandorError, Config, InputError
from candor_registry.encoders.package import read_package, write_package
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
from tests.samples import save_timm, tiny_timm
from tests.shared_data import ROOT


def pixels_for(model, **changes):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | changes)
    return torch.stack([transform(each) for each in PICTURES])


def saved_without_arguments(model):
    """As on the Hub, where the model card gives the arguments and the config does not."""
    Path("bare").mkdir()
    data = {key: model.pretrained_cfg[key] for key in ("input_size", "mean", "std", "crop_pct")}
    config = {"architecture": "test_vit", "num_classes": 0, "pretrained_cfg": data}
    Path("bare/config.json").write_text(json.dumps(config))
    torch.save(model.state_dict(), "bare/pytorch_model.bin")
    return Path("bare")


def test_every_setting_is_part_of_the_identity(encoders):
    changes = {
        "pooling": "mean",
        "resize": "pad",
        "crop": 0.5,
        "image_size": 48,
        "mean": 0.5,
        "std": 0.5,
        "precision": "bfloat16",
        "aggregate": "max",
        "timm_args": {"act_layer": "gelu"},
        "trust_remote_code": True,
    }
    settings = [EncoderSettings(), *(EncoderSettings(**{k: v}) for k, v in changes.items())]

    identities = {find_encoder(str(encoders.sharp), each).vectors_key for each in settings}

    assert changes.keys() == EncoderSettings.model_fields.keys()
    assert len(identities) == len(settings)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"mean": [123.7, 116.3, 103.5]}, "divide values out of 255"),
        ({"mean": [0.5, 0.5]}, "one number, or three"),
        ({"std": 0}, "cannot be 0"),
        ({"image_size": 0}, "image_size: should be greater"),
        ({"precision": "fp16"}, "'float32', 'float16' or 'bfloat16'"),
        ({"timm_args": {"pretrained": False}}, "remove pretrained"),
        ({"timm_args": {"checkpoint_path": "other.pth"}}, "remove checkpoint_path"),
        ({"timm_args": {"num_classes": 5}}, "remove num_classes"),
        ({"training_patients": None}, "give the path of a file"),
    ],
)
def test_a_wrong_setting(setting, message):
    with pytest.raises(InputError, match=message):
        Config.parse({"candidates": [{"encoder": "a/b", **setting}]})


def test_timm_size_mean_and_std():
    model = scrambled(timm.create_model("test_vit", num_classes=0))
    save_timm(model, Path("vit"))
    model.set_input_size(img_size=96)
    pixels = pixels_for(model, input_size=(3, 96, 96), mean=(0.1, 0.2, 0.3), std=(0.9,) * 3)

    assert_same(our_vectors("vit", image_size=96, mean=[0.1, 0.2, 0.3], std=0.9), model(pixels))


def test_a_one_channel_encoder_gets_grey_images():
    grey = {"input_size": (1, 32, 32), "test_input_size": None, "mean": (0.4,), "std": (0.3,)}
    model = scrambled(
        timm.create_model("test_resnet", in_chans=1, num_classes=0, pretrained_cfg_overlay=grey)
    )
    save_timm(model, Path("grey"))
    pixels = np.stack([each.convert("L").resize((32, 32)) for each in PICTURES])[:, None] / 255

    expected = model(torch.tensor((pixels - 0.4) / 0.3, dtype=torch.float32))
    assert_same(our_vectors("grey", resize="full"), expected)


def test_half_precision_is_close_but_only_on_request(encoders):
    whole, half = our_vectors(encoders.sharp), our_vectors(encoders.sharp, precision="bfloat16")

    assert 1e-5 < np.abs(half - whole).max() / np.abs(whole).max() < 0.05


def test_an_overflow_in_half_precision_is_refused():
    folder = save_timm(tiny_timm(1), Path("loud"))
    rewrite_weights(folder, lambda all: all | {"conv1.0.weight": all["conv1.0.weight"] * 1e7})
    assert np.isfinite(our_vectors(folder)).all()

    with pytest.raises(InputError, match="may overflow in float16"):
        our_vectors(folder, precision="float16")


def test_a_config_that_drops_the_head_does_not_loosen_the_loading():
    folder = save_timm(tiny_timm(1), Path("net"))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_args": {"num_classes": 0}}))
    rewrite_weights(folder, without("conv1.0.weight"))

    with pytest.raises(InputError, match=r"Missing key.*conv1.0.weight"):
        our_vectors(folder)


SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
SHRUNK = {"depth": 1, "embed_dim": 24, "num_heads": 2, "img_size": 56}
UNI2 = {"patch_size": 14, "mlp_ratio": 5.33334, "no_embed_class": True, "reg_tokens": 8}
OPTIMUS = {
    "crop_pct": 1,
    "mean": (0.707223, 0.578729, 0.703617),
    "std": (0.211883, 0.230117, 0.177517),
}
# Each publisher's arguments, preprocessing and embedding, on a tiny model.
PUBLISHED = {
    "MahmoodLab/UNI": ({"init_values": 1e-5}, {}, lambda tokens: tokens[:, 0]),
    "MahmoodLab/UNI2-h": ({"init_values": 1e-5, **UNI2, **SWIGLU}, {}, lambda t: t[:, 0]),
    "paige-ai/Virchow2": (
        {"reg_tokens": 4, **SWIGLU},
        {},
        lambda tokens: torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1),
    ),
    "paige-ai/Virchow": (SWIGLU, {}, lambda t: torch.cat([t[:, 0], t[:, 1:].mean(1)], 1)),
    "bioptimus/H-optimus-0": ({"init_values": 1e-5}, OPTIMUS, lambda tokens: tokens[:, 0]),
    "bioptimus/H-optimus-1": ({"init_values": 1e-5}, OPTIMUS, lambda tokens: tokens[:, 0]),
    "bioptimus/H0-mini": (SWIGLU, {}, lambda tokens: tokens[:, 0]),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_recipe_gives_the_publishers_embedding(hub, name):
    arguments, preprocessing, embedding = PUBLISHED[name]
    shrunk = {**SHRUNK, "patch_size": 14}
    model = scrambled(timm.create_model("test_vit", num_classes=0, **shrunk | arguments))
    hub.repositories[name.lower()] = saved_without_arguments(model)
    pixels = pixels_for(model, input_size=(3, 56, 56), **preprocessing)

    ours = our_vectors(name.lower(), timm_args=shrunk)

    assert_same(ours, embedding(model.forward_features(pixels)))
    with pytest.raises(InputError, match="whether its model card needs timm_args"):
        our_vectors("bare", timm_args=shrunk)


def test_gigapath_is_resized_to_256_and_cropped_to_224():
    model = scrambled(timm.create_model("test_vit", num_classes=0, depth=1, img_size=224))
    model.pretrained_cfg |= {
        "input_size": (3, 224, 224),
        "crop_pct": 1.0,
        "interpolation": "bicubic",
    }
    save_timm(model, Path("tiles"), depth=1, img_size=224)
    steps = [
        transforms.Resize(256, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
    ]
    pixels = torch.stack([transforms.Compose(steps)(each) for each in PICTURES])

    ours = our_vectors(
        "tiles", mean=0.5, std=0.5, **recipes()["prov-gigapath/prov-gigapath"].changed()
    )

    assert_same(ours, model(2 * pixels - 1))


def test_a_patch_mean_in_place_of_the_cls_token_is_named(caplog):
    model = timm.create_model("test_vit", num_classes=0, depth=1, global_pool="avg")
    save_timm(model, Path("averaged"), depth=1, global_pool="avg")
    caplog.set_level("INFO", "candor_registry")

    our_vectors("averaged", pooling="cls")
    assert "patch mean" not in caplog.text
    our_vectors("averaged")
    assert "averaged is pooled by its patch mean" in caplog.text


def test_a_later_recipe_does_not_reach_a_stored_version(hub, monkeypatch):
    monkeypatch.setitem(recipes(), "lab/sharp", EncoderSettings(resize="pad", std=0.3))
    source = find_encoder("lab/sharp", EncoderSettings(std=0.4))
    assert source.settings.changed() == {"resize": "pad", "std": [0.4]}
    write_package(source, Path("package"))

    monkeypatch.setitem(recipes(), "lab/sharp", EncoderSettings(pooling="mean"))

    assert read_package(Path("package")) == source
    assert find_encoder("lab/sharp", EncoderSettings(std=0.4)).vectors_key != source.vectors_key


def test_weights_that_change_before_they_are_packaged_are_refused(encoders):
    folder = shutil.copytree(encoders.sharp, Path("net"))
    source = find_encoder("net", EncoderSettings())
    shutil.copy(encoders.keen / "model.safetensors", folder)

    with pytest.raises(CandorError, match="net changed during the run"):
        write_package(source, Path("package"))


def test_the_docs_say_of_each_recipe_whether_it_was_run():
    page = (ROOT / "docs/reference/recipes.md").read_text()

    assert re.findall(r"^\| `(\S+)` \|.*\| (?:not run|run) \|$", page, re.M) == list(recipes())


def test_a_name_is_shown_but_makes_no_other_version(cli, study, encoders, client):
    cli("evaluate", encoders.sharp)
    study.configure(candidates=[{"encoder": str(encoders.sharp), "name": "Our best"}])

    finished = cli("evaluate")

    assert re.search(r"Our best  \[\w+, m version 1\]", finished.out)
    assert "Loading" not in finished.err
    assert "PASS    Our best" in cli("gate", "models:/m/1").out


def test_pickled_weights_cannot_run_code():
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("it-ran"),)

    folder = saved_without_arguments(timm.create_model("test_vit", num_classes=0))
    torch.save({"weight": Payload()}, folder / "pytorch_model.bin")

    with pytest.raises(InputError, match="cannot load bare"):
        our_vectors(folder)
    assert not Path("it-ran").exists()


def test_naming_another_revision_keeps_the_configured_settings():
    entry = {"encoder": "lab/net", "pooling": "mean", "training_patients": "train.csv"}
    config = Config.parse({"candidates": [entry, "lab/other"]})

    (named,) = config.overridden({"candidates": ["lab/net@v2"]}).candidates

    assert (named.encoder, named.pooling) == ("lab/net@v2", "mean")
    assert named.training_patients.name == "train.csv"
