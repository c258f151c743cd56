"""The public functions' documentation."""

import dataclasses
import doctest
import inspect
import re

import pytest

from candor_registry import Score, candor_samples, candor_score, candor_scores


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
