"""What new scores take over from earlier runs, so that omitting a training list hides nothing."""

from dataclasses import dataclass, replace
from datetime import timedelta

from candor_registry._utils.best_effort import best_effort
from candor_registry.errors import pluralise
from candor_registry.gate.facts import StoredFact, facts_in, newest_training, open_readable
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.documents import BadDocumentError, NewerFormatError
from candor_registry.gate.schema.facts import TrainingFact
from candor_registry.gate.schema.record import FORMAT_2_START, Record, Tries
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.superseded import unreadable_fact
from candor_registry.notices import Notice
from candor_registry.registry.client import Model, Registry, Version
from candor_registry.registry.facts import tried_twice, write_fact
from candor_registry.registry.versions.lookup import last_record


def with_earlier_runs(
    registry: Registry, model: str, record: Record, version: Version | None
) -> Record:
    """Return the record with the training check, the name and the try of earlier runs."""
    history = TrainingHistory.read(registry, model, record, version)
    check = history.in_force()
    earlier = last_record(version.tags) if version else None
    name = record.name or (earlier.name if earlier else None)
    update = {"training": check.check if check else None, "name": name}
    return record.model_copy(update={**update, "tries": _tries(record, version, registry.trust)})


def replaced_overlap(registry: Registry, model: str, record: Record) -> list[Notice]:
    """Return a notice if the record's list is clean, but the last one for its weights was not."""
    if record.training is None or record.training.overlap:
        return []
    unlisted = record.model_copy(update={"training": None})
    history = replace(TrainingHistory.read(registry, model, record, None), record=unlisted)
    before = history.in_force()
    if not (before and before.overlap and before.data == record.data):
        return []
    text = (
        f"The last training list for these weights held {pluralise(before.overlap, 'patient')} "
        "of this data, and this one, which replaces it, holds none. Make sure that it is complete."
    )
    return [Notice("overlap_replaced", text, record.encoder, overlap=before.overlap)]


def store_training(
    registry: Registry,
    signer: Signer,
    model: str,
    record: Record,
    version: Version | None,
    *,
    needs_key: bool,
) -> None:
    """Store the record's training check, or an overlap that it inherits, as a fact."""
    if record.data is None:
        return

    def store() -> None:
        TrainingHistory.read(registry, model, record, version).store(signer)

    if needs_key:
        tried_twice(registry, store)
    elif record.training:
        # A module or a file of embeddings needs no key, and without one leaves no fact.
        with best_effort("store the training check"), registry.connection.translate_errors():
            signer.check(TrainingFact.kind, registry.trust)
            store()


def _tries(record: Record, version: Version | None, trust: Trust) -> Tries | None:
    """Keep the version's place among the tries, which for a copy is that of its original."""
    earlier = version.record(trust) if version else None
    if not (isinstance(earlier, Record) and earlier.tries and record.tries):
        return record.tries
    if (earlier.identity, earlier.data) != (record.identity, record.data):
        return record.tries
    return Tries(number=earlier.tries.number, total=max(earlier.tries.total, record.tries.total))


@dataclass(frozen=True)
class TrainingHistory:
    """All that the registry holds about the training patients of a record's weights."""

    registry: Registry
    model: Model | None
    record: Record
    """The new scores. They have a training check only if this run was given a list."""
    stored: list[StoredFact]
    """Every model's facts about these weights on the record's data."""
    earlier: list[Record]
    """The records of these weights in the model, and those of the version's copies."""
    keys: list[str]
    """What the weights are known as: their digest, and their revision for format 1 records."""

    @classmethod
    def read(
        cls, registry: Registry, name: str, record: Record, version: Version | None
    ) -> "TrainingHistory":
        """Read the history of the record's weights. ``version`` is where the record will go."""
        model = registry.find_model(name)
        if not registry.connection.exists:
            return cls(registry, model, record, [], [], [])
        search = registry.search()
        revision = record.version_encoder.revision  # a list given for a file alone clears nothing
        known_as = list(dict.fromkeys(filter(None, (record.weights, revision))))
        by_key = {key: search.facts_under(facts.training_tag(key, record.data)) for key in known_as}
        stored = [fact for key in known_as for fact in by_key[key]]
        scores = search.facts_under(facts.scores_tag(record.identity, record.data))
        # The model's own facts may be damaged if this run writes them again.
        rewritten = [*scores, *(stored if record.training else ())]
        _check_readable([*scores, *stored], [each for each in rewritten if each.model == name])

        found = [each for key in known_as for each in search.mentioning(key)]
        own_tags = [each.tags for each in found if each.name == name]
        earlier = [
            *filter(None, map(last_record, [*own_tags, version.tags if version else {}])),
            *(version.other_records(registry.trust) if version else ()),
        ]
        in_format_1 = any(not each.tags[tags.RECORD].startswith(FORMAT_2_START) for each in found)
        keys = [key for key in known_as if key == record.weights or in_format_1 or by_key[key]]
        return cls(registry, model, record, stored, earlier, keys)

    def in_force(self) -> TrainingFact | None:
        """Return this run's check, or else the newest on this data, or else the strictest other."""
        record, trust = self.record, self.registry.trust
        newest = newest_training(self.stored, trust)
        if record.training:
            # Dated after all earlier ones, even if another machine's clock was ahead.
            times = [facts.time_of(each) for each in open_readable(self.stored, trust)]
            latest = max([record.scored_at, *(time + timedelta(milliseconds=1) for time in times)])
            return _check_in(record.model_copy(update={"scored_at": latest}))
        checks = [_check_in(each) for each in self.earlier if each.training]
        if newest:
            # A record in format 1 has no fact to stand for it.
            unknown = [each for each in self.earlier if each.training and not each.weights_digest]
            later = [_check_in(each) for each in unknown if each.scored_at > newest.checked_at]
            checks = [newest, *later]
        else:
            checks += self._on_other_data()
        return max(checks, key=lambda each: (each.data == record.data, each.overlap), default=None)

    def _on_other_data(self) -> list[TrainingFact]:
        """Return the model's own checks on its earlier data, which ask for the list again."""
        name, model_tags = (self.model.name, self.model.tags) if self.model else ("", {})
        prefixes = map(facts.training_prefix, self.keys)
        stored = [each for prefix in prefixes for each in facts_in(name, model_tags, prefix)]
        checks = (each for each in open_readable(stored, Trust()) if isinstance(each, TrainingFact))
        return [each for each in checks if each.data != self.record.data]

    def store(self, signer: Signer) -> None:
        """Store this run's check, or an inherited overlap, as a fact of the model."""
        check, trust = self.in_force(), self.registry.trust
        if self.model is None or check is None or check.data != self.record.data:
            return
        if not (self.record.training or check.overlap):
            return
        for weights in self.keys:
            fact = check.model_copy(update={"weights": weights})
            everywhere = [each for each in self.stored if each.key == facts.tag_of(fact)]
            here = [each for each in everywhere if each.model == self.model.name]
            # A run that repeats what the model says already, and what counts, writes nothing.
            held = [newest_training(each, trust) for each in (here, everywhere)]
            if not (open_readable(here, trust) and all(h and h.check == fact.check for h in held)):
                write_fact(self.registry, signer, self.model, fact)


def _check_readable(stored: list[StoredFact], replaced: list[StoredFact]) -> None:
    """Raise for a fact in a newer format, and for a damaged one that is not ``replaced``."""
    for fact in stored:
        block = unreadable_fact([fact])
        if block and block.kind == "newer_format":
            raise NewerFormatError(block.reason)
        if block and fact not in replaced:
            raise BadDocumentError(block.reason)


def _check_in(record: Record) -> TrainingFact:
    assert record.training is not None
    return TrainingFact(
        weights=record.weights or "", checked_at=record.scored_at, **record.training.model_dump()
    )
