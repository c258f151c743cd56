"""What the guarded server adds to a model's history, in the transaction of the change itself."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial

from flask import g, has_request_context
from mlflow.exceptions import MlflowException
from mlflow.prompt import constants as prompt

from candor_mlflow.history_rows import HistoryStore
from candor_registry.gate.decision import Decision
from candor_registry.gate.history import changes
from candor_registry.gate.history.changes import Change
from candor_registry.gate.history.entries import Basis
from candor_registry.gate.history.writer import HistoryWriter, last_holder, summary
from candor_registry.gate.relatives import with_relatives
from candor_registry.gate.schema import history
from candor_registry.gate.schema.history import StoredEntry
from candor_registry.gate.schema.names import PROMOTED_STAGES
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion


def authenticated_user() -> str | None:
    """Return who made this request, if MLflow's basic-auth app has said so."""
    return g.get("mlflow_authenticated_user") if has_request_context() else None


class ServerLog:
    """The server's `HistoryLog`. Use it while the model's lock is held."""

    def __init__(self, store: HistoryStore, model: StoredModel) -> None:
        self._store, self._model = store, model
        self.name = history.history_name(model.name, store.created_at(model.name), model.tags)
        self._read = cache(partial(store.stored_entry, self.name))

    def _last(self, key: str, *before: int) -> StoredEntry | None:
        number = self._store.last_number(self.name, key, *before)
        return None if number is None else self._read(number)

    def entry(self, number: int) -> StoredEntry | None:
        found = self._last(history.ENTRY, number + 1)
        return found if found and found.number == number else None

    def newest_first(self) -> Iterator[StoredEntry]:
        found = self._last(history.ENTRY)
        while found:
            yield found
            found = self._last(history.ENTRY, found.number)

    def last_about(self, subject: str) -> StoredEntry | None:
        return self._last(history.subject_key(subject))

    def append(self, tags: Mapping[str, str]) -> None:
        as_prompt = {
            prompt.IS_PROMPT_TAG_KEY: "true",
            prompt.PROMPT_TYPE_TAG_KEY: prompt.PROMPT_TYPE_TEXT,
            prompt.PROMPT_TEXT_TAG_KEY: summary(tags),
        }
        linked = self._model.tags.get(history.LINK) == self.name
        self._store.add_entry(self._model.name, self.name, {**tags, **as_prompt}, linked=linked)


class ServerHistory:
    """Records the changes to one model. For a model without a policy it does nothing."""

    def __init__(self, store: HistoryStore, model: StoredModel, trust: Trust) -> None:
        self._store, self._model, self._trust = store, model, trust

    @cached_property
    def _own_writer(self) -> HistoryWriter:
        return self._writer(self._model)

    def _writer(self, model: StoredModel) -> HistoryWriter:
        log = ServerLog(self._store, model)
        return HistoryWriter(log, model, self._trust, "server", authenticated_user())

    def _locate(self, number: str) -> StoredVersion:
        version, _ = self._store.stored_version(self._model.name, number)
        return with_relatives(version, self._model.name, self._store)

    def last_holder(self, alias: str) -> tuple[StoredVersion, str] | None:
        """Return the version that held the alias last and its number, unless it is deleted."""
        if number := last_holder(self._own_writer.log, alias, self._trust):
            with suppress(MlflowException):  # a database's fault is no such error yet
                return self._locate(number), number
        return None

    def add(
        self, change: Change, version: StoredVersion | None = None, decision: Decision | None = None
    ) -> None:
        """Record a change. Without a ``version``, the change's own is read."""
        if self._model.has_policy:
            if version is None and change.version:
                version = self._locate(change.version)
            self._own_writer.add(change, Basis.of(self._model, version, self._trust, decision))

    def keep(self, present: list[Change]) -> None:
        """Store each part of this state that no entry holds."""
        if self._model.has_policy:
            self._own_writer.keep(present, self._locate)

    def before_tag(self, number: str, version: StoredVersion, key: str) -> None:
        """Keep a version's state if a write to this tag could replace one of its documents."""
        if changes.is_document(key.casefold()):
            self.keep(self._state_of(number, version, key))

    def _state_of(self, number: str, version: StoredVersion, *keys: str) -> list[Change]:
        name = self._model.name
        aliases, stage = self._store.all_aliases(name), self._store.stages(name).get(number)
        return changes.state_of(number, version.tags, aliases, stage, keys)

    def policy_changed(self, after: StoredModel) -> None:
        """Record the policy, if it is not the one that the model had before."""
        old, new = changes.policy_set(self._model.tags), changes.policy_set(after.tags)
        if old == new:
            return
        name, state = after.name, [old]
        staged = [n for n, stage in self._store.stages(name).items() if stage in PROMOTED_STAGES]
        for number in sorted({*self._store.all_aliases(name).values(), *staged}, key=int):
            state += self._state_of(number, self._store.stored_version(name, number)[0])
        self.keep(state)
        if not (writer := self._writer(after)).is_recorded(new):
            writer.add(new)

    def documents_changed(self, number: str, before: StoredVersion, after: StoredVersion) -> None:
        """Record each record or waiver that was set, replaced or deleted."""
        for key in sorted(filter(changes.is_document, {*before.tags, *after.tags})):
            old = before.tags.get(key)
            change = changes.document_set(number, key, after.tags.get(key), old)
            if change.changes != changes.document_set(number, key, old).changes:
                self.add(change)

    def alias_changed(
        self,
        alias: str,
        holders: Mapping[str, int],
        new: tuple[StoredVersion, str] | None,
        decision: Decision | None = None,
    ) -> None:
        """Record a move to the ``new`` version, or a removal. ``holders`` are from before it."""
        version, number = new or (None, None)
        spelling, held = next(iter(holders.items()), (alias, None))
        previous = None if held is None else str(held)
        if number != previous:
            self.keep([changes.alias_set(spelling, previous)])
            self.add(changes.alias_set(spelling, number, previous), version, decision)

    def stages_changed(self, before: Mapping[str, str]) -> None:
        """Record each version whose stage changed, since a move can archive others."""
        after = self._store.stages(self._model.name)
        for number in sorted({*before, *after}, key=int):
            if (old := before.get(number)) != after.get(number):
                self.keep([changes.stage_set(number, old)])
                self.add(changes.stage_set(number, after.get(number), old))

    def version_made(
        self, number: str, version: StoredVersion, original: tuple[str, str | None] | None
    ) -> None:
        """Record a new version's documents, or a copy in both its model and its original's."""
        if original is None:
            for change in changes.documents_of(number, version.tags):
                self.add(change, version)
            return
        origin = self._store.stored_model(original[0])
        source = self._store.stored_version(origin.name, original[1])[1]
        self.add(
            changes.copy_made(number, version.tags, f"models:/{origin.name}/{source}"), version
        )
        if origin.name != self._model.name:
            sent = changes.copy_sent(source, f"models:/{self._model.name}/{number}")
            ServerHistory(self._store, origin, self._trust).add(sent)

    def deleting_version(self, number: str, version: StoredVersion) -> None:
        """Record a deletion that is about to be made, and the aliases that go with it."""
        self.keep(self._state_of(number, version))
        for alias, held in self._store.all_aliases(self._model.name).items():
            if held == number:
                self.add(changes.alias_set(alias, None, number))
        self.add(changes.version_deleted(number))
