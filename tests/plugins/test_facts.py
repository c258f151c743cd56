"""The guarded store keeps facts, on every database."""

import uuid

from candor_registry.gate.schema import facts, tags
from tests.gate import builders
from tests.plugins.team import CI, FAILING, STRANGER, refused
from tests.plugins.test_relatives import BLOCKED, PASS, Versions


def store(team, model, record, signer=CI):
    stored = tags.split_text(facts.tag_of(record), signer.dump(record))
    for key, value in stored.items():
        team.client.set_registered_model_tag(model, key, value)
    return stored


def test_a_long_fact_of_another_model_blocks_and_cannot_be_lost(team):
    versions, other = Versions(team), team.model(governed=False)
    version = versions.new(team.model())
    later = builders.NOON.replace(year=2031)
    fields = {"revision": versions.weights, "files": None, "name": uuid.uuid4().hex * 200}
    failing = builders.record(FAILING, scored_at=later, **fields)

    with refused("not trusted"):
        store(team, other, failing, STRANGER)
    assert versions.verdicts(version) == PASS
    stored = store(team, other, failing)
    for key in stored:
        with refused(""):
            team.client.delete_registered_model_tag(other, key)
    with refused("Only a newer"):
        store(team, other, builders.record(**fields))

    assert len(stored) > 2
    assert versions.verdicts(version) == BLOCKED
