"""Read a history as the command does, and write to one as the commands do."""

from candor_registry.gate.history import changes
from candor_registry.gate.schema import tags
from candor_registry.registry.client import open_registry
from candor_registry.registry.history import recording
from candor_registry.registry.history.reading import read_history
from tests.plugins.team import write_trusted_keys


def history_of(name="m"):
    with open_registry() as registry:
        return read_history(registry, name)


def story(name="m", *fields):
    """Return each event's action and version, with these further fields of its entry."""
    found = history_of(name)
    assert found.problems == []
    return [
        tuple(getattr(event.entry, field) for field in ("action", "version", *fields))
        for event in found.events
    ]


def problems(name="m"):
    return [(each.code, each.number) for each in history_of(name).problems]


def use_keys(monkeypatch, folder, signer, *trusted):
    monkeypatch.setenv("CANDOR_TRUSTED_KEYS", write_trusted_keys(folder / "client-keys", *trusted))
    monkeypatch.setenv("CANDOR_SIGNING_KEY", signer.key.text() if signer else "")


def record_scores(name, number):
    """Add the entry that `evaluate` adds for the record that a version holds."""
    with open_registry() as registry:
        version = registry.version(name, number)
        change = changes.document_set(number, tags.RECORD, version.tags[tags.RECORD])
        recording.record(registry, name, change, version)
