"""A stored history still verifies, and says the same."""

import json

from candor_registry.gate.history.reading import verify
from candor_registry.gate.history.wording import who
from candor_registry.gate.schema.history import StoredEntry, subject_key
from candor_registry.gate.signing.keys import load_public_keys
from candor_registry.gate.signing.trust import Trust
from tests.formats.frozen import SAMPLES


def test_a_history_in_format_1():
    sample = json.loads((SAMPLES / "history/entries.json").read_bytes())
    stored = [StoredEntry(number, tags) for number, tags in enumerate(sample["entries"], start=1)]
    trust = Trust(load_public_keys(str(SAMPLES / "history/history.pub"), "KEYS"))

    events, problems = verify(stored, sample["history"], trust)

    assert [each.entry.action for each in events] == ["policy", "evaluation", "waiver", "alias"]
    assert (problems, {each.proof for each in events}) == ([], {"signed"})
    promotion = events[-1]
    assert (who(promotion), promotion.numbers) == ("ci-bot (as pipeline)", (4, 5))
    assert (promotion.decision.verdict, len(promotion.waivers)) == ("pass", 1)
    assert subject_key("@champion") in stored[-1].tags
