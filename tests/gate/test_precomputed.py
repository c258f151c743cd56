"""A record that a file of vectors gave a version, in the one decision."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from candor_registry.gate.decision import decide
from candor_registry.gate.facts import facts_in
from candor_registry.gate.messages import next_steps
from candor_registry.gate.relatives import fact_keys
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredVersion, judge
from tests.gate.builders import FILES, NOON, policy, record, waiver

FROM_FILE = {"revision": "vectors", "of": {"revision": "abc", "settings": {}}}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(0, 1), st.booleans())
def test_it_counts_as_any_record_if_the_policy_accepts_it_and_otherwise_never(score, is_waived):
    scores, waivers = {"A": {"score": score}}, [waiver()] * is_waived
    stored = Record.parse(Signer().dump(record(scores, **FROM_FILE)))

    def decided(given, accepts):
        return decide(policy(accept_embeddings=accepts), given, waivers, location=FILES.location)

    assert decided(stored, True).passed == decided(record(scores), False).passed
    refused = decided(stored, False)
    assert (refused.passed, refused.block_reason.kind) == (False, "precomputed")
    assert "accept_embeddings" in next_steps(refused, "m", "1")[0]


def test_on_new_data_the_advice_is_to_give_the_files_again():
    rule = policy(fingerprint="data2", accept_embeddings=True)
    stale = decide(rule, record(**FROM_FILE), location=FILES.location)
    assert "with `of`" in next_steps(stale, "m", "1")[0]


@pytest.mark.parametrize("minutes", [-1, 1])
@pytest.mark.parametrize("run_with", [{}, {"any": True}])
@pytest.mark.parametrize(("score", "passes"), [(0.6, False), (0.3, True)])
def test_the_encoders_own_block_holds_however_old_it_is(minutes, run_with, score, passes):
    own, time = record(**FROM_FILE), NOON + timedelta(minutes=minutes)
    direct = record({"A": {"score": score}}, files=None, scored_at=time, settings=run_with)
    assert facts.tag_of(direct) in fact_keys(own)
    stored = facts_in("other", {facts.tag_of(direct): Signer().dump(direct)})
    version = StoredVersion(FILES.location, {tags.RECORD: Signer().dump(own)}, facts=tuple(stored))
    assert judge(policy(accept_embeddings=True), version, Trust()).passed == passes
