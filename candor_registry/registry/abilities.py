"""What a registry can do. Everything that differs between registries is asked here."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from candor_registry.errors import InputError
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.server_status import STATUS_MODEL
from candor_registry.registry.catalog.client import catalog_location
from candor_registry.registry.connection import Connection
from candor_registry.registry.errors import artifact_failure, is_unsupported
from candor_registry.registry.healthcheck import absent_database, is_database
from candor_registry.registry.scratch import scratch_folder
from candor_registry.registry.tracking.experiments import ensure_experiment, find_experiment

_UNUSABLE = {
    r"databricks(:.*)?": (
        "is Databricks' workspace registry, which has no aliases. Use Unity Catalog: set "
        "MLFLOW_REGISTRY_URI=databricks-uc."
    ),
    r"uc:.*": (
        "is the open-source Unity Catalog, which has no tags or aliases. Set MLFLOW_REGISTRY_URI "
        "to an MLflow server."
    ),
    r"https?://.*/api/v4/projects/.*/ml/mlflow/?": (
        "is GitLab's, which has no model tags or aliases. Set MLFLOW_TRACKING_URI to an MLflow "
        "server, or leave out the model to score without a registry."
    ),
}
_CATALOG_NAME = re.compile(r"[^. ]+\.[^. ]+\.[^. ]+")
# Of the 50 tags that a version can have there, the rest are for waivers and for the team.
_CATALOG_SCORE_TAGS = 20
_MLFLOW_2_TAG_LENGTH = 5000
# What a route that exists says of a thing that does not.
_ANSWERS = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "PERMISSION_DENIED")
_WRITE_CHECK = "candor-write-check"


class Abilities:
    """A registry's abilities. Those that its address does not show are tried once, when needed.

    Raises:
        InputError: The registry cannot work at all.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        for pattern, why in _UNUSABLE.items():
            if re.fullmatch(pattern, connection.registry_uri):
                raise InputError(f"The registry at {connection.address} {why}")
        self.is_catalog = connection.is_catalog
        """Whether it is Databricks' Unity Catalog, which `catalog/` adapts."""
        self.score_tags = _CATALOG_SCORE_TAGS if self.is_catalog else None
        """How many findings' scores a version can show as tags. None is any number."""
        self.searches_tags = not self.is_catalog
        """Whether a search can filter by tags. It turns False once the registry refuses one."""

    def _answers(self, uri: str, ask: Callable[[MlflowClient], object]) -> bool:
        """Return whether the store at this address has the route that ``ask`` calls."""
        try:
            if not is_database(uri):
                ask(self._connection.client)
        except MlflowException as error:
            if is_unsupported(error):
                return False
            if error.error_code not in _ANSWERS:
                raise
        return True

    @cached_property
    def logs_models(self) -> bool:
        """Whether it has MLflow 3's logged models. Without them, a model is a run's artifact."""
        return self._answers(
            self._connection.tracking_uri, lambda client: client.get_logged_model(f"m-{0:032}")
        )

    @property
    def version_tag_length(self) -> int:
        """The most characters in a version's record, waiver or part of a history's entry."""
        # Logged models are the tracking store's, so they say nothing of a registry elsewhere.
        is_one_server = self._connection.registry_uri == self._connection.tracking_uri
        is_mlflow_2 = is_one_server and not self.logs_models
        return _MLFLOW_2_TAG_LENGTH if is_mlflow_2 else tags.MAX_RECORD_LENGTH

    def check_alias(self, alias: str) -> None:
        """Refuse a promotion where the registry has no aliases, or would store another."""
        if self.is_catalog and alias != alias.lower():
            raise InputError(f"Unity Catalog keeps aliases in lower case. Write {alias.lower()}.")
        has_aliases = self.is_catalog or self._answers(
            self._connection.registry_uri,
            lambda client: client.get_model_version_by_alias(STATUS_MODEL, "probe"),
        )
        if not has_aliases:
            raise InputError(
                f"The registry at {self._connection.address} has no aliases, so nothing can be "
                "promoted there. Upgrade its MLflow, or deploy the version that `gate` passes."
            )

    def check_model_name(self, name: str) -> None:
        """Refuse a name that the registry would refuse, or would store as another."""
        if self.is_catalog and not (_CATALOG_NAME.fullmatch(name) and name == name.lower()):
            example = name.lower() if _CATALOG_NAME.fullmatch(name) else "main.default.encoder"
            raise InputError(
                f"{name!r} cannot name a model in Unity Catalog. Write catalog.schema.model in "
                f"lower case, such as {example}."
            )

    def location_of(self, source_location: str, digest: str) -> str:
        """Return the location of the version that would be made from these files."""
        return catalog_location(digest) if self.is_catalog else source_location

    def check_artifact_store(self, model: str) -> None:
        """Write a small file to the artifacts of the model's experiment, and remove it again."""
        uri = self._connection.tracking_uri
        # Without a server, a new experiment's files go to the working folder.
        if absent_database(uri) or (
            is_database(uri) and not find_experiment(self._connection.client, model)
        ):
            return
        client = self._connection.client
        location = client.get_experiment(ensure_experiment(client, model)).artifact_location
        if location.startswith("dbfs:"):  # Databricks hands out access for one run at a time
            return
        with scratch_folder() as folder:
            file = folder / _WRITE_CHECK
            file.write_text("candor-registry checks that it can write here.\n", encoding="utf-8")
            try:
                store = get_artifact_repository(location)
                store.log_artifact(str(file))
            except Exception as error:  # each kind of store raises its own library's
                raise artifact_failure(error, location) from error
        with suppress(Exception):  # an account that can write may not be allowed to delete
            store.delete_artifacts(_WRITE_CHECK)
