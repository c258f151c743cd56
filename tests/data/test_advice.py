"""Where an error names a setting, that setting gets past the error.

The advice on cells, repeated ids, ranges and sheets is tested beside their readers.
"""

import pytest

from candor_registry import InputError
from tests.data.support import load_table

PATHS = ["a.png", "b.png"]
TWICE = {"path": ["a.png", "a.png"], "rad": ["x", "y"]}


@pytest.mark.parametrize(
    ("columns", "given", "advice", "fix"),
    [
        ({"H": ["1", ""], "id": PATHS}, {}, "data.blank to `negative`", {"blank": "negative"}),
        (TWICE, {}, "set data.merge", {"merge": "any"}),
        (TWICE, {"merge": "all"}, "Set `reader`", {"reader": "rad"}),
        (TWICE, {"merge": "all"}, "or to `none`", {"reader": "none"}),
        (TWICE, {"reader": "rad"}, "needs `merge`", {"merge": "majority"}),
        ({"a": PATHS, "b": PATHS}, {"merge": "any"}, "data.path", {"path": "b"}),
        ({"id": ["a", "b"]}, {"merge": "any"}, "data.path", {"path": "id"}),
        ({"mrn": [1, 2]}, {"patient": None}, "data.patient", {"patient": "mrn"}),
        ({"mrn": [1, 2]}, {"patient": None}, "to `none`", {"patient": "none"}),
        ({"p": ["1", ""]}, {"patient": "p"}, "`skip: no_patient`", {"skip": "no_patient"}),
        ({"s": ["1", ""]}, {"site": "s"}, "`skip: no_site`", {"skip": "no_site"}),
        ({}, {"findings": []}, "--finding all", {"findings": "all"}),
        (
            {"H": ["cyst", "solid"]},
            {"findings": "all"},
            "all: {column: NAME}",
            {"findings": {"all": {"column": "H"}}},
        ),
        ({"H": ["cyst", "solid"]}, {}, "under `values`", {"findings": {"H": {"values": "cyst"}}}),
        (
            {"dx": ["cyst", "solid"]},
            {"findings": "cyst"},
            "`column` and `values`",
            {"findings": {"cyst": {"column": "dx", "values": "cyst"}}},
        ),
        (
            {"H": ["cyst", "-"]},
            {"findings": {"H": {"values": "cyst"}}},
            "under `negative`",
            {"findings": {"H": {"values": "cyst", "negative": "-"}}},
        ),
    ],
)
def test_the_named_setting_gets_past_the_error(columns, given, advice, fix):
    table, given = {"H": [1, 0], **columns}, {"findings": "H", **given}

    with pytest.raises(InputError, match=advice):
        load_table(table, **given)

    assert len(load_table(table, **(given | fix)))


def test_negative_on_all_is_for_the_classes_that_it_finds():
    table = {"H": [1, 0, 0], "dx": ["COVID", "clear", "SARS"]}

    dataset = load_table(table, {"all": {"negative": "clear"}})

    assert {
        name: each.labels["negative"].rows for name, each in dataset.accounting.findings.items()
    } == {
        "H": 2,
        "COVID": 1,
        "SARS": 1,
    }
