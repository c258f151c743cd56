"""Show today's verdicts in MLflow's web UI, by bringing a model's pages up to date as it asks.

A waiver expires, or someone deletes it, without any command running. So the server runs the
commands' own `refresh` before it answers the UI. Other clients' reads cost nothing more.
"""

import logging
from collections.abc import Collection, Sequence
from typing import Any

from flask import has_request_context, request
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersionTag

from candor_mlflow.history_rows import HistoryStore
from candor_mlflow.transaction import hide_tags, server_tracking_store
from candor_registry.errors import first_line
from candor_registry.gate.relatives import with_relatives
from candor_registry.gate.schema import tags
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, judge
from candor_registry.registry.pages.judged_version import JudgedVersion, chosen, has_gate_tags
from candor_registry.registry.pages.refresh import refresh

logger = logging.getLogger("mlflow.candor")


def is_from_ui() -> bool:
    """Return whether the web UI made this request. It has routes of its own."""
    return has_request_context() and "/ajax-api/" in request.path


def _is_ui_reading() -> bool:
    """Return whether the UI asks for a page's data. MLflow's writes call the same methods."""
    is_graphql = has_request_context() and request.path.endswith("/graphql")  # a run's page
    return is_graphql or (is_from_ui() and request.method == "GET")


class ServerPages:
    """The server's `Pages`. ``stock`` has MLflow's own methods, which write without the guard."""

    score_tags: int | None = None

    def __init__(self, store: HistoryStore, stock: Any, model: StoredModel, trust: Trust) -> None:
        self._store, self._stock, self._model, self._trust = store, stock, model, trust
        self.model = model.name

    @property
    def tracking(self) -> Any:
        return server_tracking_store()

    def judged(self, numbers: Collection[str] | None) -> Sequence[JudgedVersion]:
        store, found = self._store, []
        with store.transaction():  # without a lock
            aliases = store.all_aliases(self.model)
            for each in chosen(store.all_versions(self.model), aliases, numbers):
                stored, _ = store.stored_version(self.model, each.version)
                version = with_relatives(stored, self.model, store)
                found.append(
                    JudgedVersion.of(each, aliases, judge(self._model, version, self._trust))
                )
        return found

    def description(self, number: str | None) -> str | None:
        with self._store.transaction():  # so that no replica answers
            return self._store.stored_description(self.model, number)

    def describe(self, number: str | None, text: str) -> None:
        if number is None:
            self._stock.update_registered_model(self.model, text)
        else:
            self._stock.update_model_version(self.model, number, text)

    def set_tag(self, number: str, key: str, value: str | None) -> None:
        # A page sends several requests at once. Without the lock, two would insert the same tag,
        # and the one that failed would answer with the old verdict.
        with self._store.transaction(self.model):
            if value is None:
                self._stock.delete_model_version_tag(self.model, number, key)
            else:
                self._stock.set_model_version_tag(self.model, number, ModelVersionTag(key, value))

    def run_is_blocked_now(self, run: Run) -> None:
        """Do nothing: the server may not reach the run's files, which carry their date."""


class PagesStore(HistoryStore):
    """A store that answers the web UI with today's verdicts, and without our documents' JSON."""

    def __init__(self, db_uri: str, read_db_uri: str | None, trust: Trust) -> None:
        self._pages_trust = trust
        super().__init__(db_uri, read_db_uri)

    def refresh_pages(self, name: str, numbers: Collection[str] | None = None) -> None:
        """`refresh` a governed model, in a server. A failure is logged, and the request goes on."""
        if not has_request_context():
            return
        try:
            with self.transaction():
                model = self.stored_model(name)
            if model.is_governed(self._pages_trust):
                refresh(ServerPages(self, super(), model, self._pages_trust), numbers)
        except Exception as error:
            logger.warning("The pages of %r may be out of date: %s", name, first_line(error))

    def get_registered_model(self, name: str) -> Any:
        model = super().get_registered_model(name)
        if _is_ui_reading():
            self.refresh_pages(name)
            model = super().get_registered_model(name)
            hide_tags(model, tags.POLICY, tags.FACT)
        return model

    def search_registered_models(self, *args: Any, **kwargs: Any) -> Any:
        found = super().search_registered_models(*args, **kwargs)
        for model in found if _is_ui_reading() else ():
            hide_tags(model, tags.POLICY, tags.FACT)
        return found

    def get_model_version(self, name: str, version: Any) -> Any:
        found = super().get_model_version(name, version)
        if _is_ui_reading() and has_gate_tags(found.tags):
            self.refresh_pages(name, [str(found.version)])
            found = super().get_model_version(name, version)
        return found

    def search_model_versions(self, *args: Any, **kwargs: Any) -> Any:
        found = super().search_model_versions(*args, **kwargs)
        scored = [each for each in found if has_gate_tags(each.tags)] if _is_ui_reading() else []
        for name in {each.name for each in scored}:
            self.refresh_pages(name, [str(each.version) for each in scored if each.name == name])
        if scored:
            found = super().search_model_versions(*args, **kwargs)
            # Each tag adds a line to a row. The record must stay: "Promote model" copies from here.
            for version in found:
                hide_tags(version, tags.SCORE)
        return found
