import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from candor_registry.embedding.features.base import FeatureFile
from candor_registry.embedding.features.matching import match_ids, why_missing


def matched(wanted, stored, *, paths=False):
    """Return the position of each wanted id's bag, or None if the match is refused."""
    matches = match_ids([(each, "") for each in wanted], FeatureFile(stored, iter, paths), "id")
    return None if matches.problems else matches.bags


@pytest.mark.parametrize(
    ("wanted", "stored", "expected"),
    [
        (["1.2.3", "1.2"], ["1.2", "1.2.3"], [1, 0]),
        (["1.2.3"], ["1.2"], None),
        (["007", "7"], ["7", "007"], [1, 0]),
        (["7"], ["007"], None),
        (["007", "8.0", "09.png"], [9, 8, 7], [2, 1, 0]),
        (["007", "7"], [7], None),
        (["7"], [7.0], [0]),
        ([str(2**24)], [np.float32(2**24 + 1)], None),
        ([str(2**53)], [float(2**53 + 1)], None),
        (["None", "nan"], [None, float("nan")], None),
        (["a"], [b"a"], [0]),
        (["\u00e9"], ["e\u0301"], [0]),
        (["A"], ["a"], None),
        (["x.1.svs", "y"], ["y.PNG", "x.1"], [1, 0]),
        (["x.png"], ["x.jpg"], None),
        (["x.png", "x.jpg"], ["x"], None),
        (["x"], ["x.png", "x.jpg"], None),
        (["a\\1.png", "b/1.png"], ["/data/b/1.png", "/data/a/1.png"], [1, 0]),
        (["a/1.png"], ["b/1.png"], None),
        (["a/1.png", "b/1.png"], ["1"], None),
        (["1.png", "a/1.png"], ["a/1.png", "1.png"], [1, 0]),
        (["12/2020"], ["2020"], None),
        (["a"], ["a", "a"], None),
        (["a"], ["b", "a", "b", None], [1]),
    ],
)
def test_an_id_matches_rightly_or_not_at_all(wanted, stored, expected):
    assert matched(wanted, stored) == expected


@pytest.mark.parametrize(
    ("wanted", "stored", "expected"),
    [
        (["s.1", "s.2.svs", "c/s.3.h5"], ["c/s.3", "c/s.2", "s.1.svs"], [2, 1, 0]),
        (["b/s", "a/s"], ["a/s", "b/s"], [1, 0]),
        (["s"], ["h5_files/s", "pt_files/s"], None),
        (["12/2020"], ["2020"], None),
    ],
)
def test_an_id_matches_a_file_in_a_folder(wanted, stored, expected):
    assert matched(wanted, stored, paths=True) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.text("017.a-", min_size=1, max_size=4), min_size=1, max_size=8, unique=True),
    st.sampled_from(["{}", "{}.svs", "x/{}.png"]),
    st.randoms(use_true_random=False),
)
def test_each_id_finds_its_own_bag_and_never_stands_in_for_a_lost_one(ids, spelling, random):
    stored, wanted = random.sample(ids, len(ids)), [spelling.format(each) for each in ids]
    assert [stored[each] for each in matched(wanted, stored)] == ids
    for lost in ids:
        assert matched([spelling.format(lost)], [each for each in stored if each != lost]) is None


def test_an_id_in_two_test_sets_needs_a_bag_in_each():
    wanted = [("1", "north"), ("1", "south")]
    (problem,) = match_ids(wanted, FeatureFile(["1"], iter), "id").problems
    assert "several test sets" in problem
    matches = match_ids(wanted, FeatureFile(["1", "1"], iter, test_sets=["south", "north"]), "id")
    assert (matches.bags, matches.problems) == ([1, 0], {})


def test_a_hint_gives_the_form_of_the_ids_and_no_id():
    assert "leading zeros" in next(why_missing(["7"], FeatureFile(["007"], iter)))
    assert next(why_missing(["TCGA-12"], FeatureFile(["p_345"], iter))) == (
        "The table's ids have the form aaaa-99, and the features' a_999."
    )
