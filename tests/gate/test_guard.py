"""The guard over tags that were written past it. tests/plugins has it inside MLflow's store."""

from datetime import timedelta

import pytest

from candor_registry.gate.guard import ForbiddenWriteError, Guard
from candor_registry.gate.schema import tags
from candor_registry.gate.signing.keys import PrivateKey
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredModel, StoredVersion
from tests.gate.builders import FILES, NOON, policy, record, waiver

ADMIN, UNSIGNED = Signer(PrivateKey.generate("admin")), Signer()
KEYED, KEYLESS = Guard(Trust((ADMIN.key.public,))), Guard(Trust())
POLICY, RECORD, WAIVER = (ADMIN.dump(each) for each in (policy(), record(), waiver()))
WAIVER_TAG = tags.waiver_tag("A")
LATER = NOON + timedelta(minutes=1)


def newer_format(text):
    return text.replace('"schema":1', '"schema":9')


def model(text=POLICY):
    return StoredModel("m", {tags.POLICY: text})


def version(text=None, key=tags.RECORD):
    return StoredVersion(FILES.location, {} if text is None else {key: text})


def refusal(check, *arguments, **options):
    """Return the message with which the write is refused, or "" if it is allowed."""
    try:
        check(*arguments, **options)
    except ForbiddenWriteError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("text", ["{", newer_format(POLICY), UNSIGNED.dump(policy())])
def test_a_policy_that_cannot_be_used_frees_and_admits_nothing(text):
    passing = version(RECORD)

    assert "cannot become" in refusal(KEYED.check_alias, model(text), passing, "1", "candidate")
    assert "only if it passes" in refusal(KEYED.check_new_version, model(text), passing, copy=False)


def test_a_damaged_policy_can_be_replaced_but_a_newer_one_cannot():
    assert not refusal(KEYED.check_model_tags, model("{"), model())
    assert "Upgrade" in refusal(KEYED.check_model_tags, model(newer_format(POLICY)), model())


def test_an_unsigned_policy_still_sets_the_serial_to_beat():
    unsigned, later = model(UNSIGNED.dump(policy(serial=5))), model(ADMIN.dump(policy(serial=6)))

    assert "only a later one" in refusal(KEYED.check_model_tags, unsigned, model())
    assert not refusal(KEYED.check_model_tags, unsigned, later)


OVERLAP = ADMIN.dump(record(training={"overlap": 1, "data": "data1"}))
RECORD_WRITES = {
    "a first one": (KEYED, None, RECORD, ""),
    "a later one": (KEYED, RECORD, ADMIN.dump(record(scored_at=LATER)), ""),
    "signed again": (KEYLESS, UNSIGNED.dump(record()), RECORD, ""),
    "another of the same time": (KEYED, RECORD, ADMIN.dump(record(name="x")), "Only a newer"),
    "over a damaged one": (KEYED, "{", RECORD, ""),
    "over a later unsigned one": (KEYED, UNSIGNED.dump(record(scored_at=LATER)), RECORD, ""),
    "the same, without keys": (KEYLESS, UNSIGNED.dump(record(scored_at=LATER)), RECORD, "newer"),
    "over a newer format": (KEYED, newer_format(RECORD), RECORD, "Upgrade"),
    "deleting a signed one": (KEYED, RECORD, None, "cannot be deleted"),
    "deleting without keys": (KEYLESS, RECORD, None, ""),
    "dropping an overlap": (KEYED, OVERLAP, ADMIN.dump(record(scored_at=LATER)), "an overlap"),
    "clearing an overlap": (
        KEYED,
        OVERLAP,
        ADMIN.dump(record(scored_at=LATER, training={"overlap": 0, "data": "data1"})),
        "",
    ),
}


@pytest.mark.parametrize(("guard", "old", "new", "why"), RECORD_WRITES.values(), ids=RECORD_WRITES)
def test_writing_a_record(guard, old, new, why):
    message = refusal(guard.check_version_tags, model(), version(old), version(new))

    assert why in message if why else message == ""


@pytest.mark.parametrize(
    ("old", "new"), [(newer_format(WAIVER), WAIVER), (None, newer_format(WAIVER))]
)
def test_a_waiver_in_a_newer_format_is_neither_replaced_nor_taken(old, new):
    before, after = version(old, WAIVER_TAG), version(new, WAIVER_TAG)

    message = refusal(KEYED.check_version_tags, model(), before, after)

    assert message.endswith("Upgrade candor-registry.")
