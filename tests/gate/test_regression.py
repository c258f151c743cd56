"""`max_regression`, from stored documents."""

import shlex

import pytest

from candor_registry.gate.decision import decide
from candor_registry.gate.regression import (
    find_regressions,
    regression_reasons,
    rollback_advice,
    waived_findings,
)
from tests.gate.builders import FILES, policy, record, waiver

FINDINGS = {"A": {}, "B": {}, "Common": {"gated_because": None}}


def regressions(own, *, held=(0.2, 0.3, 0.1), waivers=(), alias="champion", **rule):
    rules = policy(FINDINGS, **{"max_regression": 0.05, **rule})

    def decided(scores, waivers=()):
        scored = record({name: {"score": s} for name, s in zip(FINDINGS, scores, strict=True)})
        return decide(rules, scored, waivers, location=FILES.location)

    successor = decided(own, waivers)
    found = find_regressions(successor.findings, waived_findings(successor), decided(held), alias)
    return [each.finding for each in found]


def test_one_gated_finding_is_enough_whatever_the_mean():
    assert regressions((0.26, 0.1, 0.1)) == ["A"]
    assert regressions((0.26, 0.4, 0.1)) == ["B", "A"]
    assert regressions((0.25, 0.35, 0.9)) == []
    assert regressions((0.2, 0.3, 0.1), max_regression=0) == []


@pytest.mark.parametrize(
    "change",
    [{"max_regression": None}, {"alias": "Challenger"}, {"held": (0.2, 0.6, 0.1)}],
    ids=["no limit", "a free alias", "a blocked holder"],
)
def test_no_bar_is_set(change):
    assert regressions((0.4, 0.3, 0.1), **change) == []


def test_a_waiver_allows_the_finding_that_it_names():
    worse = (0.3, 0.41, 0.1)

    assert regressions(worse, waivers=[waiver("A")]) == ["B"]
    assert regressions(worse, waivers=[waiver(None)]) == []
    assert regressions(worse, waivers=[waiver(None, subgroup="sex=F")]) == ["B", "A"]
    assert regressions(worse, waivers=[waiver(None)], deny=["waived"], held=(0.2, 0.3, 0.1)) == [
        "B",
        "A",
    ]


def test_every_finding_is_named_and_the_advice_can_be_pasted():
    names = ["A", "B", "C", "it's $D"]

    def decided(score, **rule):
        rules = policy({name: {} for name in names}, max_regression=0.05, **rule)
        scored = record({name: {"score": score} for name in names})
        return decide(rules, scored, location=FILES.location)

    holder = decided(0.1)
    found = find_regressions(decided(0.3).findings, (), holder, "champion")
    reasons = regression_reasons(found, holder, "7")
    [advice] = rollback_advice(found, holder, "models:/m/2")

    assert (
        reasons[0]
        == "A scores 0.300, which is 0.200 worse than version 7, and max_regression is 0.05."
    )
    assert "it's $D" in reasons[-1]
    assert shlex.split(advice.split("`")[1])[4:11:2] == names
    assert rollback_advice(found, decided(0.1, deny=["waived"]), "models:/m/2") == []
