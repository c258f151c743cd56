"""The public functions: their documentation, and their choice of device."""

import dataclasses
import doctest
import inspect
import re

import numpy as np
import pytest
import torch

from candor_registry import InputError, Score, candor_samples, candor_score, candor_scores
from candor_registry.metric.backends import torch_pass


def documented(thing):
    heads = re.findall(r"(?m)^    ([\w, ]+): ", inspect.getdoc(thing))
    return {name for head in heads for name in head.split(", ")}


@pytest.mark.parametrize("function", [candor_score, candor_scores, candor_samples])
def test_each_argument_is_documented_and_the_example_runs(function):
    (example,) = doctest.DocTestFinder().find(function)

    failed, attempted = doctest.DocTestRunner().run(example)

    assert (failed, attempted > 0) == (0, True)
    assert inspect.signature(function).parameters.keys() <= documented(function)


def test_each_attribute_of_a_score_is_documented():
    assert documented(Score) == {field.name for field in dataclasses.fields(Score)}


def study():
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 8)), (rng.random(300) < 0.2) * 1


@pytest.fixture
def asked_for(monkeypatch):
    """The GPUs that were asked for. The CPU stands in for each, with the same torch code."""
    names, on_cpu = [], torch_pass.torch_pass([torch.device("cpu")])

    def cuda_pass(name):
        return lambda *site: names.append(name) or on_cpu(*site)

    monkeypatch.setattr(torch_pass, "cuda_pass", cuda_pass)
    return names


class OnSecondGpu(np.ndarray):
    is_cuda, device = True, torch.device("cuda", 1)


@pytest.mark.parametrize(
    ("kind", "device", "expected"),
    [
        (np.ndarray, None, []),
        (np.ndarray, "auto", []),
        (np.ndarray, "cuda", ["cuda"]),
        (np.ndarray, torch.device("cuda", 2), ["cuda:2"]),
        (OnSecondGpu, None, ["cuda:1"]),
        (OnSecondGpu, "cpu", []),
    ],
)
def test_the_device_is_the_one_named_or_the_embeddings_own(asked_for, kind, device, expected):
    points, labels = study()

    score = candor_score(points.view(kind), labels, device=device)
    samples = candor_samples(points.view(kind), labels, device=device)

    assert asked_for == expected * 2
    assert score.score == pytest.approx(candor_score(points, labels).score, abs=1e-12)
    np.testing.assert_allclose(samples, candor_samples(points, labels), atol=1e-12)


@pytest.mark.parametrize(
    ("device", "message"),
    [("cuda:99", "finds no cuda:99"), ("gpu", "must be"), ("cuda:x", "must be"), (0, "must be")],
)
def test_a_device_that_is_not_there_is_refused(device, message):
    with pytest.raises(InputError, match=message):
        candor_score(*study(), device=device)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")
def test_cuda_tensors_give_the_score_of_the_cpu():
    on_gpu = candor_score(*(torch.from_numpy(each).cuda() for each in study()))

    assert on_gpu.score == pytest.approx(candor_score(*study()).score, abs=1e-12)
