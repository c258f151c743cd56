"""What shows when someone with the stock client edits a history."""

import json
import random

import pytest

from candor_registry.gate.history.changes import Change
from candor_registry.gate.history.reading import verify
from candor_registry.gate.history.writer import HistoryWriter
from candor_registry.gate.schema.history import ENTRY, LINK, StoredEntry
from candor_registry.gate.signing.keys import PrivateKey
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredModel
from tests.history.support import history_of, problems, record_scores, use_keys
from tests.plugins.team import ADMIN, CI, STRANGER, UNSIGNED, Team

TRUST = Trust((ADMIN.key.public, CI.key.public))


class MemoryLog:
    """Entries in a list. A writer sees only the first ``visible`` of them, if that is set."""

    name = "candor-history.m.1"

    def __init__(self):
        self.stored, self.visible = [], None

    def newest_first(self):
        return reversed(self.stored[: self.visible])

    def append(self, tags):
        self.stored.append(StoredEntry(len(self.stored) + 1, dict(tags)))

    def add(self, signer, action="alias", by="someone"):
        model, number = StoredModel("m", {LINK: self.name}), str(len(self.stored))
        writer = HistoryWriter(self, model, TRUST, "command", by, signer)
        writer.add(Change(action, {"subject": number}, number))

    def edit(self, number, *, without=None, **fields):
        tags = self.stored[number - 1].tags
        edited = json.loads(tags[ENTRY]) | fields
        edited.pop(without, None)
        tags[ENTRY] = json.dumps(edited)

    def read(self, trust=TRUST):
        events, found = verify(self.stored, self.name, trust)
        return [each.proof for each in events], [(each.code, each.number) for each in found]


def log_by(*signers):
    log = MemoryLog()
    for signer in signers:
        log.add(signer)
    return log


@pytest.mark.parametrize("seed", range(20))
def test_writers_at_once_raise_no_alarm_and_any_one_change_does(seed):
    pick, log = random.Random(seed), MemoryLog()
    for _ in range(10):
        log.visible = max(len(log.stored) - pick.randrange(4), 0)
        log.add(pick.choice([ADMIN, CI, UNSIGNED]))
    log.visible = None
    log.add(CI)
    proofs, found = log.read()
    assert (found, "none" in proofs, len(proofs)) == ([], False, 11)

    number, way = pick.randrange(1, 11), seed % 3
    if way == 0:
        del log.stored[number - 1]
    else:
        log.edit(number, by="another", without="signature" if way == 1 else None)

    assert log.read()[1] == [("removed" if way == 0 else "edited", number)]


def test_only_a_later_signature_vouches_for_an_unsigned_entry():
    assert log_by(UNSIGNED, UNSIGNED, CI, UNSIGNED, STRANGER).read() == (
        ["sealed", "sealed", "signed", "none", "none"],
        [],
    )


def test_an_edit_shows_without_keys_unless_the_later_entries_are_rewritten_too():
    log = log_by(UNSIGNED, UNSIGNED)
    log.edit(1, by="another")

    assert log.read(Trust())[1] == [("edited", 1)]


def test_an_edited_last_entry_is_not_made_good_by_the_next_one_or_by_a_new_key():
    log = log_by(ADMIN, ADMIN)
    log.edit(2, by="another")
    log.add(CI)

    assert log.read(Trust((CI.key.public,))) == (["sealed", "none", "signed"], [("edited", 2)])


def test_a_last_entry_that_lost_its_signature_shows():
    log = log_by(CI)
    log.add(CI, "evaluation")
    log.edit(2, without="signature")

    assert log.read() == (["signed", "none"], [("unsigned", 2)])


def test_a_score_key_cannot_report_a_waiver():
    log = MemoryLog()
    log.add(CI, "waiver")

    assert log.read() == (["none"], [("edited", 1)])


def test_entries_that_were_renumbered_replayed_or_moved_show():
    log = log_by(CI, CI, CI)
    log.append(log.stored[0].tags)
    assert log.read() == (["signed"] * 3, [])

    log.stored = [log.stored[0], StoredEntry(2, log.stored[2].tags)]
    assert log.read()[1] == [("removed", 2)]

    log.stored, log.name = log.stored[:1], "candor-history.other.1"
    assert log.read()[1] == [("edited", 1)]


def test_an_entry_that_cannot_be_read_is_named_and_writing_goes_on():
    log = log_by(CI, CI, CI)
    log.edit(3, schema=2)
    log.stored[1].tags[ENTRY] = "{"
    log.add(CI)

    assert log.read() == (["signed", "signed"], [("edited", 2), ("newer_format", 3)])
    del log.stored[:2]
    assert log.read()[1][0] == ("removed", 1)


@pytest.fixture
def signed(cli, client, monkeypatch, tmp_path):
    """A model on stock MLflow with three signed entries. Returns the name of its history."""
    team = Team(client.tracking_uri)
    client.create_registered_model("m")
    team.set_policy("m")
    team.version("m")
    use_keys(monkeypatch, tmp_path, CI, ADMIN, CI)
    record_scores("m", "1")
    cli("promote", "models:/m/1", "--alias", "champion")
    assert [each.proof for each in history_of().events] == ["signed"] * 3
    return history_of().stored_in


def test_an_edited_score_shows_and_no_signed_document_can_be_taken_from_an_entry(
    cli, client, signed
):
    stored = client.get_prompt_version(signed, 3).tags
    [key] = [key for key, value in stored.items() if '"scored_at"' in value]
    assert "signature" not in stored[key]
    client.set_prompt_version_tag(signed, 3, key, stored[key].replace("0.3", "0.2"))

    shown = cli("history", "--model", "m", expect=1).out

    assert "Entry 3 cannot be trusted" in shown
    assert "0.200" not in shown


def test_a_removed_last_entry_shows_as_a_missing_record_and_then_as_a_gap(cli, client, signed):
    client.delete_prompt_version(signed, "3")
    assert (history_of().events[-1].entry.via, problems()) == ("found", [])

    cli("promote", "models:/m/1", "--alias", "next")

    assert problems() == [("removed", 3)]


def test_a_removed_history_shows(client, signed):
    for number in "123":
        client.delete_prompt_version(signed, number)

    assert problems() == [("removed", None)]


def test_resign_carries_the_history_over_to_a_new_key(cli, signed, monkeypatch, tmp_path):
    new = Signer(PrivateKey.generate("score"))
    use_keys(monkeypatch, tmp_path, None, ADMIN, new)
    assert problems() == [("unsigned", 2)]

    use_keys(monkeypatch, tmp_path, new, ADMIN, CI, new)
    assert "Sealed the history of 1 model" in cli("resign").out
    assert "Sealed" not in cli("resign").out
    use_keys(monkeypatch, tmp_path, None, ADMIN, new)

    assert [each.proof for each in history_of().events] == [*["sealed"] * 3, "signed"]
    assert "signed with a new key" in cli("history", "--model", "m").out
