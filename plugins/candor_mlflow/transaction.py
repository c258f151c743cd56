"""A SQL registry store in which a check and the write that it allows are one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from mlflow.store.model_registry.dbmodels.models import (
    SqlModelVersion,
    SqlModelVersionTag,
    SqlRegisteredModel,
    SqlRegisteredModelTag,
)
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy.orm import Session

from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion


class TransactionalStore(SqlAlchemyStore):
    def __init__(self, db_uri: str, read_db_uri: str | None = None) -> None:
        self._open: ContextVar[Session | None] = ContextVar("candor_session", default=None)
        super().__init__(db_uri, read_db_uri=read_db_uri)
        self._new_session = self.ManagedSessionMaker
        self.ManagedSessionMaker = self._joined_session

    @contextmanager
    def _joined_session(self, read_only: bool = True) -> Iterator[Session]:
        """MLflow's own methods join the open transaction, so none of it reads a replica."""
        if (session := self._open.get()) is None:
            with self._new_session(read_only=read_only) as session:
                yield session
        else:
            yield session
            session.flush()

    @contextmanager
    def _transaction(self, name: str) -> Iterator[Session]:
        """Holds the model's lock. An exception undoes every write made inside."""
        with self._new_session(read_only=False) as session:
            token = self._open.set(session)
            try:
                # A write that changes nothing locks on every database; FOR UPDATE does not.
                self._get_query(session, SqlRegisteredModel).filter(
                    SqlRegisteredModel.name == name
                ).update(
                    {SqlRegisteredModel.creation_time: SqlRegisteredModel.creation_time},
                    synchronize_session=False,
                )
                yield session
            finally:
                self._open.reset(token)

    def _stored_model(self, session: Session, name: str) -> StoredModel:
        tag = SqlRegisteredModelTag
        rows = self._get_query(session, tag).filter(tag.name == name)
        found = rows.with_entities(tag.name, tag.key, tag.value).all()
        # The name as stored, which a database that ignores case may spell otherwise.
        stored_name = found[0].name if found else self._get_registered_model(session, name).name
        return StoredModel(stored_name, {row.key: row.value or "" for row in found})

    def _stored_version(
        self, session: Session, name: str, version: Any
    ) -> tuple[StoredVersion, str]:
        """With its number as stored: "01" and "+1" both find version 1."""
        row = self._get_sql_model_version(session, name, version)
        tag = SqlModelVersionTag
        rows = self._get_query(session, tag).filter(tag.name == name, tag.version == row.version)
        found = {key: value or "" for key, value in rows.with_entities(tag.key, tag.value)}
        return StoredVersion(row.storage_location or row.source, found), str(row.version)

    def _version_to_judge(
        self, session: Session, name: str, version: Any
    ) -> tuple[StoredVersion, str]:
        """With the records of its copies, and of duplicates beside them. Deleted ones too."""
        stored, number = self._stored_version(session, name, version)
        own = stored.record(Trust())
        if not isinstance(own, Record):
            return stored, number
        tag = SqlModelVersionTag
        records = self._get_query(session, tag).filter(tag.key == tags.RECORD)
        copies = (
            records.join(tag.model_version)
            .filter(SqlModelVersion.storage_location == stored.location)
            .with_entities(tag.name, tag.value)
            .all()
        )
        others = {copy.value or "" for copy in copies}
        if own.revision:
            duplicates = records.filter(
                tag.name.in_({name, *(copy.name for copy in copies)}),
                tag.value.contains(own.revision, autoescape=True),
            )
            others.update(text for (text,) in duplicates.with_entities(tag.value))
        return replace(stored, copies=tuple(others - {stored.tags[tags.RECORD]})), number
