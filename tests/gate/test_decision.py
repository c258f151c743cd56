import json
import random
from datetime import date

import pytest

from candor_registry.gate.decision import decide
from candor_registry.gate.messages import decision_notices, reasons
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import REREAD
from candor_registry.gate.schema.record import Files
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, judge
from tests.gate.builders import FILES, policy, record, waiver

FAILING = {"A": {"score": 0.6}}


def decided(*arguments, **options):
    return decide(*arguments, location=FILES.location, **options)


@pytest.mark.parametrize(
    ("scored", "rule", "status"),
    [
        ({"score": 0.43}, {}, "supported"),  # 0.43 + 1.729 * 0.04 = 0.499
        ({"score": 0.431}, {}, "unproven"),
        ({"score": 0.43}, {"confidence": 0.99}, "unproven"),
        ({"score": 0.498}, {}, "unproven"),
        ({"score": 0.498}, {"confidence": 0.5}, "supported"),
        ({"score": 0.5}, {"confidence": 0.5}, "failed"),
        ({"score": 0.5 - 1e-10}, {"confidence": 0.5}, "failed"),
        ({"score": 0.3}, {"max_score": 0.3}, "failed"),
        ({"score": None}, {}, "failed"),
        ({"se": None}, {}, "unproven"),
        ({"score": 0, "positive_patients": 4}, {}, "too_few"),
        ({"score": 0, "negative_patients": 4}, {}, "too_few"),
        ({"score": 0, "positive_patients": 5}, {}, "supported"),
        ({}, {"min_patients": 21}, "too_few"),
    ],
)
def test_the_rule(scored, rule, status):
    decision = decided(policy(**rule), record({"A": scored}))

    assert decision.findings["A"].status == status
    assert decision.passed == (status == "supported")
    assert len(reasons(decision)) == (status != "supported")


def test_a_findings_own_limit_wins():
    decision = decided(policy({"A": {"max_score": 0.35}, "B": {}}), record({"A": {}, "B": {}}))

    assert decision.blocking == ["A"]
    assert "the limit (0.35)" in reasons(decision)[0]


def test_an_ungated_finding_does_not_block_but_is_named():
    decision = decided(
        policy({"A": {"gated_because": None}, "B": {}}), record({**FAILING, "B": {}})
    )

    assert decision.passed
    assert decision.mean_score == 0.3
    (notice,) = decision_notices(decision)
    assert (notice.code, notice.values) == ("ungated_weak", {"findings": {"A": "failed"}})


def test_scores_of_files_that_are_now_read_otherwise_block_and_say_what_changed():
    rules = policy()
    data = rules.data.model_copy(update={"settings": {REREAD: "data0 padding was masked"}})

    decision = decided(rules.model_copy(update={"data": data}), record(data="data0"))

    assert not decision.passed
    assert "It was scored before padding was masked." in reasons(decision)[0]


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        (record(data="data0"), "other data"),
        (record({"A": {"labels": "l0"}}), "other labels for A"),
        (record({"B": {}}), "no score for A"),
        (record(metric=0), "version 0 of the metric"),
        (record(files=Files(location="s3://bucket/two", digest="d1")), "other files"),
        (record(files=None), "other files"),
    ],
)
def test_good_scores_of_something_else_block(stored, reason):
    decision = decided(policy(), stored, [waiver("A")])

    assert (decision.passed, decision.blocking) == (False, ["A"])
    assert reason in reasons(decision)[0]


def test_changed_files_block_once_they_are_read():
    assert decided(policy(), record(), files_digest="d1").passed
    assert not decided(policy(), record(), [waiver(None)], files_digest="d2").passed


@pytest.mark.parametrize(
    ("given", "passes", "code"),
    [
        (waiver("A"), True, "waived"),
        (waiver(None), True, "waived"),
        (waiver("A", until=date(2030, 1, 1)), True, "waived"),
        (waiver("A", until=date(2029, 12, 31)), False, "waiver_expired"),
        (waiver("B"), False, "waived"),
        (waiver("A", files=Files(location="s3://bucket/two", digest="d1")), False, "waiver_void"),
        (waiver(None, files=Files(location=FILES.location, digest="d2")), False, "waiver_void"),
    ],
)
def test_waivers(given, passes, code):
    decision = decided(policy(), record(FAILING), [given], today=date(2030, 1, 1))

    assert decision.verdict == ("pass" if passes else "blocked")
    assert [(each.code, each.subject) for each in decision_notices(decision)] == [
        (code, given.finding)
    ]


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"training": {"overlap": 0, "data": "data1"}}, None),
        ({"training": {"overlap": 1, "data": "data1"}}, "overlap"),
        ({"training": {"overlap": 1, "data": "data1"}, "findings": {"B": {}}}, "overlap"),
        ({"training": {"overlap": 1, "data": "data0"}, "data": "data0"}, "stale"),
        ({"training": {"overlap": 0, "data": "data0"}}, "unchecked"),
        ({"training": {"overlap": 1, "data": "data0"}}, "unchecked"),
    ],
)
def test_training_patients(fields, kind):
    decision = decided(policy(), record(**fields), [waiver("A")])

    assert (decision.block_reason and decision.block_reason.kind) == kind
    assert decision.passed == (kind is None)


def stored_verdict(policy_text, record_text):
    model = StoredModel("m", {tags.POLICY: policy_text} if policy_text else {})
    version_tags = {tags.VERDICT: "pass", **({tags.RECORD: record_text} if record_text else {})}
    return judge(model, StoredVersion(FILES.location, version_tags), Trust())


POLICY, RECORD = Signer().dump(policy()), Signer().dump(record())


@pytest.mark.parametrize(
    ("policy_text", "record_text", "reason"),
    [
        (POLICY, None, "not been scored"),
        (None, RECORD, "no policy"),
        (POLICY, RECORD[:-5], "not valid JSON"),
        (POLICY, "[" * 100_000, "not valid JSON"),
        (POLICY, RECORD.replace('"score":0.3', '"score":NaN'), "not valid JSON"),
        (POLICY, RECORD.replace('"score":0.3', '"score":-1'), "damaged"),
        (POLICY, RECORD.replace('"se":0.04', '"se":-9'), "damaged"),
        (POLICY, RECORD.replace('"schema":1', '"schema":9'), "Upgrade"),
        (POLICY.replace('"schema":1', '"schema":4'), RECORD, "Upgrade"),
        (POLICY.replace('"rare",', "null,"), RECORD, "no finding is gated"),
        (POLICY.replace('"max_score":0.5', '"max_score":0.9'), RECORD, "damaged"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_anything_missing_damaged_or_newer_blocks(policy_text, record_text, reason):
    assert stored_verdict(POLICY, RECORD).passed
    decision = stored_verdict(policy_text, record_text)

    assert not decision.passed
    assert reason in reasons(decision)[0]


def test_no_single_odd_field_turns_a_failure_into_a_pass():
    rng = random.Random(0)
    odd = [None, -1, 0, 1e308, 10**30, "", "x", [], {}, True]
    for _ in range(1500):
        documents = [json.loads(POLICY), json.loads(Signer().dump(record(FAILING)))]
        node = rng.choice(documents)
        while isinstance(node[key := rng.choice(list(node))], dict) and node[key]:
            node = node[key]
        node[key] = rng.choice(odd)

        assert not stored_verdict(*map(json.dumps, documents)).passed
