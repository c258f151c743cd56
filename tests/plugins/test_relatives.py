"""The commands and the server find the same relatives among records that have no facts."""

import uuid

import pytest
from mlflow.exceptions import MlflowException

from candor_registry.gate.schema import tags
from candor_registry.registry.client import open_registry
from tests.gate.builders import NOON
from tests.plugins.team import FAILING, Team, new_location, record_text, waiver_text


class Versions:
    """Passing versions of one new encoder, which tests then score again."""

    def __init__(self, team):
        self.team, self.weights = team, uuid.uuid4().hex

    def new(self, model, *, run=True, **fields):
        location, fields = new_location(), {"revision": self.weights, **fields}
        return self.team.client.create_model_version(
            model,
            location,
            run_id=uuid.uuid4().hex if run else None,
            tags={tags.RECORD: record_text(location, **fields)},
        )

    def copy(self, version, model):
        return self.team.client.copy_model_version(uri_of(version), model)

    def rescore(self, version, findings=FAILING, *, minute=1, **fields):
        client, fields = self.team.client, {"revision": self.weights, **fields}
        location = client.get_model_version_download_uri(version.name, str(version.version))
        text = record_text(location, findings, minute=minute, **fields)
        client.set_model_version_tag(version.name, str(version.version), tags.RECORD, text)

    def verdicts(self, version):
        """Return the client's verdict and the server's."""
        with open_registry() as registry:
            client = registry.judge(registry.resolve(uri_of(version))).verdict
        try:
            self.team.client.set_registered_model_alias(version.name, "live", version.version)
        except MlflowException as error:
            if "CANDOR gate: " not in error.message:
                raise
            return client, "blocked"
        return client, "pass"


PASS, BLOCKED, ONLY_THE_SERVER_BLOCKS = ("pass",) * 2, ("blocked",) * 2, ("pass", "blocked")


def uri_of(version):
    return f"models:/{version.name}/{version.version}"


@pytest.fixture
def versions(team):
    return Versions(team)


def test_copies_and_duplicates_follow_the_newest_record(team, versions):
    model = team.model()
    original, duplicate = versions.new(model), versions.new(model)
    related = [original, duplicate, versions.copy(original, team.model())]
    unrelated = [
        versions.new(model, revision="other"),
        versions.new(model, settings={"pooling": "max"}),
        versions.new(team.model()),
    ]

    versions.rescore(duplicate)
    assert [versions.verdicts(each) for each in related] == [BLOCKED] * 3
    assert [versions.verdicts(each) for each in unrelated] == [PASS] * 3

    versions.rescore(related[2], None, minute=2)
    assert [versions.verdicts(each) for each in related] == [PASS, BLOCKED, PASS]


def test_without_a_revision_only_copies_are_related(team, versions):
    model = team.model()
    original, other = versions.new(model, revision=None), versions.new(model, revision=None)
    copy = versions.copy(original, team.model())

    versions.rescore(original, revision=None)

    assert (versions.verdicts(copy), versions.verdicts(other)) == (BLOCKED, PASS)


def test_an_overlap_of_the_original_blocks_a_copy_that_was_scored_later(team, versions):
    original = versions.new(team.model())
    copy = versions.copy(original, team.model())

    versions.rescore(original, None, training={"overlap": 1, "data": "data1"})
    versions.rescore(copy, None, minute=2)

    assert versions.verdicts(copy) == BLOCKED


@pytest.mark.parametrize("original_is", ["deleted", "without a run", "without a policy"])
def test_a_blocked_original_blocks_its_copy(team, versions, original_is):
    model = team.model(governed=original_is != "without a policy")
    original = versions.new(model, run=original_is != "without a run")
    copy = versions.copy(original, team.model())

    versions.rescore(original)
    if original_is == "deleted":
        team.client.delete_model_version(model, original.version)

    assert versions.verdicts(copy) == (
        ONLY_THE_SERVER_BLOCKS if original_is == "deleted" else BLOCKED
    )


def test_sharing_a_run_does_not_relate_versions_of_two_models(team, versions):
    version, location = versions.new(team.model()), new_location()
    failing = record_text(location, FAILING, minute=1, revision=versions.weights)

    team.client.create_model_version(
        team.model(), location, run_id=version.run_id, tags={tags.RECORD: failing}
    )

    assert versions.verdicts(version) == PASS


def test_the_client_finds_an_unreadable_original_by_its_run(client):
    versions = Versions(team := Team(client.tracking_uri))
    original = versions.new(team.model())
    copy = versions.copy(original, team.model())

    client.set_model_version_tag(original.name, original.version, tags.RECORD, "{")

    assert versions.verdicts(copy)[0] == "blocked"


def test_a_waiver_in_format_1_counts_while_the_version_it_was_issued_on_holds_it(team, versions):
    client, key = team.client, tags.waiver_tag("A")
    original = versions.new(team.model())
    location = client.get_model_version_download_uri(original.name, str(original.version))

    def waive(version, issued_at):
        text = waiver_text(location, issued_at=issued_at)
        client.set_model_version_tag(version.name, str(version.version), key, text)

    versions.rescore(original)
    waive(original, NOON.replace(year=2000))
    middle = versions.copy(original, team.model())
    last = versions.copy(middle, team.model())
    client.delete_model_version(middle.name, str(middle.version))
    assert versions.verdicts(last) == PASS

    client.delete_model_version(original.name, str(original.version))
    assert versions.verdicts(last) == BLOCKED

    waive(last, NOON.replace(year=2900))
    assert versions.verdicts(last) == PASS
