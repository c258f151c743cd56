"""The model-registry store with the gate inside. It adds no table and no column."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse
from typing import Any

from mlflow.entities.model_registry.model_version_stages import get_canonical_stage
from mlflow.environment_variables import MLFLOW_ENABLE_WORKSPACES
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import RESOURCE_DOES_NOT_EXIST
from mlflow.server.constants import READ_REPLICA_BACKEND_STORE_URI_ENV_VAR
from mlflow.store.model_registry.sqlalchemy_workspace_store import WorkspaceAwareSqlAlchemyStore

from candor_mlflow.history import ServerHistory, ServerLog
from candor_mlflow.pages import PagesStore, is_from_ui
from candor_mlflow.spelling import DatabaseTrust
from candor_mlflow.transaction import copied_from
from candor_registry.errors import CandorError
from candor_registry.gate.guard import ForbiddenWriteError, Guard
from candor_registry.gate.history import rules
from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.relatives import with_relatives
from candor_registry.gate.schema import tags as tag_names
from candor_registry.gate.schema.history import APPEND, StoredEntry, is_history
from candor_registry.gate.schema.names import PROMOTED_STAGES
from candor_registry.gate.schema.server_status import (
    STATUS_MODEL,
    WARN_ONLY,
    status_message,
    warns_only,
)
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion

# Under MLflow's logger, so that its lines have a time and go where the server's own do.
logger = logging.getLogger("mlflow.candor")


class GuardedStore(PagesStore):
    """Asks the `Guard` about each write that could promote a version or change a verdict.

    Each write uses the model's stored name. MySQL finds a model under other spellings too, and
    MLflow would store the caller's, which its searches then miss.
    """

    def __init__(
        self, db_uri: str, read_db_uri: str | None, trust: Trust, *, warn_only: bool = False
    ) -> None:
        self._trust = DatabaseTrust.of(trust, self.first_equal_name)
        self._guard = Guard(self._trust)
        self._warn_only = warn_only
        super().__init__(db_uri, read_db_uri, self._trust)

    @contextmanager
    def _checking(self, saved: str = "") -> Iterator[None]:
        """Refuse with a 400, since clients would retry a 500, or only log the refusal.

        Put only checks inside: a write after a failed one would be skipped when it only warns.
        ``saved`` tells the web UI's user what the dialog's other requests may have changed.
        """
        try:
            yield
        except ForbiddenWriteError as refusal:
            if not self._warn_only:
                message = f"{refusal.brief} {saved}".strip() if is_from_ui() else str(refusal)
                raise MlflowException.invalid_parameter_value(message) from None
            why = " ".join(str(refusal).removeprefix(REFUSAL_MARK).split())
            logger.warning("The CANDOR gate only warns, and would refuse this: %s", why)

    @contextmanager
    def _guarded(self, name: str, *others: str) -> Iterator[StoredModel]:
        with self.transaction(name, *others):
            model = self.stored_model(name)
            with self._checking():
                rules.check_not_history(model.name)
            yield model

    def _history(self, model: StoredModel) -> ServerHistory:
        return ServerHistory(self, model, self._trust)

    def _version_to_judge(self, name: str, version: Any) -> tuple[StoredVersion, str]:
        stored, number = self.stored_version(name, version)
        return with_relatives(stored, name, self), number

    def _check_fits(self, tag: Any) -> None:
        """Refuse one of our tags that MySQL would cut, or refuse with a dump of its statement."""
        limit, size = self.version_tag_bytes, len((tag.value or "").encode())
        if limit and size > limit and tag.key.startswith("candor."):
            raise MlflowException.invalid_parameter_value(
                f"{REFUSAL_MARK}{tag.key} has {size:,} bytes, and a tag holds {limit:,} in this "
                "database. Use fewer findings or subgroups, or run `ALTER TABLE "
                "model_version_tags MODIFY value MEDIUMTEXT` there and restart the server."
            )

    def get_registered_model(self, name: str) -> Any:
        if name == STATUS_MODEL:
            status = status_message(self._guard.trust, warn_only=self._warn_only)
            raise MlflowException(status, RESOURCE_DOES_NOT_EXIST)
        return super().get_registered_model(name)

    def create_registered_model(
        self, name: str, tags: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        given = StoredModel(name, {tag.key: tag.value or "" for tag in tags or ()})
        with self._checking():
            self._trust.check_not_look_alike(name or "")
            self._guard.check_model_tags(StoredModel(name, {}), given)
        created = super().create_registered_model(name, tags, *args, **kwargs)
        if given.has_policy and not is_history(name):
            # Apart from the creation, whose error for a name that is taken needs its own session.
            with self._guarded(name) as model:
                self._history(StoredModel(model.name, {})).policy_changed(model)
        return created

    def rename_registered_model(self, name: str, new_name: str) -> Any:
        with self._guarded(name) as model:
            with self._checking():
                self._guard.check_rename(model.name, new_name or "")
                rules.check_not_history(new_name or "")
            return super().rename_registered_model(model.name, new_name)

    def delete_registered_model(self, name: str) -> None:
        with self.transaction(name):
            model = self.stored_model(name)
            with self._checking():
                # A history outlives its model, and only then can it go too.
                if not is_history(model.name):
                    self._guard.check_removal(model.name)
                elif self.is_linked(model.name):
                    rules.check_not_history(model.name)
            super().delete_registered_model(model.name)

    def check_workspace_removal(self) -> None:
        """Refuse to delete the active workspace while it holds a protected model."""
        with self._checking():
            for name in filterfalse(is_history, self.model_names()):
                self._guard.check_removal(name, "removed with its workspace")

    @contextmanager
    def _changing_model_tags(self, name: str, key: str) -> Iterator[str]:
        with self._guarded(name) as model:
            before = self.with_fact(model, key)
            yield model.name
            after = self.with_fact(self.stored_model(model.name), key)
            with self._checking():
                self._guard.check_model_tags(before, after)
                rules.check_link(before, after, self.created_at(model.name))
            self._history(before).policy_changed(after)

    def set_registered_model_tag(self, name: str, tag: Any) -> None:
        if tag.key == APPEND:
            with self._guarded(name) as model:
                log = ServerLog(self, model)
                with self._checking():  # if it only warns, a bad entry is dropped
                    given = rules.entry_in_tag(tag.value or "")
                    rules.check_new_entry(given, log, self._trust, log.entry)
                    log.append(given.tags)
            return
        with self._changing_model_tags(name, tag.key) as stored_name:
            super().set_registered_model_tag(stored_name, tag)

    def delete_registered_model_tag(self, name: str, key: str) -> None:
        with self._changing_model_tags(name, key) as stored_name:
            super().delete_registered_model_tag(stored_name, key)

    @contextmanager
    def _changing_version_tags(self, name: str, version: Any, key: str) -> Iterator[str]:
        with self._guarded(name) as model:
            before, number = self.stored_version(model.name, version)
            self._history(model).before_tag(number, before, key or "")
            yield model.name
            after, _ = self.stored_version(model.name, version)
            with self._checking():
                self._guard.check_version_tags(model, before, after)
            self._history(model).documents_changed(number, before, after)

    def set_model_version_tag(self, name: str, version: Any, tag: Any) -> None:
        self._check_fits(tag)
        with self._changing_version_tags(name, version, tag.key) as stored_name:
            super().set_model_version_tag(stored_name, version, tag)

    def delete_model_version_tag(self, name: str, version: Any, key: str) -> None:
        with self._changing_version_tags(name, version, key) as stored_name:
            super().delete_model_version_tag(stored_name, version, key)
        if tag_names.is_under(
            key, tag_names.WAIVER
        ):  # the one way to block a version without a command
            self.refresh_pages(stored_name)

    def create_model_version(
        self,
        name: str,
        source: str,
        run_id: Any = None,
        tags: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        for tag in tags or ():
            self._check_fits(tag)
        if is_history(name or ""):
            given = StoredEntry(0, {tag.key: tag.value or "" for tag in tags or ()})
            with self._adding_entry(name, given):
                return super().create_model_version(name, source, run_id, tags, *args, **kwargs)
        original = copied_from(source)
        with self._guarded(name, *(original[:1] if original else ())) as model:
            # Made first, so that it is judged with the location and the tags that MLflow stores.
            created = super().create_model_version(
                model.name, source, run_id, tags, *args, **kwargs
            )
            version, number = self._version_to_judge(model.name, created.version)
            with self._checking("A new model was still created, empty."):
                copy = self._check_origin(source, model)
                self._guard.check_new_version(model, version, copy=copy)
            self._history(model).version_made(number, version, original)
            return created

    @contextmanager
    def _adding_entry(self, history: str, given: StoredEntry) -> Iterator[None]:
        """Check a command's entry, and hold its model's lock, as the server does for its own."""
        owner = rules.owner_of(given)
        with self.transaction(owner):
            with self._checking():
                log = ServerLog(self, self.stored_model(owner)) if owner else None
                if log is None or log.name != history:
                    raise ForbiddenWriteError(f"{history} takes only the entries of its model.")
                rules.check_new_entry(given, log, self._trust, log.entry)
            yield

    def delete_model_version(self, name: str, version: Any) -> None:
        with self._guarded(name) as model:
            stored, number = self.stored_version(model.name, version)
            self._history(model).deleting_version(number, stored)
            # As a number, since MLflow 3.13 otherwise leaves its aliases behind.
            super().delete_model_version(model.name, int(number))

    def _check_origin(self, source: str, target: StoredModel) -> bool:
        """Return whether this is a copy from another model, and refuse it if it fails there."""
        original = copied_from(source)
        if original is None or (origin := self.stored_model(original[0])).name == target.name:
            return False
        version, number = self._version_to_judge(origin.name, original[1])
        self._guard.check_promotion(origin, version, number, f"be copied to {target.name}")
        return True

    def set_registered_model_alias(self, name: str, alias: str, version: Any) -> None:
        with self._guarded(name) as model:
            # A free alias is not free where it replaces a guarded one that looks like it.
            holders = self.stored_aliases(model.name, alias)
            super().set_registered_model_alias(model.name, alias, version)
            if model.is_governed(self._guard.trust):
                stored, decision = self._version_to_judge(model.name, version), None
                with self._checking("Other alias changes were saved."):
                    for spelling in dict.fromkeys([alias, *holders]):
                        decision = self._guard.check_alias(model, *stored, spelling)
                    if self._guard.limits_regression(model):
                        self._check_succession(model, stored, alias, holders)
                self._history(model).alias_changed(alias, holders, stored, decision)

    def _check_succession(
        self,
        model: StoredModel,
        successor: tuple[StoredVersion, str],
        alias: str,
        holders: Mapping[str, int],
    ) -> None:
        for spelling, number in holders.items():
            holder = self._version_to_judge(model.name, number)
            self._guard.check_succession(model, successor, holder, spelling)
        if not holders and (former := self._history(model).last_holder(alias)):
            self._guard.check_succession(model, successor, former, alias, is_former=True)

    def delete_registered_model_alias(self, name: str, alias: str) -> None:
        with self._guarded(name) as model:
            holders = self.stored_aliases(model.name, alias)
            super().delete_registered_model_alias(model.name, alias)
            self._history(model).alias_changed(alias, holders, None)

    def transition_model_version_stage(
        self, name: str, version: Any, stage: str, archive_existing_versions: bool
    ) -> Any:
        with self._guarded(name) as model:
            if (canonical := get_canonical_stage(stage)) in PROMOTED_STAGES:
                stored = self._version_to_judge(model.name, version)
                with self._checking():
                    self._guard.check_promotion(model, *stored, f"move to {canonical}")
            before = self.stages(model.name)
            moved = super().transition_model_version_stage(
                model.name, version, stage, archive_existing_versions
            )
            self._history(model).stages_changed(before)
            return moved


class GuardedWorkspaceStore(GuardedStore, WorkspaceAwareSqlAlchemyStore):
    """The same gate, for a server with workspaces."""


def build_store(database_uri: str) -> GuardedStore:
    """Build the guarded store, with the keys, protected names and mode in the environment."""
    try:
        trust, warn_only = Trust.from_environment(), warns_only()
    except CandorError as error:
        raise MlflowException(f"The CANDOR gate cannot start. {error}") from None
    if warn_only:
        logger.warning("%s is set, so the CANDOR gate refuses nothing.", WARN_ONLY)
    store = GuardedWorkspaceStore if MLFLOW_ENABLE_WORKSPACES.get() else GuardedStore
    replica = os.environ.get(READ_REPLICA_BACKEND_STORE_URI_ENV_VAR)
    return store(database_uri, replica, trust, warn_only=warn_only)
