"""Feature files that stand in for a version, by the commands and by the guarded store."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.embedding.features import support
from tests.encoders.support import saved_as
from tests.registry.support import Deployment, scoring_at_chance

ACCEPT = {"accept_embeddings": True}


def said(finished):
    return " ".join((finished.out + finished.err).split())


@pytest.fixture
def deployment(client, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"candor+{client.tracking_uri}")
    return Deployment(client, is_guarded=True)


def add_version(client, weights, model="m"):
    """Register a model of a flavour that nothing here can load."""
    folder = Path(f"model-{weights}").absolute()
    folder.mkdir(exist_ok=True)
    (folder / "MLmodel").write_text("flavors: {onnx: {data: model.onnx}}")
    (folder / "model.onnx").write_text(weights)
    if not client.search_registered_models(f"name = '{model}'"):
        client.create_registered_model(model)
    return client.create_model_version(model, folder.as_uri()).version


class Lab:
    """A team with labels and feature files, and no image."""

    def __init__(self):
        self.table, good = support.slides()
        self.save(self.table)
        support.parquet(good, "good.parquet")
        support.parquet(support.slides(seed=1)[1], "also.parquet")
        support.parquet(support.slides(shift=0, seed=1)[1], "blind.parquet")
        Path("overlap.txt").write_text("secret3\nsecret900\n")
        Path("clean.txt").write_text("secret900\n")

    def save(self, table):
        table.to_csv("labels.csv", index=False)

    def configure(self, *entries, gate=ACCEPT, **data):
        data = {"labels": "labels.csv", "patient": "patient_id", **data}
        config = {"model": "m", "data": data, "findings": ["Tumour"], "gate": gate}
        Path("candor.yaml").write_text(yaml.safe_dump({**config, "candidates": list(entries)}))


def features(name, of=1, **more):
    entry = {"encoder": f"{name}.parquet", "key": "slide_id", **more}
    return entry | {"of": f"models:/m/{of}"} if of else entry


@pytest.fixture
def lab(deployment):
    add_version(deployment.stock, "first")
    return Lab()


@pytest.mark.slow
def test_a_team_without_images_gates_and_promotes_until_the_key_is_removed(cli, lab, deployment):
    lab.configure(features("good"))
    result = cli("evaluate", "--promote", "champion", "--json", "-").json
    codes = [each["code"] for each in result["candidates"][0]["caveats"]]
    assert {"training_unchecked", "precomputed"} <= set(codes)
    assert str(deployment.stock.get_model_version_by_alias("m", "champion").version) == "1"
    assert deployment.verdict("m", 1) == "pass"
    database = Path("registry.db").read_bytes()
    logged = [file.read_bytes() for file in Path("mlruns").rglob("*") if file.is_file()]
    assert logged
    assert not any(re.search(rb"secret[-\d]", content) for content in (database, *logged))

    lab.configure(gate={"accept_embeddings": False})
    cli("register")
    assert deployment.verdict("m", 1) == "blocked"
    assert "lacks `accept_embeddings`" in said(cli("gate", "models:/m/1", expect=1))
    lab.configure(features("good"), gate={})
    assert "does not let a file" in said(cli("evaluate", expect=2))


def test_the_policy_is_fixed_to_ids_patients_and_labels_but_not_to_their_order(cli, lab):
    lab.configure(features("good"))
    cli("register")
    table = lab.table
    lab.save(table[::-1])
    cli("evaluate")
    for column, words in (("Tumour", "are positive"), ("slide_id", "the set of ids")):
        changed = table[column].replace({table.slide_id[0]: "new"}).to_numpy()
        lab.save(table.assign(**{column: np.roll(changed, 1)}))
        assert words in said(cli("evaluate", expect=2))


@pytest.mark.slow
def test_an_overlap_stays_with_the_version_whatever_file_comes_next(cli, lab, deployment):
    lab.configure(features("good", training_patients="overlap.txt"))
    cli("evaluate", expect=1)
    lab.configure(features("also", of=None, training_patients="clean.txt"))
    cli("evaluate")
    add_version(deployment.stock, "first")
    for number in (1, 2):
        lab.configure(features("also", of=number, training_patients="none"))
        assert "trained on 1 patient" in said(cli("evaluate", expect=1))
        assert deployment.verdict("m", number) == "blocked"
    lab.configure(features("also", training_patients="clean.txt"))
    cli("evaluate").notice("overlap_replaced")
    assert deployment.verdict("m", 1) == "pass"


@pytest.mark.slow
def test_an_overlap_of_the_file_or_of_an_entry_that_is_not_run_counts(cli, lab, deployment):
    lab.configure(features("good", of=None, training_patients="overlap.txt"))
    cli("register")
    cli("evaluate", expect=1)
    lab.configure(features("good", aggregate="max"))
    assert "Give their entry its `training_patients`" in said(cli("evaluate", expect=2))
    lab.configure(features("also"), features("blind", training_patients="overlap.txt"))
    assert "trained on 1 patient" in said(cli("evaluate", "also.parquet", expect=1))


@pytest.mark.slow
def test_each_file_and_aggregate_is_one_try_with_or_without_of(cli, lab, deployment):
    gate = ACCEPT | {"max_tries": 2}
    lab.configure(features("blind"), features("good", of=None), gate=gate)
    cli("evaluate", expect=1)
    for entry in (features("also"), features("good", aggregate="max")):
        lab.configure(entry, gate=gate)
        assert "max_tries allows 2" in said(cli("evaluate", expect=1))
        assert deployment.verdict("m", 1) == "blocked"
    lab.configure(features("good"), gate=gate)
    cli("evaluate")
    assert deployment.verdict("m", 1) == "pass"
    lab.configure(features("good", of=add_version(deployment.stock, "second")), gate=gate)
    assert "same vectors were given for models:/m/1" in said(cli("evaluate"))


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([features("good", of="latest")], "by its number"),
        ([features("good"), features("also")], "has one record"),
    ],
)
def test_of_names_one_version_once(cli, entries, words):
    Lab().configure(*entries)
    assert words in said(cli("evaluate", expect=2))


@pytest.mark.slow
def test_a_policy_set_from_ids_says_what_it_cannot_take(cli, lab):
    lab.configure()
    assert "list one in `candidates`" in said(cli("register", expect=2))
    lab.configure(features("good"), path="slide_id")
    assert "remove `data.path`" in said(cli("register", expect=2))
    lab.configure(features("good"))
    cli("register")
    assert "was set from ids" in said(cli("evaluate", "owner/encoder", expect=2))
    lab.save(lab.table.replace({lab.table.slide_id[1]: ""}))
    assert "`slide_id` is empty in row 3" in said(cli("register", expect=2))


def write_study_features(study):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(len(study.table), 4)) + 9 * study.table[["Red"]].to_numpy()
    support.parquet(dict(zip(study.table.path, vectors, strict=True)), "good.parquet", "path")
    return {"encoder": "good.parquet", "of": "models:/m/1"}


def test_a_policy_set_from_images_needs_them_for_a_file_too(cli, study, deployment):
    add_version(deployment.stock, "first")
    study.configure(gate=ACCEPT)
    cli("register")
    study.configure(candidates=[write_study_features(study) | {"key": "path"}])
    cli("evaluate")
    assert deployment.verdict("m", 1) == "pass"
    Path("images").rename("elsewhere")
    for command in ("evaluate", "register"):
        assert "was set from the images" in said(cli(command, expect=2))


@pytest.mark.slow
def test_a_file_never_undoes_a_block_on_the_encoder_itself(cli, study, deployment):
    import mlflow.pytorch
    import torch

    module = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    options = {"pip_requirements": [], **saved_as("pickle")}
    mlflow.pytorch.save_model(module, "saved", **options)
    deployment.stock.create_registered_model("m")
    deployment.stock.create_model_version("m", Path("saved").absolute().as_uri())
    entry = write_study_features(study)
    study.configure(candidates=[entry], gate=ACCEPT)
    cli("evaluate")
    deployment.stock.copy_model_version("models:/m/1", "m")
    deployment.client.set_registered_model_alias("m", "champion", "2")
    assert deployment.verdict("m", 2) == "pass"

    itself = {"encoder": "models:/m/1", "image_size": 16, "mean": 0.5, "std": 0.5}
    study.configure(candidates=[itself])
    with scoring_at_chance():
        assert cli("evaluate", expect=1).notice("blocked_but_promoted").subject == "models:/m/2"
    for number in (1, 2):
        study.configure(candidates=[entry | {"of": f"models:/m/{number}"}])
        assert "was itself scored on this data" in said(cli("evaluate", expect=2))
        assert deployment.verdict("m", number) == "blocked"


@pytest.mark.slow
def test_a_later_overlap_of_the_file_alone_blocks_its_version(cli, study, deployment):
    add_version(deployment.stock, "first")
    entry = write_study_features(study)
    study.configure(candidates=[entry], gate=ACCEPT)
    cli("evaluate", "--promote", "champion")
    Path("seen.txt").write_text("secret003\n")
    study.configure(candidates=[{"encoder": "good.parquet", "training_patients": "seen.txt"}])
    assert cli("evaluate", expect=1).notice("blocked_but_promoted").subject == "models:/m/1"
    assert deployment.verdict("m", 1) == "blocked"

    Path("seen.txt").write_text("secret900\n")
    cli("evaluate")
    assert deployment.verdict("m", 1) == "blocked"
    study.configure(candidates=[entry | {"training_patients": "seen.txt"}])
    cli("evaluate")
    assert deployment.verdict("m", 1) == "pass"
