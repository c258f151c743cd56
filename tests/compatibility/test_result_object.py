"""A `Result` is plain data to its users, although its notes are a subclass of `str`."""

import copy
import dataclasses
import pickle

import pytest

from candor_registry import evaluate
from tests.vectors import write_vectors


@pytest.fixture
def result():
    write_vectors()
    data = {"labels": "labels.csv", "patient": "patient_id"}
    found = evaluate({"data": data, "findings": ["Rare", "Other"], "candidates": ["good.npy"]})
    assert codes_of(found)
    return found


def codes_of(result):
    notes = [note for each in (result, *result.candidates) for note in each.notes]
    return [(note.code, note.subject, note.values) for note in notes if type(note) is not str]


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))],
    ids=["deepcopy", "pickle"],
)
def test_a_duplicate_says_the_same(result, duplicate):
    other = duplicate(result)

    assert (other.to_dict(), other.exit_code) == (result.to_dict(), result.exit_code)
    assert codes_of(other) == codes_of(result)


def test_asdict_keeps_the_notes(result):
    fields = dataclasses.asdict(result)

    assert fields["notes"] == result.notes
    assert fields["candidates"][0]["notes"] == result.candidates[0].notes


def types_in(value):
    yield type(value)
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from types_in(item)


def test_to_dict_holds_only_plain_json_types(result):
    assert set(types_in(result.to_dict())) <= {dict, list, str, int, float, bool, type(None)}
