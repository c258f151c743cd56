"""Seeded, and quick unless FUZZ_ROUNDS says otherwise."""

import json
import os
import random

import pytest

from candor_registry.gate.schema import tags
from candor_registry.gate.signing.keys import load_public_keys
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, judge
from tests.formats.frozen import FIRST, stored_tags
from tests.fuzz.mutations import IMPOSSIBLE, in_bytes, in_json, places, with_value
from tests.fuzz.targets import targets
from tests.gate.builders import FILES, policy, record, waiver

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "25"))
READERS = (
    *("policy", "record", "waiver", "result", "encoder.json", "decoding.json", "status", "keys"),
    *("config", "csv", "tsv", "gzip", "jsonl", "xlsx", "parquet", "npz", "npy", "boxes"),
)


@pytest.mark.parametrize("name", READERS)
def test_a_reader_reads_or_refuses(name):
    target, rng = targets()[name], random.Random(0)

    assert not target.refuses(target.good)
    assert sum(target.refuses(target.mutated(rng)) for _ in range(ROUNDS)) > 0


def passes(stored):
    return judge(StoredModel("m", stored), StoredVersion(FILES.location, stored), Trust()).passed


@pytest.mark.parametrize(
    ("rule", "scores", "waived"),
    [
        ({}, {"score": 0.6}, {"finding": "B"}),
        ({}, {"score": 0.45}, {"until": "2020-01-01"}),
        ({}, {"positives": 4, "positive_patients": 4}, {"finding": "B"}),
        ({"findings": {"A": {"max_score": 0.2}}}, {}, {"finding": "B"}),
        ({"max_score": 0.2}, {}, {"finding": "B"}),
        ({"max_positive_rate": 0.2}, {}, {"finding": "B"}),
    ],
    ids=["failed", "unproven", "too few", "over its own limit", "over the limit", "positive rate"],
)
def test_no_impossible_value_turns_a_block_into_a_pass(rule, scores, waived):
    given = waiver(**waived)
    stored = {
        tags.POLICY: Signer().dump(policy(**rule)),
        tags.RECORD: Signer().dump(record({"A": scores})),
        tags.waiver_tag(given.finding): Signer().dump(given),
    }

    assert passes(stored | {tags.WAIVER: Signer().dump(waiver(None))})
    for key, text in stored.items():
        document = json.loads(text)
        for place in places(document):
            for value in (*IMPOSSIBLE, "true", "false", "253402214400", None):
                changed = with_value(document, place, value)
                assert not passes(stored | {key: changed}), (key, place, str(value)[:20])


def test_no_change_to_a_signed_document_is_believed():
    model, version = stored_tags(FIRST / "signed.json")
    trust = Trust(load_public_keys(str(FIRST / "candor.pub"), "KEYS"))
    stored, rng = model.tags | version.tags, random.Random(0)
    original = judge(model, version, trust)

    assert original.passed
    for _ in range(10 * ROUNDS):
        key = rng.choice([tags.POLICY, tags.RECORD, tags.waiver_tag("Hidden (faint)")])
        text = rng.choice([in_json, in_bytes])(rng, stored[key].encode()).decode(errors="replace")
        changed = stored | {key: text}
        decision = judge(
            StoredModel(model.name, changed), StoredVersion(version.location, changed), trust
        )
        assert decision == original or not decision.passed
