"""Count the distinct encoders that were tried on one model and data set.

Each try is a model tag that holds its number. It is not signed, since a file of embeddings is a
try too and needs no key.
"""

import re
from collections.abc import Iterable, Mapping

from candor_registry.gate.schema import facts
from candor_registry.gate.schema.record import Record, Tries
from candor_registry.identity import EncoderIdentity
from candor_registry.notices import Notice

PENDING = "pending"
"""The value of a try that counts already, and has no number yet."""

TRIES_NOT_STORED = Notice(
    "tries_not_stored",
    "max_tries counts only this run's candidates, since only a model with a policy keeps its "
    "tries. To count them across runs, first use `candor-registry register --model NAME`.",
)


def try_number(value: str | None) -> int | None:
    """Return the number in a try's tag, or None if it has none."""
    return int(value) if value and re.fullmatch(r"[1-9][0-9]{0,8}", value) else None


class TryCounter:
    """Numbers a run's candidates in memory, after the tries that it is told of."""

    def __init__(self, data: str | None) -> None:
        self.data = data
        self._prefix = facts.try_prefix(data)
        self.numbers: dict[str, int | None] = {}
        """Each try's number, by the key of its tag."""
        self._expected: set[str] = set()

    def is_try(self, key: str) -> bool:
        """Return whether a model's tag counts a try on this data."""
        return key.startswith(self._prefix)

    def read(self, model_tags: Mapping[str, str]) -> None:
        """Take in the tries that a model has stored. Their numbers replace those in memory."""
        for key in filter(self.is_try, model_tags):
            self.numbers[key] = try_number(model_tags[key]) or self.numbers.get(key)

    def expect(self, identities: Iterable[EncoderIdentity]) -> None:
        """Add the candidates that are still to be scored to the total."""
        self._expected.update(facts.try_tag(each, self.data) for each in identities)

    def count(self, identity: EncoderIdentity) -> Tries:
        """Return this encoder's place, which is the next one unless it was tried before."""
        key = facts.try_tag(identity, self.data)
        number = self.numbers.setdefault(key, None) or len(self.numbers)
        self.numbers[key] = number
        return Tries(number=number, total=max(number, len(self._expected.union(self.numbers))))

    def numbered(self, record: Record) -> Record:
        """Return the record with its encoder's place among the tries."""
        return record.model_copy(update={"tries": self.count(record.identity)})
