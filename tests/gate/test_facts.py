"""What facts do to a verdict, and which writes of them the guard refuses."""

from datetime import timedelta

import pytest

from candor_registry.gate.facts import StoredFact, facts_in
from candor_registry.gate.guard import Guard
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.facts import TrainingFact
from candor_registry.gate.signing.keys import PrivateKey
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, judge
from tests.gate.builders import FILES, NOON, policy, record
from tests.gate.test_guard import refusal

CI, UNSIGNED = Signer(PrivateKey.generate("score")), Signer()
TRUST = Trust((CI.key.public,))
FAILING = {"A": {"score": 0.6}}
SCORES, TRAINING = facts.tag_of(record()), facts.training_tag("abc", "data1")
TRY = facts.try_tag(record().identity, "data1")


def scores(minute, findings=None, signer=CI, **fields):
    time = NOON + timedelta(minutes=minute)
    return {SCORES: signer.dump(record(findings, files=None, scored_at=time, **fields))}


def training(minute, overlap, signer=CI):
    time = NOON + timedelta(minutes=minute)
    fact = TrainingFact(weights="abc", data="data1", overlap=overlap, checked_at=time)
    return {TRAINING: signer.dump(fact)}


def newer_format(model_tags):
    return {key: text.replace('"schema":1', '"schema":9') for key, text in model_tags.items()}


def in_parts(minute):
    return tags.split_text(SCORES, scores(minute, FAILING, name="x" * 6000)[SCORES])


LATE_TRY = {"tries": {"number": 9, "total": 9}}
KNOWN = {
    "newer failing scores": ([scores(1, FAILING)], "superseded"),
    "older failing scores": ([scores(-1, FAILING)], None),
    "failing scores, and newer ones elsewhere": ([scores(1, FAILING), scores(2)], None),
    "failing scores, and untrusted newer ones": (
        [scores(1, FAILING), scores(2, None, UNSIGNED)],
        "superseded",
    ),
    "passing scores of a late try elsewhere": ([scores(1, **LATE_TRY)], None),
    "failing scores with a list for other data": (
        [scores(1, FAILING, training={"overlap": 0, "data": "data0"})],
        "superseded",
    ),
    "failing scores in parts": ([in_parts(1)], "superseded"),
    "an overlap, however old": ([training(-9, 1)], "overlap"),
    "an overlap, then a clean list": ([training(1, 1), training(2, 0)], None),
    "an overlap and a clean list at once": ([training(1, 0), training(1, 1)], "overlap"),
    "an overlap, then an untrusted clean list": (
        [training(1, 1), training(2, 0, UNSIGNED)],
        "overlap",
    ),
    "an overlap from before the keys": ([training(1, 1, UNSIGNED)], "overlap"),
    "that overlap, and a trusted clean list": ([training(9, 1, UNSIGNED), training(1, 0)], None),
    "a damaged check": ([{TRAINING: "{"}], "superseded"),
    "scores under another's tag": ([scores(-1, revision="other")], "superseded"),
    "a lost part": ([{SCORES: in_parts(-1)[SCORES]}], "superseded"),
    "a newer format": ([newer_format(training(1, 0))], "newer_format"),
}


@pytest.mark.parametrize(("models", "block"), KNOWN.values(), ids=KNOWN)
def test_a_passing_version_beside(models, block):
    known = tuple(fact for each in models for fact in facts_in("other", each))
    own = CI.dump(record(tries={"number": 1, "total": 1}))
    version = StoredVersion(FILES.location, {tags.RECORD: own}, facts=known)

    decision = judge(policy(max_tries=2), version, TRUST)

    assert decision.passed == (block is None)
    assert block is None or decision.block_reason.kind == block


def test_an_unscored_version_has_no_other_records():
    fact = StoredFact("m", SCORES, scores(1))

    assert StoredVersion(FILES.location, {}, facts=(fact,)).other_records(TRUST) == []


PARTS = {key: text for key, text in in_parts(1).items() if key != SCORES}
WRITES = {
    "a first one": ({}, scores(0), ""),
    "an untrusted one": ({}, scores(0, None, UNSIGNED), "not signed"),
    "one under another's tag": ({}, scores(0, revision="other"), "another tag"),
    "a newer one": (training(0, 1), training(1, 0), ""),
    "an older one": (training(0, 1), training(-1, 0), "Only a newer"),
    "another of the same time": (scores(0, FAILING), scores(0), "Only a newer"),
    "signed again": (scores(0, None, UNSIGNED), scores(0), ""),
    "over a later untrusted one": (scores(9, None, UNSIGNED), scores(0), ""),
    "over a damaged one": ({SCORES: "{"}, scores(0), ""),
    "over a newer format": (newer_format(scores(0)), scores(1), "Upgrade"),
    "deleting one": (training(0, 1), {}, "cannot be deleted"),
    "deleting an untrusted one": (training(0, 1, UNSIGNED), {}, "cannot be deleted"),
    "deleting a damaged one": ({SCORES: "{"}, {}, ""),
    "the parts of a first one": ({}, PARTS, ""),
    "the parts of the next one": (scores(0), scores(0) | PARTS, ""),
    "switching to them": (scores(0) | PARTS, in_parts(1), ""),
    "deleting a part in use": (in_parts(1), {SCORES: in_parts(1)[SCORES]}, "missing"),
    "a new try": ({}, {TRY: "pending"}, ""),
    "numbering a try": ({TRY: "pending"}, {TRY: "3"}, ""),
    "lowering a try": ({TRY: "3"}, {TRY: "2"}, "counts a try"),
    "taking its number away": ({TRY: "3"}, {TRY: "pending"}, "counts a try"),
    "deleting a try": ({TRY: "pending"}, {}, "counts a try"),
}


@pytest.mark.parametrize(("before", "after", "why"), WRITES.values(), ids=WRITES)
def test_writing_a_fact(before, after, why):
    models = (StoredModel("m", each) for each in (before, after))

    message = refusal(Guard(TRUST).check_model_tags, *models)

    assert why in message if why else message == ""
