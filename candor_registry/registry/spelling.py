"""Find a model's versions in a registry that ignores how its name is spelt.

MySQL finds the model `m` under `M` too. Stock MLflow then stores a new version under `M`, where a
search for `m` misses it, though `models:/m@champion` loads it.
"""

from collections.abc import Iterable

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from candor_registry.registry.connection import Connection
from candor_registry.registry.errors import is_missing


class Spellings:
    """Learns whether the registry ignores spelling, and each model's stored name if it does."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Unity Catalog ignores case, but stores every name in one spelling.
        self._ignored: bool | None = False if connection.is_catalog else None
        self._stored: dict[str, str] = {}

    def _stored_name(self, name: str) -> str | None:
        if name not in self._stored:
            try:
                self._stored[name] = self._connection.client.get_registered_model(name).name
            except MlflowException as error:
                if not is_missing(error) and error.error_code != "PERMISSION_DENIED":
                    raise
                return None
        return self._stored[name]

    def may_differ(self, model: str) -> bool:
        """Return whether this model's versions may be stored under other spellings."""
        other_case = model.encode().swapcase().decode()
        if self._ignored is None and other_case != model:
            found = self._stored_name(other_case)
            if found is not None:
                self._ignored = found == self._stored_name(model)
            elif self._stored_name(model) is not None:
                self._ignored = False
        return self._ignored is not False

    def corrected(self, versions: Iterable[ModelVersion]) -> list[ModelVersion]:
        """Return the versions, each with its model's stored name."""
        found = list(versions)
        for each in found:
            if self.may_differ(each.name):
                each.name = self._stored_name(each.name) or each.name
        return found

    def missed_by_search(self, model: str, found: Iterable[ModelVersion]) -> list[ModelVersion]:
        """Return the versions that an alias, a stage or "latest" loads, if ``found`` lacks them.

        No filter matches every spelling: MySQL also takes `ss` for `ß`, for example.
        """
        if not self.may_differ(model) or self._stored_name(model) is None:
            return []
        client = self._connection.client
        stored = client.get_registered_model(model)
        loaded = {*stored.aliases.values(), *(each.version for each in stored.latest_versions)}
        missing = set(map(str, loaded)) - {str(each.version) for each in found}
        return self.corrected(client.get_model_version(model, number) for number in missing)
