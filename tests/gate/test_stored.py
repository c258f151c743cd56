"""What the records of other versions, and tags that cannot be used, do to a verdict."""

from datetime import timedelta
from itertools import permutations

import pytest

from candor_registry._utils.stored_json import NewerFormatError
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Files
from candor_registry.gate.schema.waiver import VersionName, Waiver
from candor_registry.gate.signing.keys import PrivateKey
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredVersion, check_not_newer, judge
from tests.gate.builders import FILES, NOON, policy, record, waiver

FAILING = {"A": {"score": 0.6}}
OVERLAP, CLEAR = ({"overlap": count, "data": "data1"} for count in (2, 0))
ELSEWHERE = Files(location="s3://bucket/two", digest="d2")
UNSIGNED = Signer()


def scored(minute, findings=None, signer=UNSIGNED, **fields):
    return signer.dump(record(findings, scored_at=NOON + timedelta(minutes=minute), **fields))


def newer_format(text):
    return text.replace('"schema":1', '"schema":9')


def judged(own_tags, *related, keys=()):
    version = StoredVersion(FILES.location, own_tags, related_records=related)
    return judge(policy(), version, Trust(keys))


RELATED = {
    "a newer failure of a copy": ([scored(1, FAILING)], False),
    "a newer failure of a duplicate": ([scored(1, FAILING, files=ELSEWHERE)], False),
    "an older failure": ([scored(-1, FAILING)], True),
    "a failure of other weights": ([scored(1, FAILING, files=ELSEWHERE, revision="x")], True),
    "a failure with other settings": ([scored(1, FAILING, settings={"pooling": "max"})], True),
    "a failure on other data": ([scored(1, FAILING, data="data2")], True),
    "a failure, then a pass": ([scored(1, FAILING), scored(2)], True),
    "a pass, then a failure": ([scored(1), scored(2, FAILING)], False),
    "a failure and a pass at once": ([scored(1), scored(1, FAILING)], False),
    "a failure, then a pass on other data": ([scored(1, FAILING), scored(2, data="data2")], False),
    "an older overlap": ([scored(-1, training=OVERLAP)], False),
    "an older overlap on other data": ([scored(-1, training=OVERLAP, data="data2")], True),
    "an overlap with other settings": ([scored(1, training=OVERLAP, settings={"a": 1})], False),
    "an overlap, then no list": ([scored(1, training=OVERLAP), scored(2)], False),
    "an overlap, then a clear list": (
        [scored(-2, training=OVERLAP), scored(-1, training=CLEAR)],
        True,
    ),
    "an overlap and a clear list at once": (
        [scored(-1, training=OVERLAP), scored(-1, training=CLEAR)],
        False,
    ),
}


@pytest.mark.parametrize(("related", "passes"), RELATED.values(), ids=RELATED)
def test_a_passing_version_beside(related, passes):
    for order in permutations(related):
        decision = judged({tags.RECORD: scored(0)}, *order)

        assert decision.passed == passes
        assert passes or (decision.block_reason.kind, decision.findings) == ("superseded", {})


@pytest.mark.parametrize(("minute", "passes"), [(-1, True), (1, False)])
def test_its_own_clear_list_outweighs_only_an_older_overlap(minute, passes):
    own = {tags.RECORD: scored(0, training=CLEAR)}

    assert judged(own, scored(minute, training=OVERLAP)).passed == passes


def test_a_newer_pass_elsewhere_does_not_lift_a_block():
    assert judged({tags.RECORD: scored(0, FAILING)}, scored(1)).blocking == ["A"]


def test_an_untrusted_pass_does_not_hide_a_trusted_failure():
    ci = Signer(PrivateKey.generate("score"))
    own, keys = {tags.RECORD: scored(0, signer=ci)}, (ci.key.public,)

    assert judged(own, scored(1, FAILING), keys=keys).passed
    assert not judged(own, scored(1, FAILING, ci), scored(2), keys=keys).passed


@pytest.mark.parametrize(
    ("text", "kind"),
    [("", "superseded"), (scored(1)[:-5], "superseded"), (newer_format(scored(1)), "newer_format")],
    ids=["empty", "cut", "newer"],
)
def test_a_related_record_that_cannot_be_read_blocks(text, kind):
    decision = judged({tags.RECORD: scored(0)}, text)

    assert (decision.passed, decision.block_reason.kind) == (False, kind)


@pytest.mark.parametrize("own", [{}, {tags.RECORD: scored(0)}], ids=["unscored", "scored"])
def test_a_waiver_of_the_whole_version_covers_its_relatives(own):
    waived = {**own, tags.WAIVER: UNSIGNED.dump(waiver(None))}

    assert judged(waived, scored(1, training=OVERLAP)).passed


@pytest.mark.parametrize("text", ["{", UNSIGNED.dump(waiver(None))], ids=["damaged", "misplaced"])
def test_a_waiver_that_cannot_be_used_is_ignored_and_named(text):
    key = tags.waiver_tag("A")

    decision = judged({tags.RECORD: scored(0, FAILING), key: text})

    assert not decision.passed
    assert [(each.code, each.subject) for each in decision.notes] == [("waiver_unreadable", key)]


def test_only_a_newer_format_is_kept_from_being_overwritten():
    text = UNSIGNED.dump(waiver())
    for replaceable in (None, "{", text):
        check_not_newer(Waiver, replaceable)

    with pytest.raises(NewerFormatError):
        check_not_newer(Waiver, newer_format(text))


@pytest.mark.parametrize(
    ("issued_on", "hours_older", "is_copy", "was_issued"),
    [
        (("m", "1"), 1, True, True),
        (("renamed", "1"), 1, False, True),
        (("renamed", "2"), 1, False, False),
        (("original", "1"), 1, True, False),
        (("original", "1"), -1, False, False),
    ],
)
def test_a_waiver_is_a_versions_own_by_name_or_after_a_rename(
    issued_on, hours_older, is_copy, was_issued
):
    model, number = issued_on
    version = StoredVersion(
        FILES.location,
        {},
        name=VersionName(model="m", number="1"),
        created_at=NOON - timedelta(hours=hours_older),
        is_copy=is_copy,
    )

    assert version.was_issued(waiver(issued_on={"model": model, "number": number})) == was_issued
