"""Models that a team logged itself, or holds in memory."""

import json
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from PIL import Image
from torchvision import transforms

from candor_registry import Config, InputError, candor_score, evaluate, module_candidate
from candor_registry.data.images.image_files import ImageFile
from candor_registry.embedding.executors.pyfunc import PyfuncEncoder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource
from candor_registry.registry.versions.flavours import foreign_encoder
from tests.encoders.stand_in_hub import COMMIT
from tests.encoders.support import saved_as, scrambled

PYFUNC = """
import numpy as np
from PIL import Image

open("it-ran", "w").close()


class Colours:
    def predict(self, table, params=None):
        return {}


def _load_pyfunc(path):
    return Colours()
"""
COLOURS = "np.array([np.asarray(Image.open(path)).mean((0, 1)) for path in table.path])"
PREPROCESSING = {"image_size": 16, "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.2]}
TRANSFORM = transforms.Compose(
    [
        transforms.Resize(16, transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(PREPROCESSING["mean"], PREPROCESSING["std"]),
    ]
)


@pytest.fixture
def register(client, monkeypatch):
    """Saves a model with a flavour's `save_model`, and makes it a version of `m`."""
    monkeypatch.setattr(sys, "path", list(sys.path))  # loading adds the model's code
    client.create_registered_model("m")

    def add(save, *arguments, run_id=None, **options):
        folder = Path(f"logged{len(client.search_model_versions())}").absolute()
        save(*arguments, path=str(folder), pip_requirements=[], **options)
        client.create_model_version("m", str(folder), run_id=run_id, description="Ours.")

    return add


def pyfunc(register, returns=COLOURS, **options):
    Path("our_loader.py").write_text(PYFUNC.format(returns))
    options |= {"loader_module": "our_loader", "code_paths": ["our_loader.py"]}
    register(mlflow.pyfunc.save_model, **options)
    Path("our_loader.py").unlink()


def network():
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.Dropout()
    return scrambled(
        torch.nn.Sequential(*layers, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    )


def pictures(study):
    return [Image.open(path) for path in study.table.path]


def assert_scored(study, vectors):
    """The cache holds these very vectors."""
    shard = max(Path("cache").rglob("*.npz"), key=lambda path: path.stat().st_mtime_ns)
    expected = np.asarray(vectors.detach() if torch.is_tensor(vectors) else vectors)
    stored = np.load(shard)["vectors"]
    np.testing.assert_allclose(np.sort(stored, 0), np.sort(expected, 0), rtol=1e-4, atol=1e-5)


def test_a_pyfunc_is_scored_in_place_and_keeps_what_its_team_wrote(cli, study, client, register):
    run_id = client.create_run("0").info.run_id
    client.log_param(run_id, "encoder", "their-own-word")
    client.set_terminated(run_id, "KILLED")
    pyfunc(register, run_id=run_id)

    result = cli("evaluate", "models:/m/1", "--promote", "champion", "--json", "-").json

    assert_scored(study, [np.asarray(each).mean((0, 1)) for each in pictures(study)])
    (candidate,), run = result["candidates"], client.get_run(run_id)
    assert (candidate["version"], candidate["run_id"], candidate["notes"]) == ("1", run_id, [])
    assert run.data.metrics["candor/Red"] == candidate["findings"]["Red"]["score"]
    assert (run.data.params, run.info.status) == ({"encoder": "their-own-word"}, "KILLED")
    (version,) = client.search_model_versions()
    assert (version.description[-7:], version.tags["candor.gate"]) == ("\n\nOurs.", "pass")
    assert result["promotion"]["outcome"] == "promoted"

    pyfunc(register, run_id=run_id)
    finished = cli("evaluate", "models:/m/2")
    shared = finished.notice("shared_run")
    assert (shared.subject, shared.values) == ("models:/m/2", {"versions": ["1"]})
    assert "version 1" in finished.out


def test_versions_with_like_named_modules_each_run_their_own(cli, study, register):
    pyfunc(register)
    pyfunc(register, "np.ones((len(table), 3))")

    finished = cli("evaluate", "models:/m/1", "models:/m/2", "--json", "-", expect=1)

    candidates = finished.json["candidates"]
    assert [each["verdict"] for each in candidates] == ["pass", "blocked"]
    without_run = {each.subject: each for each in finished.notices if each.code == "no_source_run"}
    assert candidates[0]["notes"][-1] == without_run["models:/m/1"]


def test_a_pyfunc_that_breaks_the_contract(cli, study, register):
    cases = {
        "np.ones(len(table))": "not one vector for each",
        "np.random.rand(len(table), 3)": "two answers",
        f"{COLOURS}[::-1]": "another vector in another batch",
        "np.full((len(table), 3), np.nan)": "not finite",
        "table.image": "a table with a `path` column",
    }
    for returns in cases:
        pyfunc(register, returns)
    versions = [f"models:/m/{number + 1}" for number in range(len(cases))]

    result = cli("evaluate", *versions, "--json", "-", expect=2).json

    for message, candidate in zip(cases.values(), result["candidates"], strict=True):
        assert message in candidate["error"]["message"]


@pytest.mark.parametrize(
    "wrap",
    [list, pd.DataFrame, pd.Series, lambda rows: pd.DataFrame({"vector": rows}), torch.tensor],
)
def test_a_pyfunc_gets_a_picture_for_an_image_that_is_no_file(wrap):
    class Member(ImageFile):
        def load(self):
            return Image.new("RGB", (2, 2), (1, 2, 3))

    class Model:
        def predict(self, table):
            return wrap([list(Image.open(path).getpixel((0, 0))) for path in table.path])

    source = EncoderSource("m", "r", False, Path(), (), "pyfunc", EncoderSettings(), restore=Model)

    vectors = PyfuncEncoder(source).embed([Member("test/0", Path("all.npz"), "digest")] * 2)

    assert vectors.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize("form", ["pickle", "pt2"])
def test_the_pytorch_flavour_needs_its_preprocessing_once(cli, study, register, form):
    model, pixels = network(), torch.stack([TRANSFORM(each) for each in pictures(study)])
    example = {"input_example": pixels[:2].numpy()} if form == "pt2" else {}
    register(mlflow.pytorch.save_model, model, **saved_as(form), **example)
    assert "the image_size, mean, std that" in cli("evaluate", "models:/m/1", expect=2).err

    study.configure(candidates=[{"encoder": "models:/m/1", **PREPROCESSING}])
    first = cli("evaluate", "--json", "-").json["candidates"][0]
    assert_scored(study, model(pixels))

    study.configure()
    again = cli("evaluate", "models:/m/1", "--json", "-").json["candidates"][0]
    assert (again["settings"], again["findings"]) == (PREPROCESSING, first["findings"])


def test_a_pytorch_version_in_half_precision_is_cast(cli, study, register):
    model = network().half()
    register(mlflow.pytorch.save_model, model, **saved_as("pickle"))
    study.configure(candidates=[{"encoder": "models:/m/1", **PREPROCESSING}])

    cli("evaluate")

    assert_scored(study, model.float()(torch.stack([TRANSFORM(each) for each in pictures(study)])))


def test_the_transformers_flavour_gives_the_embedding_not_the_logits(cli, study, client, register):
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    model = hf.ResNetForImageClassification(config).eval()
    processor = hf.ViTImageProcessor(size={"height": 16, "width": 16})
    parts = {"model": model, "image_processor": processor}
    register(mlflow.transformers.save_model, parts, task="image-classification")

    cli("evaluate", "models:/m/1")

    output = model.resnet(**processor(pictures(study), return_tensors="pt"))
    assert_scored(study, output.pooler_output.flatten(1))


def test_a_transformers_version_that_only_names_its_repository_is_pinned(hub):
    flavour = {"source_model_name": "lab/sharp", "source_model_revision": COMMIT}

    def source(**more):
        flavours = {"transformers": flavour | more}
        return foreign_encoder("models:/m/1", Path(), flavours, "digest", EncoderSettings())

    assert (source().name, source().revision) == ("lab/sharp", COMMIT)
    with pytest.raises(InputError, match="save_pretrained=True"):
        source(image_processor_name="lab/other")
    with pytest.raises(InputError, match="PEFT adapter"):
        source(peft_adaptor="peft")


def test_the_search_for_a_version_to_reuse_runs_no_code(cli, study, encoders, client, register):
    pyfunc(register)
    cli("evaluate", "models:/m/1")
    record = json.loads(client.get_model_version("m", "1").tags["candor.record"])
    study.configure(model=None)
    revision = cli("evaluate", encoders.sharp, "--json", "-").json["candidates"][0]["revision"]
    client.set_model_version_tag(
        "m", "1", "candor.record", json.dumps(record | {"revision": revision})
    )
    Path("it-ran").unlink()
    sys.modules.pop("our_loader")

    assert "m version 2" in cli("evaluate", encoders.sharp, "--model", "m").out
    assert not Path("it-ran").exists()

    study.configure(candidates=[{"encoder": f"models:/m/{n}", "resize": "pad"} for n in (1, 2)])
    message = cli("evaluate", expect=2).err
    assert "is a pyfunc model. Remove resize" in message
    assert "holds its own settings" in message


def config_with(candidate):
    data = {"labels": "labels.csv", "patient": "patient_id"}
    return Config.parse(
        {"model": "m", "data": data, "findings": ["Red", "Hidden"], "candidates": [candidate]}
    )


def test_a_module_in_memory_is_scored_and_given_back_as_it_was(study, client):
    model = network()
    vectors = model(torch.stack([TRANSFORM(each) for each in pictures(study)]))
    model.train()
    model[1].eval()
    config = config_with(module_candidate(model, TRANSFORM, name="epoch 3"))

    (result,) = evaluate(config).candidates

    expected = candor_score(vectors, study.table.Hidden, patients=study.table.patient_id)
    assert result.findings["Hidden"].score == pytest.approx(expected.score, abs=1e-3)
    assert (result.verdict, result.version, result.parameters) == ("pass", None, 240)
    assert client.get_run(result.run_id).info.run_name == "epoch 3"
    assert [each.training for each in model[:3]] == [True, False, True]
    assert all(each.requires_grad for each in model.parameters())
    assert client.search_registered_models() == []
    assert not Path("cache").exists()
    with pytest.raises(InputError, match="cannot be promoted"):
        evaluate(config, promote="champion")


def test_a_random_transform_is_refused(study, client):
    noisy = transforms.Compose([TRANSFORM, lambda pixels: pixels + torch.rand(3, 1, 1)])

    (result,) = evaluate(config_with(module_candidate(network(), noisy))).candidates

    assert "two answers for one image" in result.error.message
