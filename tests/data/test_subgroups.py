"""From cells and headers to subgroups."""

import pandas as pd
import pytest

from candor_registry.config import Config
from candor_registry.data.dataset import load_dataset
from candor_registry.data.subgroups import NO_VALUE
from candor_registry.errors import InputError


def subgroups_of(cells, source=None, **data):
    count = len(cells)
    table = {"patient": [f"p{n}" for n in range(2 * count)], "A": [0, 1] * count, "x": cells * 2}
    pd.DataFrame(table).to_csv("labels.csv", index=False)
    data = {"labels": "labels.csv", "patient": "patient", "subgroups": {"x": source}, **data}
    config = Config.parse({"data": data, "findings": ["A"]})
    attribute = load_dataset(config.data, config.findings, needs_images=False).subgroups["x"]
    return attribute.values[:count], attribute.names


def test_spellings_that_where_takes_as_equal_are_one_subgroup():
    values, names = subgroups_of(["m", "M ", "F", "", "?", "10", "2.0", "2"], unknown=["?"])

    assert values == ["M", "M", "F", NO_VALUE, NO_VALUE, "10", "2", "2"]
    assert names == ["2", "10", "F", "M", NO_VALUE]


def test_an_edge_belongs_to_the_bin_above_and_dicom_ages_are_in_years():
    cells = ["39.9", "40", "65", "058Y", "070M", "NA", ""]

    values, names = subgroups_of(cells, {"bins": [40, 65]})

    assert names == ["under 40", "40 to under 65", "65 and over", NO_VALUE]
    assert [names.index(value) for value in values] == [0, 1, 2, 1, 0, 3, 3]


def test_a_pattern_takes_a_part_of_the_cell():
    assert subgroups_of(["GE/1", "GE/2", "Agfa/1"], {"pattern": "^[^/]+"})[1] == ["Agfa", "GE"]


@pytest.mark.parametrize(
    ("cells", "source", "message"),
    [
        (["30", "90+"], {"bins": [40]}, r"holds '90\+' in rows 3, 5"),
        ([str(n) for n in range(51)], None, "51 values.*set `bins`"),
        (["", ""], None, "holds no value"),
        (["a", "b"], "patient", "belongs to one patient"),
        (["a" * 81, "b"], None, "over 80 characters"),
        (["a", "b"], "y", "subgroup x"),
        (["1", "2"], {"bins": [65, 40]}, "rising order"),
    ],
)
def test_what_cannot_be_subgroups_is_refused_with_a_fix(cells, source, message):
    with pytest.raises(InputError, match=message):
        subgroups_of(cells, source)


@pytest.mark.parametrize("name", ["data_set", "a=b"])
def test_a_name_that_would_be_ambiguous_is_refused(name):
    with pytest.raises(InputError, match=r"data\.subgroups"):
        Config.parse({"data": {"subgroups": {name: "x"}}})


def test_the_flag_adds_to_the_files_subgroups_and_keeps_their_bins():
    config = Config.parse({"data": {"subgroups": {"age": {"bins": [40]}, "view": None}}})

    subgroups = config.overridden({"data": {"subgroups": ("Age", "sex")}}).data.subgroups

    assert {name: each.bins for name, each in subgroups.items()} == {
        "age": (40,),
        "view": (),
        "sex": (),
    }
