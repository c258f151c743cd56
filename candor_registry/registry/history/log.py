"""The stored entries of one history, through the MLflow client."""

import json
from collections.abc import Iterator, Mapping
from functools import partial

from mlflow.exceptions import MlflowException
from mlflow.prompt.constants import IS_PROMPT_TAG_KEY

from candor_registry.gate.history.writer import summary
from candor_registry.gate.schema import history
from candor_registry.gate.schema.history import StoredEntry
from candor_registry.registry.catalog.client import CatalogClient
from candor_registry.registry.catalog.history_log import CatalogLog
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.errors import is_missing
from candor_registry.registry.paging import all_pages

_PAGE = 200


def history_log(registry: Registry, model: Model) -> "PromptLog | CatalogLog":
    """Return the `HistoryLog` of a model, of the kind that its registry can hold."""
    if isinstance(client := registry.client, CatalogClient):
        is_linked = model.tags.get(history.LINK) == model.history
        return CatalogLog(client, model.name, model.history, is_linked=is_linked)
    return PromptLog(registry, model)


class PromptLog:
    """A history whose entries are the versions of what MLflow calls a prompt."""

    def __init__(self, registry: Registry, model: Model) -> None:
        self._registry, self._model = registry, model
        self.name = model.history
        self._is_linked = model.tags.get(history.LINK) == self.name

    def _search(self, page: int, order: str, condition: str = "") -> Iterator[StoredEntry]:
        search = partial(
            self._registry.client.search_model_versions,
            f"name = '{self.name}' AND tags.`{IS_PROMPT_TAG_KEY}` = 'true'{condition}",
            max_results=page,
            order_by=[f"version_number {order}"],
        )
        return (StoredEntry(int(each.version), each.tags) for each in all_pages(search))

    def entries(self) -> list[StoredEntry]:
        """Return all entries. Oldest first, so that one added meanwhile shifts no page."""
        found = list(self._search(_PAGE, "ASC"))
        if self._is_linked and not found:
            # A search hides what the account may not read, and this look-up says so.
            self._registry.find_model(self.name)
        return found

    def newest_first(self) -> Iterator[StoredEntry]:
        return self._search(2, "DESC")

    def last_about(self, subject: str) -> StoredEntry | None:
        condition = f" AND tags.`{history.subject_key(subject)}` LIKE '%'"
        return next(self._search(1, "DESC", condition), None)

    def append(self, tags: Mapping[str, str]) -> None:
        client = self._registry.client
        try:
            self._create_entry(tags)
        except MlflowException as error:
            if not (error.error_code == "PERMISSION_DENIED" and self._server_takes_entries()):
                raise
            # That way, the right to edit the model is enough.
            text = json.dumps(tags, ensure_ascii=False)
            client.set_registered_model_tag(self._model.name, history.APPEND, text)
        if not self._is_linked:
            client.set_registered_model_tag(self._model.name, history.LINK, self.name)
            self._is_linked = True

    def _server_takes_entries(self) -> bool:
        status = self._registry.status_if_readable()
        return status is not None and status.history

    def _create_entry(self, tags: Mapping[str, str]) -> None:
        client = self._registry.client
        length = self._registry.abilities.version_tag_length
        stored = history.with_parts_of(length, tags)
        create = partial(
            client.create_prompt_version, self.name, summary(tags)[:length], tags=stored
        )
        if self._is_linked:
            try:
                create()
                return
            except MlflowException as error:
                if not is_missing(error):
                    raise
        try:
            client.create_prompt(self.name, history.DESCRIPTION)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        create()
