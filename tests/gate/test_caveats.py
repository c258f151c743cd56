"""Caveats, `deny`, `max_left_out` and `max_tries` in the one decision."""

import json
from typing import get_args

import pytest

from candor_registry import Config, InputError
from candor_registry.gate import messages
from candor_registry.gate.caveats import (
    RECORDED,
    bag_size_key,
    declares_no_training_patients,
    sites_key,
)
from candor_registry.gate.decision import BlockReason, Decision, decide
from candor_registry.gate.messages import next_steps, reasons, waiver_advice
from candor_registry.gate.policy_diff import changes
from candor_registry.gate.schema.documents import BadDocumentError
from candor_registry.gate.schema.policy import Policy
from candor_registry.notices import CaveatCode
from candor_registry.report.wording import status_text
from tests.gate.builders import FILES, attribute, policy, record, waiver

FAILING = {"A": {"score": 0.6}}
NARROW = {"A": {"score": 0.42}}  # its upper bound is 0.489 at 95%, and 0.504 at 97.5%


def decided(rule, findings=None, waivers=(), *, number=1, total=1, tries=None, **fields):
    fields = {"caveats": {}, "tries": {"number": number, "total": total}, **fields}
    return decide(rule, record(findings, **fields), waivers, location=FILES.location, tries=tries)


def with_data(rule, **data):
    return rule.model_copy(update={"data": rule.data.model_copy(update=data)})


def codes(decision):
    return [caveat.code for caveat in decision.caveats]


def lost(positives, sites=2):
    return {"sites_left_out": sites, "positives_left_out": positives}


def raising(code, **rule):
    """Return a decision that has this one caveat, and no other cause to block."""
    if code in RECORDED:
        return decided(policy(**rule), caveats={code: "Seen while scoring."})
    return {
        "no_patients": lambda: decided(with_data(policy(**rule), patients=None)),
        "sites_left_out": lambda: decided(with_data(policy(**rule), sites=3), {"A": lost(1)}),
        "ungated_weak": lambda: decided(
            policy({"A": {}, "B": {"gated_because": None}}, **rule), {"A": {}, "B": {"score": 0.6}}
        ),
        "many_tries": lambda: decided(policy(**rule), NARROW, total=2),
        "weak_subgroup": lambda: decided(policy(**rule), subgroups={"sex": attribute({"F": 0.6})}),
        "bag_size": lambda: decided(policy(**rule), caveats={bag_size_key("A"): "0.120"}),
        "waived": lambda: decided(policy(**rule), FAILING, [waiver("A")]),
    }[code]()


@pytest.mark.parametrize("code", get_args(CaveatCode))
def test_a_caveat_blocks_exactly_when_it_is_denied(code):
    others = [each for each in get_args(CaveatCode) if each != code]
    allowed, denied = raising(code, deny=others), raising(code, deny=[code])

    assert (codes(allowed), allowed.verdict, reasons(allowed)) == ([code], "pass", [])
    assert (denied.verdict, denied.blocking, denied.denied) == ("blocked", [], [*denied.caveats])
    assert denied.caveats[0].text in reasons(denied)[0]
    assert next_steps(denied, "m", "1")


def test_a_clean_pass_has_no_caveat_even_if_all_are_denied():
    decision = decided(policy(deny=get_args(CaveatCode)), total=30)

    assert (decision.verdict, decision.caveats) == ("pass", ())


def test_without_a_policy_there_is_nothing_to_qualify():
    assert Decision(None).caveats == ()


def test_an_unknown_code_is_refused_with_a_suggestion():
    with pytest.raises(InputError, match=r"gate.deny: .* Did you mean 'training_unchecked'\?"):
        Config.parse({"gate": {"deny": "training-unchecked"}})
    with pytest.raises(InputError, match="The caveats are: no_patients"):
        Config.parse({"gate": {"deny": [True]}})


@pytest.mark.parametrize("key", [{"max_tries": 0}, {"max_tries": True}, {"max_left_out": 50}])
def test_a_limit_out_of_range_is_refused(key):
    with pytest.raises(InputError, match=f"gate.{next(iter(key))}"):
        Config.parse({"gate": key})


def test_the_order_of_denied_codes_is_no_change():
    first, second = (
        policy(deny=each) for each in (["waived", "precomputed"], ["precomputed", "waived"] * 2)
    )

    assert changes(first, second) == []
    assert changes(policy(), first) == ["gate.deny: [] -> [precomputed, waived]"]


@pytest.mark.parametrize("key", ["max_left_out", "max_tries", "deny", "max_positive_rate", "all"])
def test_a_stored_rule_that_lost_a_key_is_damaged(key):
    stored = policy(max_left_out=0.5, max_tries=5, deny=["waived"])
    fields = stored.fields()
    assert (fields["schema"], Policy.parse(json.dumps(fields))) == (3, stored)
    for name in ("max_left_out", "max_tries", "deny") if key == "all" else (key,):
        del fields["rule"][name]

    with pytest.raises(BadDocumentError, match="has lost its"):
        Policy.parse(json.dumps(fields))


@pytest.mark.parametrize("code", get_args(CaveatCode))
def test_a_record_from_before_caveats_blocks_where_it_cannot_show_the_absence(code):
    decision = decide(policy(deny=[code]), record(), location=FILES.location)

    is_unknown = code in (*RECORDED, "many_tries")
    assert (decision.block_reason and decision.block_reason.kind) == (
        "stale" if is_unknown else None
    )
    assert decision.passed != is_unknown


def test_a_list_of_training_patients_from_an_earlier_run_settles_the_caveat():
    checked = {"overlap": 0, "data": "data1"}

    assert codes(decided(policy(), caveats={"training_unchecked": "x"}, training=checked)) == []


@pytest.mark.parametrize(("given", "passes"), [(waiver("A"), False), (waiver(None), True)])
@pytest.mark.parametrize("rule", [{"deny": ["near_copies"]}, {"max_tries": 2}])
def test_only_a_waiver_of_the_whole_version_lifts_a_denial_or_the_budget(rule, given, passes):
    decision = decided(
        policy(**rule), None, [given], number=3, total=3, caveats={"near_copies": "x"}
    )

    assert (decision.passed, "waived" in codes(decision)) == (passes, passes)
    assert "waive --all" in waiver_advice(decision.without_waivers)[0]


@pytest.mark.parametrize("scored", [record(FAILING), BlockReason("unscored", "Not scored.")])
def test_denying_waived_makes_even_a_whole_waiver_useless(scored):
    decision = decide(policy(deny=["waived"]), scored, [waiver(None)], location=FILES.location)

    assert not decision.passed
    assert reasons(decision)[1:] == reasons(decision.without_waivers) != []
    assert waiver_advice(decision) == []


def test_a_waiver_that_the_pass_does_not_need_is_no_caveat():
    decision = decided(policy(deny=["waived"]), None, [waiver(None)])

    assert (decision.verdict, decision.caveats) == ("pass", ())


def test_an_ungated_finding_with_too_few_patients_is_named():
    rule = policy({"A": {}, "B": {"gated_because": None}})

    (caveat,) = decided(rule, {"A": {}, "B": {"positive_patients": 4}}).caveats

    assert (caveat.code, "B (too_few)" in caveat.text) == ("ungated_weak", True)


@pytest.mark.parametrize(
    ("left_out", "limit", "status"),
    [(20, 0.5, "supported"), (21, 0.5, "too_few"), (999, None, "supported"), (1, 0, "too_few")],
)
def test_max_left_out(left_out, limit, status):
    rule = with_data(policy(max_left_out=limit), sites=3)

    decision = decided(rule, {"A": lost(left_out)}, caveats={sites_key("A"): "North, South"})

    assert decision.findings["A"].status == status
    (caveat,) = decision.caveats
    assert f"{left_out} of {left_out + 20:,}" in caveat.text
    assert "North, South" in caveat.text
    assert [caveat.text in each for each in reasons(decision)] == [True] * (status == "too_few")


def test_left_out_sites_are_one_line_and_only_for_gated_findings():
    findings = {"A": {}, "B": {}, "C": {}, "D": {}, "Common": {"gated_because": None}}
    scores = {name: lost(place) for place, name in enumerate(findings)}

    (caveat,) = decided(with_data(policy(findings), sites=3), scores).caveats

    assert caveat.text.startswith("D: 3 of 23")
    assert caveat.text.endswith("also left out for B, A.")


def test_a_finding_that_loses_the_only_site_just_has_too_few_patients():
    none = dict.fromkeys(("positives", "negatives", "positive_patients", "negative_patients"), 0)

    decision = decided(policy(max_left_out=0.5), {"A": none | lost(9, sites=1) | {"score": None}})

    assert (decision.caveats, "needs 5 of each" in reasons(decision)[0]) == ((), True)


@pytest.mark.parametrize(
    ("scores", "total", "today", "is_raised"),
    [
        (NARROW, 1, None, False),
        (NARROW, 2, None, True),
        (NARROW, 1, 2, True),
        (NARROW, 2, 1, True),
        (None, 30, 30, False),
        (FAILING, 30, 30, False),
    ],
)
def test_many_tries_is_raised_where_the_pass_would_not_hold(scores, total, today, is_raised):
    assert codes(decided(policy(), scores, total=total, tries=today)) == ["many_tries"] * is_raised


def test_max_tries_tests_even_the_first_try_at_the_stricter_level():
    budgeted, strict = (
        decided(policy(max_tries=2), NARROW),
        decided(policy(confidence=0.975), NARROW),
    )

    assert budgeted.findings["A"].status == "unproven"
    assert budgeted.findings["A"].upper == pytest.approx(strict.findings["A"].upper)


def test_later_tries_change_no_verdict_within_the_budget():
    rule = policy(max_tries=2, deny=["many_tries"])

    within, beyond = (
        decided(rule, {"A": {"score": 0.41}}, number=n, total=3, tries=900) for n in (2, 3)
    )

    assert (within.verdict, within.caveats) == ("pass", ())
    assert (beyond.verdict, beyond.blocking, beyond.over_budget) == ("blocked", [], True)
    assert "number 3" in reasons(beyond)[0]


def test_a_record_from_before_tries_were_counted_cannot_meet_a_budget():
    assert (
        decide(policy(max_tries=9), record(), location=FILES.location).block_reason.kind == "stale"
    )


@pytest.mark.parametrize(
    ("score", "limit", "shown"),
    [
        (0.45, 0.5, "est. 81 needed"),
        (0.497, 0.5, "likely at chance"),
        (0.4999999, 0.5, "likely at chance"),
        (0.347, 0.35, "at the limit"),
    ],
)
def test_more_labels_are_advised_only_where_they_could_help(score, limit, shown):
    decision = decided(policy(max_score=limit), {"A": {"score": score}})
    finding, steps = decision.findings["A"], " ".join(next_steps(decision, "m", "1"))

    assert status_text(finding) == f"unproven ({shown})"
    assert ("Label more" in steps) == ("needed" in steps) == shown.startswith("est.")
    assert ("most likely at chance" in steps) == (shown == "likely at chance")
    assert score > 0.499 or finding.positive_patients_needed > 0


def test_thousands_more_are_not_advised_for_a_large_data_set_either():
    large = {"score": 0.49, "se": 0.008, "positives": 600, "positive_patients": 600}

    finding = decided(policy(), {"A": large}).findings["A"]

    assert 2000 < finding.positive_patients_needed < 3000
    assert messages.is_beyond_more_patients(finding)


@pytest.mark.parametrize(
    ("fields", "declares"),
    [
        ({"caveats": {}}, True),
        ({}, False),  # from before caveats were recorded
        ({"caveats": {"training_unchecked": "Not checked."}}, False),
        ({"caveats": {}, "training": {"overlap": 0, "data": "data1"}}, False),
    ],
)
def test_only_a_record_that_needed_no_training_list_declares_so(fields, declares):
    assert declares_no_training_patients(record(**fields)) == declares
