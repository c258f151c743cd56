"""The command that a block ends with can be pasted, and leads to what was not tried."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder
from candor_registry.workflows.other_settings import other_poolings
from tests.embedding.test_shared_pass import vit  # noqa: F401
from tests.encoders.backends import test_transformers as families
from tests.encoders.support import our_vectors
from tests.workflows.test_vectors import as_slides


def commands_in(finished):
    lines = map(str.strip, (finished.out + finished.err).splitlines())
    return [shlex.split(line)[1:] for line in lines if line.startswith("candor-registry evaluate")]


def settings_in(finished):
    return [each["settings"] for each in finished.json["candidates"]]


def test_pasting_each_command_tries_something_new_and_ends(cli, study, vit):  # noqa: F811
    Path("ids.txt").write_text("secret900\n")
    entry = {"encoder": "it's $HOME", "training_patients": "ids.txt"}
    shutil.copytree(vit, entry["encoder"])
    study.configure(model=None, data=as_slides(study), candidates=[entry])
    Path("candor.yaml").rename("my config.yaml")
    command = ["evaluate", "--config", "my config.yaml", "--finding", "Hidden", "--std", "0.25"]
    tried = []

    while command:
        finished = cli(*command, "--json=-", expect=1)
        tried.append(settings_in(finished))
        assert {each["training_overlap"] for each in finished.json["candidates"]} == {0}
        command = next(iter(commands_in(finished)[-1:]), None)

    most = {"std": [0.25], "aggregate": "max"}
    assert tried == [
        [{"std": [0.25]}],
        [most],
        [most | {"pooling": "mean"}, most | {"pooling": "cls+mean"}],
        [most | {"pooling": "cls+mean", "resize": "pad"}],
    ]


def test_the_command_fits_the_budget_of_tries_and_a_file_gets_none(cli, study, vit):  # noqa: F811
    study.configure(model=None, findings=["Hidden"], gate={"max_tries": 3})
    np.save("v.npy", np.random.default_rng(0).normal(size=(96, 4)))

    finished = cli("evaluate", vit, "v.npy", "--device=cpu", "--dry-run", "--json=-", expect=1)

    flags = ["--pooling", "mean", "--device", "cpu", "--dry-run"]
    assert commands_in(finished) == [["evaluate", str(vit), *flags]]
    assert finished.json["candidates"][1]["next_steps"][-1] == "Try another encoder."


@pytest.mark.slow
def test_each_combination_is_a_try_and_no_path_is_logged(cli, study, vit, client):  # noqa: F811
    study.configure(findings=["Hidden"])
    folder = shutil.copytree(vit, Path("private_folder/vit"))
    cli("evaluate", folder, "--pooling=mean", expect=1)

    both = cli("evaluate", folder, "--aggregate=mean", "--aggregate=max", "--json=-", expect=1)
    command = commands_in(both)[0]
    pasted = cli(*command, "--json=-", expect=1)

    assert "`aggregate` is left out" in both.err
    assert [each["version"] for each in both.json["candidates"]] == ["2", "2"]
    assert settings_in(pasted) == [{"pooling": "cls+mean"}]
    assert sum("try" in key for key in client.get_registered_model("m").tags) == 3
    assert commands_in(cli("evaluate", "models:/m/2", expect=1)) == []
    logged = [file.read_bytes() for file in Path().rglob("*") if file.is_file()]
    assert any(b"Try another encoder." in each for each in logged)
    assert not any(b"other settings" in each for each in logged)


def assert_offers_work(folder):
    offered = other_poolings(find_encoder(str(folder), EncoderSettings()))
    vectors = [our_vectors(folder, pooling=each).tobytes() for each in ("default", *offered)]
    assert len(set(vectors)) == len(vectors)
    return offered


def test_a_convolutional_net_is_offered_no_pooling(encoders):
    assert assert_offers_work(encoders.sharp) == ()


@pytest.mark.slow
@pytest.mark.parametrize("family", families.CASES)
def test_each_offered_pooling_of_a_family_gives_new_vectors(family):
    families.save(*families.CASES[family])
    is_grid = any(word in family for word in ("swin", "convnext", "resnet"))
    assert bool(assert_offers_work("tiny")) != is_grid


@pytest.mark.slow
@pytest.mark.parametrize(("tower", "count"), [("vit", 2), ("resnet", 0), ("timm", 1)])
def test_each_offered_pooling_of_open_clip_gives_new_vectors(tower, count):
    from tests.encoders.backends.test_open_clip import save

    save(tower)
    assert len(assert_offers_work("clip")) == count
