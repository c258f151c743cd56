"""The model-registry store with the gate inside. It adds no table and no column."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlflow.entities.model_registry.model_version_stages import get_canonical_stage
from mlflow.environment_variables import MLFLOW_ENABLE_WORKSPACES
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import RESOURCE_DOES_NOT_EXIST
from mlflow.server.constants import READ_REPLICA_BACKEND_STORE_URI_ENV_VAR
from mlflow.store.model_registry.sqlalchemy_workspace_store import WorkspaceAwareSqlAlchemyStore

from candor_mlflow.transaction import TransactionalStore, copied_from
from candor_registry.errors import CandorError
from candor_registry.gate.guard import ForbiddenWriteError, Guard
from candor_registry.gate.relatives import with_relatives
from candor_registry.gate.schema.names import PROMOTED_STAGES
from candor_registry.gate.schema.server_status import STATUS_MODEL, status_message
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion


@contextmanager
def _refusing() -> Iterator[None]:
    """Turn the guard's refusal into a 400, since clients would retry a 500."""
    try:
        yield
    except ForbiddenWriteError as refusal:
        raise MlflowException.invalid_parameter_value(str(refusal)) from None


class GuardedStore(TransactionalStore):
    """Asks the `Guard` about each write that could promote a version or change a verdict."""

    def __init__(self, db_uri: str, read_db_uri: str | None, trust: Trust) -> None:
        self._guard = Guard(trust)
        super().__init__(db_uri, read_db_uri)

    @contextmanager
    def _guarded(self, name: str) -> Iterator[StoredModel]:
        with self.transaction(name), _refusing():
            yield self.stored_model(name)

    def _version_to_judge(self, name: str, version: Any) -> tuple[StoredVersion, str]:
        stored, number = self.stored_version(name, version)
        return with_relatives(stored, name, self), number

    def get_registered_model(self, name: str) -> Any:
        if name == STATUS_MODEL:
            raise MlflowException(status_message(self._guard.trust), RESOURCE_DOES_NOT_EXIST)
        return super().get_registered_model(name)

    def create_registered_model(
        self, name: str, tags: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        given = StoredModel(name, {tag.key: tag.value or "" for tag in tags or ()})
        with _refusing():
            self._guard.check_model_tags(StoredModel(name, {}), given)
        return super().create_registered_model(name, tags, *args, **kwargs)

    def rename_registered_model(self, name: str, new_name: str) -> Any:
        with self._guarded(name) as model:
            self._guard.check_rename(model.name, new_name or "")
            return super().rename_registered_model(name, new_name)

    def delete_registered_model(self, name: str) -> None:
        with self._guarded(name) as model:
            self._guard.check_removal(model.name)
            super().delete_registered_model(name)

    @contextmanager
    def _changing_model_tags(self, name: str) -> Iterator[None]:
        with self._guarded(name) as before:
            yield
            self._guard.check_model_tags(before, self.stored_model(name))

    def set_registered_model_tag(self, name: str, tag: Any) -> None:
        with self._changing_model_tags(name):
            super().set_registered_model_tag(name, tag)

    def delete_registered_model_tag(self, name: str, key: str) -> None:
        with self._changing_model_tags(name):
            super().delete_registered_model_tag(name, key)

    @contextmanager
    def _changing_version_tags(self, name: str, version: Any) -> Iterator[None]:
        with self._guarded(name) as model:
            before, _ = self.stored_version(name, version)
            yield
            after, _ = self.stored_version(name, version)
            self._guard.check_version_tags(model, before, after)

    def set_model_version_tag(self, name: str, version: Any, tag: Any) -> None:
        with self._changing_version_tags(name, version):
            super().set_model_version_tag(name, version, tag)

    def delete_model_version_tag(self, name: str, version: Any, key: str) -> None:
        with self._changing_version_tags(name, version):
            super().delete_model_version_tag(name, version, key)

    def create_model_version(self, name: str, source: str, *args: Any, **kwargs: Any) -> Any:
        with self._guarded(name) as model:
            # Made first, so that it is judged with the location and the tags that MLflow stores.
            created = super().create_model_version(name, source, *args, **kwargs)
            version, _ = self._version_to_judge(name, created.version)
            copy = self._check_origin(source, model)
            self._guard.check_new_version(model, version, copy=copy)
            return created

    def _check_origin(self, source: str, target: StoredModel) -> bool:
        """Return whether this is a copy from another model, and refuse it if it fails there."""
        original = copied_from(source)
        if original is None or (origin := self.stored_model(original[0])).name == target.name:
            return False
        version, number = self._version_to_judge(*original)
        self._guard.check_promotion(origin, version, number, f"be copied to {target.name}")
        return True

    def set_registered_model_alias(self, name: str, alias: str, version: Any) -> None:
        with self._guarded(name) as model:
            super().set_registered_model_alias(name, alias, version)
            if model.is_governed(self._guard.trust):
                self._guard.check_alias(model, *self._version_to_judge(name, version), alias)

    def transition_model_version_stage(
        self, name: str, version: Any, stage: str, archive_existing_versions: bool
    ) -> Any:
        with self._guarded(name) as model:
            if (canonical := get_canonical_stage(stage)) in PROMOTED_STAGES:
                stored = self._version_to_judge(name, version)
                self._guard.check_promotion(model, *stored, f"move to {canonical}")
            return super().transition_model_version_stage(
                name, version, stage, archive_existing_versions
            )


class GuardedWorkspaceStore(GuardedStore, WorkspaceAwareSqlAlchemyStore):
    """The same gate, for a server with workspaces."""


def build_store(database_uri: str) -> GuardedStore:
    """Build the guarded store, with the keys and the protected names in the environment."""
    try:
        trust = Trust.from_environment()
    except CandorError as error:
        raise MlflowException(f"The CANDOR gate cannot start. {error}") from None
    store = GuardedWorkspaceStore if MLFLOW_ENABLE_WORKSPACES.get() else GuardedStore
    return store(database_uri, os.environ.get(READ_REPLICA_BACKEND_STORE_URI_ENV_VAR), trust)
