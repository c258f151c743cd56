"""Connect to MLflow, and notice quickly when it is away."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry._utils.environment import temporary_env
from candor_registry.gate.schema.server_status import STATUS_MODEL
from candor_registry.registry.catalog.client import CatalogClient
from candor_registry.registry.errors import (
    NO_SPACE,
    TIMEOUT,
    UnreachableError,
    artifact_failure,
    is_missing,
    mlflow_failure,
    without_secrets,
)
from candor_registry.registry.healthcheck import (
    absent_database,
    call_with_timeout,
    is_server,
    ping_database,
)
from candor_registry.registry.rate_limits import waiting_out_rate_limits

_DEFAULT_DATABASE = "mlflow.db"
_RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
_DEFAULTS = {
    # MLflow's own default retries for minutes before it says that a server is down.
    _RETRIES: "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # The user's uv.lock is no part of an encoder.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
# The second prints a traceback for each database error, which is raised as well.
_LOG_LEVELS = {"mlflow": logging.WARNING, "mlflow.store.db.utils": logging.CRITICAL}
_CLOUD_LIBRARIES = ("boto3", "botocore", "s3transfer", "google", "azure")

FIRST_ANSWER_SECONDS = 7.0
ANSWER_AFTER_OUTAGE_SECONDS = 2.0


class Connection:
    """An MLflow client that is made on first use. Only ``address`` is safe to show."""

    def __init__(self) -> None:
        self.registry_uri = str(mlflow.get_registry_uri())
        self.tracking_uri = str(mlflow.get_tracking_uri())
        self.address = without_secrets(self.registry_uri)
        self.is_catalog = self.registry_uri.partition(":")[0] == "databricks-uc"
        self._client: MlflowClient | None = None
        self._unanswered: list[str] = []

    @property
    def advice(self) -> str:
        """What to check if a model or a policy is not there."""
        if self.registry_uri != _default_uri():
            return "Check the name and MLFLOW_TRACKING_URI."
        return (
            "That is the local default. For a server, set MLFLOW_TRACKING_URI; in CI, a pull "
            "request from a fork does not get it."
        )

    @property
    def exists(self) -> bool:
        """Whether the registry exists. A missing SQLite file would be created by connecting."""
        return absent_database(self.registry_uri) is None

    @property
    def client(self) -> MlflowClient:
        """The client. After an outage, each use first checks briefly that it is over."""
        if self._client is None:
            for uri in dict.fromkeys((self.registry_uri, self.tracking_uri)):
                with self.translate_errors(uri):
                    ping_database(uri, _first_timeout())
            client = MlflowClient()
            self._ping(client, self.registry_uri, _first_timeout())
            self._client = cast(MlflowClient, CatalogClient(client)) if self.is_catalog else client
        while self._unanswered:
            with temporary_env({_RETRIES: "0"}):
                self._ping(self._client, self._unanswered[0], ANSWER_AFTER_OUTAGE_SECONDS)
            del self._unanswered[0]
        return self._client

    def check_tracking(self, ask: Callable[[MlflowClient], object]) -> None:
        """Check the tracking store now: it may be another server, first needed hours later."""
        if is_server(self.tracking_uri):
            client = self.client
            with self.translate_errors(self.tracking_uri):
                call_with_timeout(_first_timeout(), lambda: ask(client))
        elif absent_database(self.tracking_uri) is None:
            ask(self.client)

    def _ping(self, client: MlflowClient, uri: str, seconds: float) -> None:
        is_registry = uri == self.registry_uri
        ask = client.get_registered_model if is_registry else client.get_experiment_by_name
        with self.translate_errors(uri):
            try:
                if is_server(uri):
                    call_with_timeout(seconds, lambda: ask(STATUS_MODEL))
                elif self._client:
                    ping_database(uri, seconds)
            except MlflowException as error:
                # An account that may read only some models still got an answer.
                if not (is_missing(error) or error.error_code == "PERMISSION_DENIED"):
                    raise

    @contextmanager
    def translate_errors(self, uri: str | None = None) -> Iterator[None]:
        """Turn MLflow's errors into ours. ``uri`` is the store in use, if that is known."""
        try:
            yield
        except Exception as error:
            library = type(error).__module__.partition(".")[0]
            is_full = isinstance(error, OSError) and NO_SPACE.search(str(error))
            if library in _CLOUD_LIBRARIES:
                raise artifact_failure(error) from error
            if not (is_full or library in ("mlflow", "requests", "sqlalchemy", "urllib3")):
                raise
            both = dict.fromkeys((self.registry_uri, self.tracking_uri))
            named = [each for each in both if f"{each.rstrip('/')}/" in str(error)]
            suspects = [uri] if uri else named or list(both)
            failure = mlflow_failure(error, " or ".join(map(without_secrets, suspects)))
            if isinstance(failure, UnreachableError) and not self._unanswered:
                self._unanswered = suspects
            raise failure from error


def _default_uri() -> str:
    return f"sqlite:///{Path(_DEFAULT_DATABASE).resolve()}"


def _first_timeout() -> float:
    """Return how long to wait for a first answer: MLflow's own timeout, if the user set one."""
    chosen = os.environ.get(TIMEOUT, "")
    return int(chosen) if chosen.isdecimal() else FIRST_ANSWER_SECONDS


@contextmanager
def connect() -> Iterator[Connection]:
    """Open a connection, with short retries, quiet logs and translated errors inside the block."""
    settings = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    if not mlflow.is_tracking_uri_set():
        settings["MLFLOW_TRACKING_URI"] = _default_uri()
    levels = {name: logging.getLogger(name).level for name in _LOG_LEVELS}
    for name, level in levels.items():
        logging.getLogger(name).setLevel(max(level, _LOG_LEVELS[name]))
    try:
        with temporary_env(settings), waiting_out_rate_limits():
            connection = Connection()
            with connection.translate_errors():
                yield connection
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
