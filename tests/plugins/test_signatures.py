"""With keys, someone who can edit tags still cannot promote."""

from datetime import date

import pytest

from candor_registry.gate.schema import tags
from tests.plugins.team import (
    CI,
    FAILING,
    STRANGER,
    UNSIGNED,
    new_location,
    record_text,
    refused,
    waiver_text,
)


@pytest.fixture
def blocked(team):
    """A model's name, and the number and the location of its blocked version."""
    name = team.model()
    return name, *team.version(name, FAILING, minute=5)


def test_edited_tags_and_records(team, blocked):
    name, number, location = blocked
    record = team.client.get_model_version(name, number).tags[tags.RECORD]

    team.client.set_model_version_tag(name, number, tags.VERDICT, "pass")
    team.client.set_model_version_tag(name, number, "candor.score.A", "0.1000")
    for text, why in {
        record.replace('"score":0.61', '"score":0.1'): "changed after it was signed",
        record_text(location, signer=UNSIGNED, minute=9): "not signed",
        record_text(location, signer=STRANGER, minute=9): "not trusted",
        "": "damaged",
    }.items():
        with refused(why):
            team.client.set_model_version_tag(name, number, tags.RECORD, text)

    team.assert_unpromotable(name, number, "A scores 0.610")


def test_a_passing_record_on_other_files(team, blocked):
    name, number, _ = blocked
    passing = {tags.RECORD: record_text(new_location(), minute=9)}

    with refused("other files"):
        team.client.set_model_version_tag(name, number, tags.RECORD, passing[tags.RECORD])
    with refused("other files"):
        team.client.create_model_version(name, new_location(), tags=passing)

    # A model with no policy takes any tag, but a policy set later does not believe it.
    later = team.model(governed=False)
    team.client.create_model_version(later, new_location(), tags=passing)
    with refused("other files"):
        team.client.copy_model_version(f"models:/{later}/1", name)
    team.set_policy(later)
    team.assert_unpromotable(later, "1", "other files")
    team.assert_unpromotable(name, number)


def test_an_older_record_put_back(team, blocked):
    name, number, location = blocked
    older = record_text(location, minute=1)

    with refused("Only a newer record"):
        team.client.set_model_version_tag(name, number, tags.RECORD, older)
    with refused("cannot be deleted"):
        team.client.delete_model_version_tag(name, number, tags.RECORD)
    team.assert_unpromotable(name, number)

    team.client.delete_model_version(name, number)
    at_creation = team.client.create_model_version(name, location, tags={tags.RECORD: older})
    team.assert_unpromotable(name, at_creation.version, "newer record.*A scores 0.610")
    later = team.client.create_model_version(name, location).version
    team.client.set_model_version_tag(name, later, tags.RECORD, older)
    team.assert_unpromotable(name, later, "newer record")


def test_a_waived_record_from_before_a_training_overlap_was_known(team):
    name = team.model()
    _, location = team.version(name, minute=5, training={"overlap": 2, "data": "data1"})
    older = {tags.RECORD: record_text(location, FAILING)}

    twin = team.client.create_model_version(name, location, tags=older).version
    team.client.set_model_version_tag(name, twin, "candor.waiver.A", waiver_text(location))

    team.assert_unpromotable(name, twin, "newer record.*trained on 2 patients")


def test_loosened_deleted_older_and_wrongly_signed_policies(team):
    name = team.model()
    loose = team.client.get_registered_model(name).tags[tags.POLICY]
    team.set_policy(name, serial=2, max_score=0.2)
    strict = team.client.get_registered_model(name).tags[tags.POLICY]
    number, _ = team.version(name)

    with refused("changed after it was signed"):
        edited = strict.replace('"max_score":0.2', '"max_score":0.5')
        team.client.set_registered_model_tag(name, tags.POLICY, edited)
    with refused("cannot be deleted"):
        team.client.delete_registered_model_tag(name, tags.POLICY)
    with refused("only a later one"):
        team.client.set_registered_model_tag(name, tags.POLICY, loose)
    with refused("may sign only records"):
        team.set_policy(name, serial=3, signer=CI)
    with refused("not signed"):
        team.set_policy(name, serial=3, signer=UNSIGNED)
    with refused("signed for another model"):
        team.set_policy(name, serial=3, model="another")
    with refused("signed for another model"):
        team.client.create_registered_model(f"{name}-twin", tags={tags.POLICY: loose})

    team.assert_unpromotable(name, number, "the limit")


def test_forged_expired_and_misplaced_waivers(team, blocked):
    name, number, location = blocked
    expired = waiver_text(location, until=date(2020, 1, 1))
    bad = {
        waiver_text(location, signer=UNSIGNED): "not signed",
        waiver_text(location, signer=CI): "may sign only records",
        waiver_text(location, None, signer=STRANGER): "not trusted",
        expired.replace("2020", "2999"): "changed after it was signed",
        waiver_text(new_location()): "other files",
    }

    for text, why in bad.items():
        with refused(why):
            team.client.set_model_version_tag(name, number, "candor.waiver.A", text)
    team.client.set_model_version_tag(name, number, "candor.waiver.A", expired)
    team.assert_unpromotable(name, number, "expired after 2020-01-01")

    at_creation = {f"candor.waiver.{index}": text for index, text in enumerate(bad)}
    at_creation[tags.RECORD] = record_text(location, FAILING, minute=5)
    twin = team.client.create_model_version(name, location, tags=at_creation)
    team.assert_unpromotable(name, twin.version, "A scores 0.610")


def test_a_rename_does_not_shed_the_policy(team, blocked):
    name, number, _ = blocked

    team.client.rename_registered_model(name, f"{name}-renamed")

    team.assert_unpromotable(f"{name}-renamed", number, "signed for another model")


def test_a_protected_model_cannot_be_replaced(team):
    name, stand_in = team.model("prod"), team.model(governed=False)
    number, _ = team.version(name, FAILING)

    with refused("protected and cannot be deleted"):
        team.client.delete_registered_model(name)
    with refused("protected and cannot be renamed"):
        team.client.rename_registered_model(name, "elsewhere")
    with refused("protected name"):
        team.client.rename_registered_model(stand_in, "PROD-new")
    team.assert_unpromotable(name, number)

    bare = team.model("prod", governed=False)
    team.assert_unpromotable(bare, team.version(bare)[0], "no policy")


def test_nothing_can_hide_from_audit_as_a_prompt(team, blocked):
    name, number, _ = blocked
    mark = {"name": name, "key": "mlflow.prompt.is_prompt", "value": "true"}

    for response in (
        team.http("POST", "registered-models/set-tag", **mark),
        team.http("POST", "model-versions/set-tag", version=number, **mark),
    ):
        assert "cannot be marked as a prompt" in response.json()["message"]


def test_the_client_learns_what_only_the_server_was_told(cli, study, team):
    name = team.model("prod", governed=False)
    team.client.set_registered_model_alias(name, "candidate", team.version(name, scored=False)[0])

    assert "no policy" in cli("audit", "--model", name, expect=1).out
    assert "CANDOR_TRUSTED_KEYS" in cli("register", "--model", name, "--rescore", expect=2).err
