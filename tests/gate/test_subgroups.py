"""The rule in subgroups, from stored documents."""

import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from candor_registry.gate import messages
from candor_registry.gate.decision import decide
from candor_registry.gate.policy_diff import changes
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import BadDocumentError
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredVersion, judge
from tests.gate.builders import FILES, NOON, attribute, policy, record, waiver

SUPPORTED, UNPROVEN, FAILED, TOO_FEW = 0.3, 0.48, 0.6, (0.3, 4)


def decided(women, rule="none_failed", waivers=(), findings=None, name="sex", **more):
    scored = record(findings, subgroups={name: attribute({"F": women, "M": SUPPORTED})})
    fixed = {} if rule is None else {name: rule}
    return decide(policy(subgroups=fixed, **more), scored, waivers, location=FILES.location)


def codes(decision):
    return [caveat.code for caveat in decision.caveats]


@pytest.mark.parametrize(
    ("women", "status", "blocked_under"),
    [
        (SUPPORTED, "supported", set()),
        (UNPROVEN, "unproven", {"all_supported"}),
        (TOO_FEW, "too_few", {"all_supported"}),
        (FAILED, "failed", {"all_supported", "none_failed"}),
    ],
)
def test_each_rule_blocks_the_statuses_that_it_names(women, status, blocked_under):
    for rule in (None, "report", "none_failed", "all_supported"):
        decision = decided(women, rule)

        assert decision.findings["A"].subgroups["sex"]["F"].status == status
        assert decision.blocking == (["A"] if rule in blocked_under else [])
        assert ("weak_subgroup" in codes(decision)) == (status == "failed")


def test_the_reason_and_the_caveat_name_the_subgroup():
    decision = decided(FAILED)

    assert messages.reasons(decision) == ["A in sex=F scores 0.600, no better than chance (0.5)."]
    assert "A in sex=F (0.600)" in decision.caveats[0].text


def test_a_finding_that_blocks_as_a_whole_has_one_reason():
    decision = decided(FAILED, findings={"A": {"score": FAILED}})

    assert messages.reasons(decision) == ["A scores 0.600, no better than chance (0.5)."]
    assert codes(decision) == []


def test_an_ungated_finding_blocks_in_no_subgroup():
    both = policy({"A": {}, "B": {"gated_because": None}}, subgroups={"sex": "all_supported"})
    scores = attribute({"F": SUPPORTED, "M": SUPPORTED}, ("A", "B"))
    scores["scores"][0][1][1] = attribute({"F": FAILED})["scores"][0][1][0]
    scored = record({"A": {}, "B": {}}, subgroups={"sex": scores})

    decision = decide(both, scored, location=FILES.location)

    assert decision.findings["B"].subgroups["sex"]["F"].status == "failed"
    assert (decision.passed, codes(decision)) == (True, [])


def test_a_subgroup_that_cannot_be_judged_is_named():
    notices = messages.decision_notices(decided(TOO_FEW))
    test_set = decided(TOO_FEW, name="data_set")

    assert [(n.code, n.values) for n in notices] == [
        ("subgroups_unjudged", {"scopes": ["A in sex=F"]})
    ]
    assert (test_set.passed, codes(test_set)) == (True, ["sites_left_out"])
    assert "Test set F" in test_set.caveats[0].text


def test_a_denied_weak_subgroup_blocks_under_report():
    assert not decided(FAILED, "report", deny=["weak_subgroup"]).passed
    assert decided(UNPROVEN, "report", deny=["weak_subgroup"]).passed


@pytest.mark.parametrize(
    ("finding", "subgroup", "passes"),
    [
        ("A", "sex=F", True),
        (None, "sex=F", True),
        ("A", None, True),
        ("A", "sex=M", False),
        ("B", "sex=F", False),
    ],
)
def test_a_waiver_covers_the_subgroup_that_it_names(finding, subgroup, passes):
    decision = decided(FAILED, waivers=[waiver(finding, subgroup=subgroup, by="QA")])

    assert decision.passed == passes
    assert codes(decision) == ["weak_subgroup", *["waived"] * passes]
    assert "approved by QA" in messages.decision_notices(decision)[0]


def test_a_subgroups_waiver_never_covers_all_cases_or_a_stale_record():
    waivers = [waiver(None, subgroup="sex=F"), waiver("A", subgroup="sex=M")]
    stale = decide(policy(fingerprint="other"), record(), waivers, location=FILES.location)

    assert not decided(FAILED, waivers=waivers, findings={"A": {"score": FAILED}}).passed
    assert not stale.passed


def test_a_waiver_that_lost_its_subgroup_is_void():
    text = Signer().dump(waiver(None, subgroup="sex=F"))
    widened = json.dumps({k: v for k, v in json.loads(text).items() if k != "subgroup"})

    for stored, count in ((text, 1), (widened, 0)):
        version = StoredVersion(FILES.location, {tags.waiver_tag(None, "sex=F"): stored})
        assert len(version.waivers(Trust())[0]) == count


@pytest.mark.parametrize(
    ("subgroups", "why"),
    [
        (None, "no scores in the subgroups by sex"),
        ({"sex": attribute({"F": 0.3, "M": 0.3}, digest="g2")}, "other subgroups by sex"),
        ({"sex": attribute({"M": 0.3})}, "no score for A in sex=F"),
    ],
)
def test_a_record_without_a_gated_subgroup_is_stale(subgroups, why):
    scored = record(subgroups=subgroups)

    gated = decide(policy(subgroups={"sex": "none_failed"}), scored, location=FILES.location)

    assert (gated.block_reason.kind, why in gated.block_reason.reason) == ("stale", True)
    assert decide(policy(), scored, location=FILES.location).passed


@pytest.mark.parametrize(
    ("newer", "passes"),
    [
        ({}, True),
        ({"findings": {"A": {"score": FAILED}}}, False),
        ({"subgroups": {"sex": attribute({"F": FAILED, "M": 0.3})}}, False),
        ({"subgroups": {"sex": attribute({"F": FAILED}, digest="other bins")}}, True),
    ],
)
def test_a_newer_record_counts_whichever_subgroups_it_has(newer, passes):
    own = record(subgroups={"sex": attribute({"F": 0.3, "M": 0.3})})
    other = record(scored_at=NOON + timedelta(days=1), **newer)
    texts = [Signer().dump(each) for each in (own, other)]
    version = StoredVersion(FILES.location, {tags.RECORD: texts[0]}, related_records=(texts[1],))

    assert judge(policy(subgroups={"sex": "none_failed"}), version, Trust()).passed == passes


def test_many_tries_allows_for_a_subgroup_only_where_it_must_be_supported():
    scored = record(subgroups={"sex": attribute({"F": 0.42, "M": 0.3})})

    def caveats(rule):
        fixed = policy(subgroups={"sex": rule})
        return codes(decide(fixed, scored, location=FILES.location, tries=50))

    assert (caveats("all_supported"), caveats("none_failed")) == (["many_tries"], [])


def test_a_policy_that_lost_an_attribute_or_its_rule_is_damaged():
    fields = policy(subgroups={"sex": "none_failed"}).fields()

    for part in ("data", "rule"):
        with pytest.raises(BadDocumentError, match="lost its subgroups"):
            Policy.from_fields({**fields, part: {**fields[part], "subgroups": {}}})
    assert Policy.parse(json.dumps(fields)).subgroup_rule("sex=F") == "none_failed"


def test_an_edited_or_missing_subgroup_score_is_damage():
    text = Signer().dump(record(subgroups={"sex": attribute({"F": FAILED})}))

    with pytest.raises(BadDocumentError, match="A in sex=F contradict"):
        Record.parse(text.replace("[[0.6,", "[[0.2,"))
    with pytest.raises(BadDocumentError):
        Record.parse(text.replace('"findings":["A"]', '"findings":["A","B"]'))


def test_the_difference_of_two_policies_names_the_subgroups():
    old = policy(subgroups={"sex": "none_failed"})

    assert changes(old, policy()) == ["gate.subgroups.sex: none_failed -> not set"]
    assert changes(old, policy(subgroups={"sex": "none_failed"}, values="FMX")) == [
        "cases in sex=X: not set -> 210"
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0, 1), st.floats(0, 1), st.integers(0, 30))
def test_a_stricter_rule_never_passes_more(overall, women, patients):
    passed = [
        decided((women, patients), rule, findings={"A": {"score": overall}}).passed
        for rule in (None, "report", "none_failed", "all_supported")
    ]

    assert passed == sorted(passed, reverse=True)
    assert passed[0] == passed[1]
