"""The settings flags, and which candidates are files of vectors."""

from pathlib import Path
from typing import get_args

import pytest

from candor_registry.cli import options
from candor_registry.cli.commands.evaluate import evaluate
from candor_registry.config import Config
from candor_registry.embedding.cache.store import cache_key
from candor_registry.encoders.package import read_package, write_package
from candor_registry.encoders.settings import Candidate, EncoderSettings
from candor_registry.encoders.source import find_encoder
from candor_registry.errors import InputError


def candidates_of(*arguments, entries=()):
    given = evaluate.make_context("evaluate", list(arguments)).params
    names = [
        "candidates",
        "finding",
        "pooling",
        "resize",
        "image_size",
        "precision",
        "aggregate",
        "mean",
        "std",
        "key",
    ]
    config = Config.parse({"candidates": list(entries)})
    return options.with_flags(config, **{name: given[name] for name in names}).candidates


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_the_flags_offer_the_configs_choices():
    flags = {each.name: each for each in evaluate.params}
    for name in ("pooling", "resize", "precision", "aggregate"):
        choices = get_args(EncoderSettings.model_fields[name].annotation)
        assert tuple(flags[name].type.choices) == choices


def test_repeated_flags_give_a_candidate_for_each_combination():
    poolings = "--pooling", "cls", "--pooling", "mean", "--pooling", "cls"
    found = candidates_of("a/b", "a/c", *poolings, "--resize", "native", "--resize", "pad")
    assert [each.label for each in found] == [
        f"{encoder} (pooling: {pooling}{resize})"
        for encoder in ("a/b", "a/c")
        for pooling in ("cls", "mean")
        for resize in ("", ", resize: pad")
    ]


@pytest.mark.parametrize("named", [["a/b"], []])
def test_an_entry_keeps_all_else_that_it_says(named):
    entry = {"encoder": "a/b", "name": "ours", "training_patients": "ids.txt", "resize": "pad"}
    same, other = candidates_of(*named, "--pooling=default", "--pooling=cls", entries=[entry])
    assert (same.name, other.name) == ("ours", "ours (pooling: cls)")
    assert other.changed() == {"pooling": "cls", "resize": "pad"}
    assert same.training_list == other.training_list == Path("ids.txt")


@pytest.mark.parametrize("text", ["0.1,0.2,0.3", "0.1 0.2 0.3", "[0.1, 0.2, 0.3]"])
def test_mean_and_std_are_one_number_or_three(text):
    (found,) = candidates_of("a/b", "--mean", text, "--std", "0.5")
    assert found.changed() == {"mean": [0.1, 0.2, 0.3], "std": [0.5]}


def test_each_flag_reaches_the_candidates_that_it_is_for():
    touch("bags/only.h5")
    flags = "--pooling=cls", "--key=slide", "--aggregate=max"
    encoder, *files = candidates_of("a/b", "f.parquet", "bags", *flags)
    assert (encoder.key, encoder.changed()) == (None, {"pooling": "cls", "aggregate": "max"})
    assert [(f.key, f.kind, f.changed()) for f in files] == [
        ("slide", "precomputed", {"aggregate": "max"})
    ] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a/b", "--key=id"], "--key is for a file of vectors"),
        (["f.npy", "--image-size=64"], "--image-size is for an encoder"),
        (["a/b", "--image-size=2"], "--image-size: should be greater than or equal to 8"),
        (["a/b", "--mean=124,116,104"], "--mean: pixels run from 0 to 1"),
        (["a/b", "--mean=grey"], "--mean: should be a valid number"),
        (["a/b", "--mean="], "--mean: should be a valid number"),
        (["a/b", "--std=0"], "--std: it cannot be 0"),
    ],
)
def test_a_flag_that_cannot_apply_is_an_error(arguments, message):
    with pytest.raises(InputError, match=message):
        candidates_of(*arguments)


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        (["x/a.h5", "x/b.h5"], "precomputed"),
        (["x/a.1.pt", "x/b.pt"], "precomputed"),
        (["x/site/a.h5", "x/other/deeper/b.h5"], "precomputed"),
        (["x/manifest.csv"], "precomputed"),
        (["x/model.pt"], "checkpoint"),
        (["x/config.json", "x/optimizer.pt", "x/scheduler.pt"], "checkpoint"),
        (["x/checkpoint-5/optimizer.pt", "x/checkpoint-5/scheduler.pt"], "checkpoint"),
    ],
)
def test_a_folder_of_features_is_told_from_a_saved_model(files, kind):
    touch(*(f"study/{name}" for name in files))
    assert Candidate(encoder="x").relative_to(Path("study")).kind == kind


@pytest.mark.parametrize(
    "entry", ["f.npz", "f.PARQUET", "f.h5", {"encoder": "f", "of": "models:/m/1"}]
)
def test_a_file_of_vectors_is_found_beside_the_config_even_if_it_is_missing(entry):
    found = Candidate.model_validate(entry).relative_to(Path("study"))
    assert (found.kind, Path(found.encoder).parent) == ("precomputed", Path("study"))


def test_a_version_takes_no_key():
    with pytest.raises(InputError, match="for a file of vectors"):
        Config.parse({"candidates": [{"encoder": "models:/m/1", "key": "id"}]})


def test_aggregations_are_two_encoders_that_share_the_cache(encoders, tmp_path):
    folder = str(encoders.sharp)
    mean, most = (find_encoder(folder, EncoderSettings(aggregate=how)) for how in ("mean", "max"))
    assert cache_key(mean) == cache_key(most)
    assert mean.identity != most.identity
    assert mean.vectors_key != most.vectors_key
    write_package(most, tmp_path / "package")
    assert read_package(tmp_path / "package").identity == most.identity
