"""A SQL registry store in which a check and the write that it allows are one transaction.

Only this module uses MLflow's private names, and only `history_rows` also uses its tables.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlparse

from mlflow.entities.model_registry.model_version_stages import STAGE_DELETED_INTERNAL, STAGE_NONE
from mlflow.store.artifact.utils.models import _parse_model_uri
from mlflow.store.model_registry.dbmodels.models import (
    SqlModelVersion,
    SqlModelVersionTag,
    SqlRegisteredModel,
    SqlRegisteredModelAlias,
    SqlRegisteredModelTag,
)
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import case, false, func, inspect, literal, select, union_all
from sqlalchemy.dialects import mysql
from sqlalchemy.orm import Session, selectinload

from candor_registry.gate.facts import StoredFact
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.names import is_copy
from candor_registry.gate.schema.record import FORMAT_2_START
from candor_registry.gate.schema.waiver import VersionName, Waiver
from candor_registry.gate.stored import StoredModel, StoredVersion

_MYSQL_TEXT_BYTES = 65_535
# The records that no fact stands for. The others are never read, however many there are.
_WITHOUT_FACTS: Any = ~func.coalesce(SqlModelVersionTag.value, "").startswith(FORMAT_2_START)


def copied_from(source: str) -> tuple[str, str | None] | None:
    """Return the model and the version that a new version's source names, if it is a copy."""
    parsed = _parse_model_uri(source) if urlparse(source).scheme == "models" else None
    return (parsed.name, parsed.version) if parsed and parsed.name is not None else None


def server_tracking_store() -> Any:
    """Return the tracking store of the server that this process is."""
    from mlflow.server.handlers import _get_tracking_store

    return _get_tracking_store()


def hide_tags(entity: Any, *prefixes: str) -> None:
    """Leave the tags under these prefixes out of a model or a version that is about to be sent."""
    held = entity._tags
    entity._tags = {k: v for k, v in held.items() if not any(tags.is_under(k, p) for p in prefixes)}


def _stored(row: Any, version_tags: dict[str, str]) -> StoredVersion:
    return StoredVersion(
        row.storage_location or row.source,
        version_tags,
        name=VersionName(model=row.name, number=str(row.version)),
        created_at=datetime.fromtimestamp(row.creation_time / 1000, UTC),
        is_copy=is_copy(row.source),
    )


class TransactionalStore(SqlAlchemyStore):
    """MLflow's store, with the reads that the gate needs. Call them inside `transaction`."""

    def __init__(self, db_uri: str, read_db_uri: str | None = None) -> None:
        self._session: ContextVar[Session | None] = ContextVar("candor_session", default=None)
        super().__init__(db_uri, read_db_uri=read_db_uri)
        self._new_session = self.ManagedSessionMaker
        self.ManagedSessionMaker = self._joined_session
        columns = inspect(self.engine).get_columns(SqlModelVersionTag.__tablename__)
        is_small = any(isinstance(column["type"], mysql.TEXT) for column in columns)
        self.version_tag_bytes = _MYSQL_TEXT_BYTES if is_small else None

    @contextmanager
    def _joined_session(self, read_only: bool = True) -> Iterator[Session]:
        """Give MLflow's own methods the open transaction, so that none of it reads a replica."""
        if (session := self._session.get()) is None:
            with self._new_session(read_only=read_only) as session:
                yield session
        else:
            yield session
            session.flush()

    def _rows(self, table: type, *conditions: Any) -> Any:
        return self._get_query(self._session.get(), table).filter(*conditions)

    def _place(self, name: str) -> dict[str, Any]:
        """Return the columns that name a model in a row."""
        return {"workspace": self._get_active_workspace(), "name": name}

    @contextmanager
    def transaction(self, *names: str) -> Iterator[None]:
        """Hold the models' locks. An exception undoes every write made inside."""
        with self._new_session(read_only=False) as session:
            token = self._session.set(session)
            try:
                # A write that changes nothing locks on every database; FOR UPDATE does not.
                # It must come first: on MySQL, all reads see the database as the first one did.
                model = SqlRegisteredModel
                for name in sorted(names, key=str):  # in one order, so that two cannot deadlock
                    self._rows(model, model.name == name).update(
                        {model.creation_time: model.creation_time}, synchronize_session=False
                    )
                yield
            finally:
                self._session.reset(token)

    def _model_row(self, name: str) -> Any:
        """Return the model's own row, which is read once in a transaction."""
        session = self._session.get()
        assert session is not None
        rows = session.info.setdefault("candor_models", {})
        if name not in rows:
            rows[name] = self._get_registered_model(session, name)
        return rows[name]

    def stored_model(self, name: str) -> StoredModel:
        """Return the model under the name in its own row. Other rows may spell it otherwise.

        Its facts are left out, since there may be thousands.
        """
        model, tag = self._model_row(name), SqlRegisteredModelTag
        rows = self._rows(tag, tag.name == name, ~tag.key.startswith(f"{tags.FACT}."))
        return StoredModel(model.name, _tags_in(rows))

    def stored_aliases(self, name: str, alias: str) -> dict[str, int]:
        """Return the holder of each alias that the database takes to be this one."""
        table = SqlRegisteredModelAlias
        rows = self._rows(table, table.name == name, table.alias == alias)
        return dict(map(tuple, rows.with_entities(table.alias, table.version)))

    def all_aliases(self, name: str) -> dict[str, str]:
        table = SqlRegisteredModelAlias
        rows = self._rows(table, table.name == name).with_entities(table.alias, table.version)
        return {alias: str(number) for alias, number in rows}

    def all_versions(self, name: str) -> list[Any]:
        """Return the model's versions that are not deleted, as MLflow's entities."""
        table = SqlModelVersion
        rows = self._rows(table, table.name == name, table.current_stage != STAGE_DELETED_INTERNAL)
        with_tags = rows.options(selectinload(table.model_version_tags)).order_by(table.version)
        return [row.to_mlflow_entity() for row in with_tags]

    def stored_description(self, name: str, version: str | None) -> str | None:
        """Return a version's description, or with None the model's."""
        session = self._session.get()
        row = (
            self._get_sql_model_version(session, name, version)
            if version
            else self._model_row(name)
        )
        description: str | None = row.description
        return description

    def stages(self, name: str) -> dict[str, str]:
        """Return the stage of each version that has one."""
        table = SqlModelVersion
        has_one: Any = table.current_stage.not_in([STAGE_NONE, STAGE_DELETED_INTERNAL])
        rows = self._rows(table, table.name == name, has_one)
        return {
            str(n): stage for n, stage in rows.with_entities(table.version, table.current_stage)
        }

    def model_names(self) -> list[str]:
        """Return the name of each model in the workspace. It needs no transaction."""
        with self.ManagedSessionMaker() as session:
            rows = self._get_query(session, SqlRegisteredModel)
            return [name for (name,) in rows.with_entities(SqlRegisteredModel.name)]

    def first_equal_name(self, name: str, spellings: Sequence[str]) -> int | None:
        """Return the index of the first spelling that would name the same model as ``name``."""
        # The union gives the name the collation of the column, whether or not a model has it.
        no_rows: Any = select(SqlRegisteredModel.name).where(false())
        given = union_all(no_rows, select(literal(name))).subquery().c.name
        first = case(*((given == spelling, index) for index, spelling in enumerate(spellings)))
        with self.ManagedSessionMaker() as session:
            index: int | None = session.scalar(select(first))
            return index

    def with_fact(self, model: StoredModel, key: str) -> StoredModel:
        """Return the model with the fact that a write to this tag could change, if there is one."""
        tag = SqlRegisteredModelTag
        rows = self._rows(tag, tag.name == model.name)
        # The database may take another spelling of the key to be the same.
        main = facts.main_tag(next(iter(_tags_in(rows.filter(tag.key == key))), key))
        if not main.casefold().startswith(f"{tags.FACT}."):
            return model
        fact = _tags_in(rows.filter(tag.key.startswith(main, autoescape=True)))
        return StoredModel(model.name, {**model.tags, **fact})

    def stored_version(self, name: str, version: Any) -> tuple[StoredVersion, str]:
        """Return the version and its number as stored: "01" and "+1" both find version 1."""
        row = self._get_sql_model_version(self._session.get(), name, version)
        tag = SqlModelVersionTag
        rows = self._rows(tag, tag.name == name, tag.version == row.version)
        found = {key: value or "" for key, value in rows.with_entities(tag.key, tag.value)}
        return _stored(row, found), str(row.version)

    def facts_under(self, key: str) -> list[StoredFact]:
        """Find one fact, with its parts, in every model."""
        tag, found = SqlRegisteredModelTag, dict[str, dict[str, str]]()
        rows = self._rows(tag, tag.key.startswith(key)).join(tag.registered_model)
        for name, each, value in rows.with_entities(SqlRegisteredModel.name, tag.key, tag.value):
            found.setdefault(name, {})[each] = value or ""
        return [StoredFact(name, key, held) for name, held in found.items() if key in held]

    def count_model_tags(self, model: str, prefix: str) -> int:
        tag = SqlRegisteredModelTag
        rows = self._rows(tag, tag.name == model, tag.key.startswith(prefix))
        return int(rows.with_entities(func.count()).scalar())

    def holders_of(self, key: str, waiver: Waiver) -> list[StoredVersion]:
        tag, version = SqlModelVersionTag, SqlModelVersion
        rows = self._rows(tag, tag.key == key, tag.value.contains(waiver.files.digest))
        live = rows.join(tag.model_version).filter(version.current_stage != STAGE_DELETED_INTERNAL)
        found = live.with_entities(version, tag.key, tag.value)
        return [_stored(row, {spelling: text}) for row, spelling, text in found]

    def records_of_copies(self, version: StoredVersion) -> list[tuple[str, str]]:
        """Find copies by where their files are stored, in any model, deleted ones too."""
        tag = SqlModelVersionTag
        records = self._rows(tag, tag.key == tags.RECORD, _WITHOUT_FACTS).join(tag.model_version)
        copies = records.filter(SqlModelVersion.storage_location == version.location)
        return _records(copies)

    def records_of_weights(self, model: str, weights: str) -> list[str]:
        """Find the model's records that mention the weights, those of deleted versions too."""
        tag = SqlModelVersionTag
        records = self._rows(tag, tag.key == tags.RECORD, tag.name == model, _WITHOUT_FACTS)
        mentioning = records.filter(tag.value.contains(weights, autoescape=True))
        return [text for _, text in _records(mentioning)]


def _tags_in(rows: Any) -> dict[str, str]:
    tag = SqlRegisteredModelTag
    return {key: value or "" for key, value in rows.with_entities(tag.key, tag.value)}


def _records(rows: Any) -> list[tuple[str, str]]:
    """Return each row's model and record. MySQL also finds `Candor.Record`, which is no record."""
    tag = SqlModelVersionTag
    found = rows.with_entities(tag.name, tag.key, tag.value)
    return [(name, text or "") for name, key, text in found if key == tags.RECORD]
