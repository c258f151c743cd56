import json

import pytest

from candor_registry._utils.stored_json import NewerFormatError, parse_json
from candor_registry.gate.decision import decide
from candor_registry.gate.messages import next_steps, reasons
from candor_registry.gate.policy_diff import changes
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredModel
from tests.gate.builders import FILES, policy, record, waiver
from tests.vectors import write_vectors

# As release 0.1.0 wrote it.
FORMAT_1 = (
    '{"schema":1,"model":"m","serial":1,"data":{"fingerprint":"data1","images":420,"patients":420,'
    '"sites":1,"settings":{}},"findings":{"A":{"column":null,"values":null,"gate":null,'
    '"max_score":null,"gated_because":"rare","labels":"l1","positives":20,"negatives":400}},'
    '"rule":{"rare_below":0.1,"max_score":0.5,"confidence":0.95,"min_patients":5,'
    '"free_aliases":["candidate","challenger"],"admit":"any"}}'
)


def judged(rule, waivers=(), **scores):
    return decide(rule, record({"A": scores}), waivers, location=FILES.location)


@pytest.mark.parametrize(
    ("rule", "rate", "status"),
    [
        (policy(), 0.9, "supported"),
        (policy(max_positive_rate=0.4), 0.39, "supported"),
        (policy(max_positive_rate=0.4), 0.4, "failed"),
        (policy(max_positive_rate=0.4), None, "failed"),
        (policy({"A": {"max_positive_rate": 0.2}}), 0.3, "failed"),
        (policy({"A": {"max_positive_rate": 0.6}}, max_positive_rate=0.2), 0.3, "supported"),
    ],
)
def test_the_limit(rule, rate, status):
    assert judged(rule, positive_rate=rate).findings["A"].status == status


def test_it_says_why_and_can_be_waived():
    rule = policy(max_positive_rate=0.25)

    assert reasons(judged(rule)) == [
        "A has a positive rate of 0.300, and max_positive_rate asks for less than 0.25."
    ]
    assert judged(rule, [waiver()]).passed


def test_a_policy_without_it_keeps_every_byte_and_so_its_signature():
    assert Policy.parse(FORMAT_1) == policy()
    assert Signer().dump(policy()) == FORMAT_1


@pytest.mark.parametrize(
    "rule",
    [
        policy(max_positive_rate=0.4),
        policy({"A": {"max_positive_rate": 0.4}}),
        policy({f"finding {number}": {} for number in range(60)}, max_positive_rate=0.4),
    ],
    ids=["in the rule", "for a finding", "in several tags"],
)
def test_a_policy_with_it_is_refused_by_a_reader_of_format_1(rule):
    stored = tags.policy_tags(Signer().dump(rule), 1)

    assert StoredModel("m", stored).policy(Trust()) == rule
    with pytest.raises(NewerFormatError, match="Upgrade"):
        parse_json(tags.policy_text(stored), "policy", newest=1)


def test_setting_it_is_a_change():
    assert changes(policy(), policy({"A": {"max_positive_rate": 0.3}}, max_positive_rate=0.4)) == [
        "finding A: max_positive_rate: not set -> 0.3",
        "gate.max_positive_rate: not set -> 0.4",
    ]


def test_from_the_config_to_the_verdict(cli, tmp_path):
    data = write_vectors(["Rare"])
    (tmp_path / "candor.yaml").write_text("findings: {Rare: {max_positive_rate: 0.001}}")

    done = cli("evaluate", "good.npy", *data, "--json", "-", expect=1)

    assert json.loads(done.out)["candidates"][0]["findings"]["Rare"]["max_positive_rate"] == 0.001
    assert "failed (positive rate 0.0" in done.err


def test_only_an_unproven_finding_gets_an_estimate():
    unproven = judged(policy(), score=0.42, se=0.06)

    assert unproven.findings["A"].positive_patients_needed == 71
    assert "estimate: 71 for A (now 20)" in " ".join(next_steps(unproven, "m", "1"))
    for score in (0.3, 0.55):
        assert judged(policy(), score=score).findings["A"].positive_patients_needed is None
