"""A history's entries in the registry's tables, read and written inside a transaction."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from mlflow.entities.model_registry.model_version_stages import STAGE_DELETED_INTERNAL
from mlflow.prompt.constants import IS_PROMPT_TAG_KEY
from mlflow.store.model_registry.dbmodels.models import (
    SqlModelVersion,
    SqlModelVersionTag,
    SqlRegisteredModel,
    SqlRegisteredModelTag,
)
from mlflow.utils.time import get_current_time_millis
from sqlalchemy import bindparam, func, insert, select

from candor_mlflow.transaction import TransactionalStore
from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.schema import history
from candor_registry.gate.schema.history import Entry, StoredEntry
from candor_registry.gate.signing.trust import Trust

_PROMPT_SOURCE = "prompt-template"
_PARTS_AT_ONCE = 2
_NO_LIMIT = 2**31 - 1

_tags: Any = SqlModelVersionTag.__table__
_versions: Any = SqlModelVersion.__table__


def _of_history(table: Any) -> Any:
    return (table.c.workspace == bindparam("workspace")) & (table.c.name == bindparam("name"))


# Built once, since building a statement takes longer than running it. A tag is always looked up by
# its key, which leads the table's index: by its version alone, every entry's tags would be read.
_HIGHEST = select(func.max(_versions.c.version)).where(_of_history(_versions))
_STAGE = select(_versions.c.current_stage).where(
    _of_history(_versions), _versions.c.version == _tags.c.version
)
_LAST_TAG = (
    select(_tags.c.version)
    .where(_of_history(_tags), _tags.c.key == bindparam("key"))
    .where(_tags.c.version < bindparam("before"))
    .where(_STAGE.scalar_subquery() != STAGE_DELETED_INTERNAL)
    .order_by(_tags.c.version.desc())
    .limit(1)
)
_TAGS = select(_tags.c.key, _tags.c.value).where(
    _of_history(_tags),
    _tags.c.key.in_(bindparam("keys", expanding=True)),
    _tags.c.version == bindparam("version"),
)


class HistoryStore(TransactionalStore):
    """The store, with the reads and the write that a history needs."""

    def _run(self, statement: Any, values: Any) -> Any:
        session = self._session.get()
        assert session is not None
        return session.execute(statement, values)

    def created_at(self, name: str) -> int:
        return int(self._model_row(name).creation_time)

    def is_linked(self, name: str) -> bool:
        """Return whether any model names this history as its own."""
        tag = SqlRegisteredModelTag
        return self._rows(tag, tag.key == history.LINK, tag.value == name).first() is not None

    def last_number(self, name: str, key: str, before: int = _NO_LIMIT) -> int | None:
        """Return the number of the newest entry that has the tag ``key``, of those before one."""
        values = {**self._place(name), "key": key, "before": before}
        number: int | None = self._run(_LAST_TAG, values).scalar()
        return number

    def stored_entry(self, name: str, number: int) -> StoredEntry:
        """Return an entry with its documents."""

        def read(keys: list[str]) -> dict[str, str]:
            rows = self._run(_TAGS, {**self._place(name), "keys": keys, "version": number})
            return {key: value or "" for key, value in rows}

        held, digests = read([history.ENTRY]), []
        with suppress(BadDocumentError):
            digests = Trust().open(Entry, held.get(history.ENTRY, "")).documents
        starts = count(0, _PARTS_AT_ONCE)
        while digests:
            indices = range(start := next(starts), start + _PARTS_AT_ONCE)
            held |= read(history.part_keys(digests, indices))
            digests = [d for d in digests if history.part_keys([d], indices)[-1] in held]
        return StoredEntry(number, held)

    def _link(self, model: str, name: str) -> None:
        """Make the model's history if need be, and name it in the model's tag."""
        session, place = self._session.get(), self._place(name)
        assert session is not None
        if not self._rows(SqlRegisteredModel, SqlRegisteredModel.name == name).first():
            now, description = get_current_time_millis(), history.DESCRIPTION
            session.add(SqlRegisteredModel(**place, description=description, last_updated_time=now))
            session.flush()
            session.add(SqlRegisteredModelTag(**place, key=IS_PROMPT_TAG_KEY, value="true"))
        session.merge(SqlRegisteredModelTag(**self._place(model), key=history.LINK, value=name))
        session.flush()

    def add_entry(self, model: str, name: str, tags: Mapping[str, str], *, linked: bool) -> None:
        """Store an entry as the next version of the model's history.

        MLflow's own method would answer a clash of numbers by undoing the whole transaction, and
        then store the entry without its change.
        """
        place = self._place(name)
        highest = self._run(_HIGHEST, place).scalar()
        if highest is None or not linked:
            self._link(model, name)
        place["version"] = (highest or 0) + 1
        now = get_current_time_millis()
        self._run(insert(_versions), {**place, "source": _PROMPT_SOURCE, "last_updated_time": now})
        self._run(insert(_tags), [{**place, "key": k, "value": v} for k, v in tags.items()])
