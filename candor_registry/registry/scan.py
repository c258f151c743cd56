"""Read the governed models one by one, where a registry cannot search by tags."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException

from candor_registry.gate.schema import tags
from candor_registry.gate.schema.history import is_history
from candor_registry.registry.connection import Connection
from candor_registry.registry.errors import is_missing
from candor_registry.registry.paging import all_pages

_PAGE = 100


class ModelScan:
    """Finds the models with a policy. One without is read once, unless it is changed again."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._without_policy: set[tuple[str, int]] = set()

    def listed(self) -> Iterator[RegisteredModel]:
        """Yield every model that the account can list, perhaps without its tags."""
        # The client itself adds a filter on a tag, to hide prompts. Its store does not.
        store: Any = self._connection.client._get_registry_client().store
        pages = all_pages(partial(store.search_registered_models, max_results=_PAGE))
        return (each for each in pages if not is_history(each.name))

    def reconsider(self, name: str) -> None:
        """Read this model again in the next scan: it has just been given a policy."""
        self._without_policy = {each for each in self._without_policy if each[0] != name}

    def with_policy(self) -> Iterator[RegisteredModel]:
        """Yield each model that has a policy and that the account may read, with its tags."""
        for listed in self.listed():
            if (state := (listed.name, listed.last_updated_timestamp)) in self._without_policy:
                continue
            try:
                model = self._connection.client.get_registered_model(listed.name)
            except MlflowException as error:
                if not is_missing(error) and error.error_code != "PERMISSION_DENIED":
                    raise
                model = None
            if model and tags.POLICY in model.tags:
                yield model
            else:
                self._without_policy.add(state)
