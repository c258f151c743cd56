import numpy as np
import pytest

from candor_registry import InputError, candor_scores
from candor_registry.config import FindingSettings
from candor_registry.gate.builders import build_policy, build_record
from candor_registry.gate.decision import decide
from candor_registry.gate.schema.policy import Rule
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer
from candor_registry.identity import EncoderIdentity
from tests.gate.builders import policy

LABELS = {
    "Rare": np.repeat([1.0, 0.0, np.nan], [8, 82, 10]),
    "Common": np.tile([1.0, 0.0], 50),
    "Unlabelled": np.full(100, np.nan),
}


def built(gates, **options):
    settings = {name: FindingSettings(gate=gate) for name, gate in gates.items()}
    return build_policy(settings, LABELS, policy().data, Rule(), **options)


@pytest.mark.parametrize(
    ("gates", "because"),
    [
        ({"Rare": None, "Common": None}, ["rare", None]),
        ({"Rare": False, "Common": True}, [None, "set"]),
        ({"Rare": False, "Common": None}, [None, "none_rare"]),
        ({"Unlabelled": None, "Common": None}, ["rare", None]),
    ],
)
def test_which_findings_are_gated(gates, because):
    assert [each.gated_because for each in built(gates).findings.values()] == because


def test_a_finding_that_is_no_longer_rare_stays_gated():
    later = built({"Rare": None, "Common": None}, previous=policy({"Common": {}}, serial=4))

    assert (later.serial, later.findings["Common"].gated_because) == (5, "kept")


def test_a_gate_with_nothing_to_check_is_an_error():
    with pytest.raises(InputError, match="nothing to check"):
        built({"Rare": False})


def test_a_record_fits_only_the_policy_of_its_own_labels():
    vectors = np.random.default_rng(0).normal(size=(100, 4))
    vectors[:8] += 6
    identity, digests = EncoderIdentity("abc", {"pooling": "max"}), dict.fromkeys(LABELS, "l1")

    record = build_record(
        "e", identity, candor_scores(vectors, LABELS), data="data1", label_digests=digests
    )

    assert Record.parse(Signer().dump(record)) == record
    assert (record.identity, record.findings["Unlabelled"].score) == (identity, None)
    assert decide(built({"Rare": None}, label_digests=digests), record).passed
    assert not decide(built({"Rare": None}, label_digests={"Rare": "l2"}), record).passed
