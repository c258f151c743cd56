import numpy as np
import pytest

from candor_registry.data.validation import checks
from candor_registry.data.validation.checks import Check, run_checks


def check(values=("a", "b"), expectation="in_set", against=("a", "b"), name="letters"):
    return Check(name, np.array(values, dtype=object), expectation, str, against)


@pytest.fixture
def validated(monkeypatch):
    """The names of the checks that have reached Great Expectations."""
    names, validate = [], checks.validate_frame
    monkeypatch.setattr(checks, "_passed", {})
    monkeypatch.setattr(
        checks, "validate_frame", lambda frame, each: names.extend(frame) or validate(frame, each)
    )
    return names


def test_only_a_check_that_passed_is_not_run_again(validated):
    first, second = (run_checks([check(["a", "c"], name="fails"), check()]) for _ in range(2))

    assert validated == ["fails", "letters", "fails"]
    assert [each.problem for each in second] == ["[1]", None]
    assert [each.counts() for each in second] == [each.counts() for each in first]


@pytest.mark.parametrize(
    ("passes", "fails"),
    [
        (check(), check(["a", "c"])),
        (check(), check(against=["a"])),
        (check(), check(expectation="unlike")),
        (check(["None"], "filled"), check([None], "filled")),
    ],
    ids=["values", "allowed values", "expectation", "null"],
)
def test_a_pass_does_not_vouch_for_another_check_of_that_name(passes, fails):
    assert run_checks([passes])[0].problem is None
    assert run_checks([fails])[0].problem is not None
