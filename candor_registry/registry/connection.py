"""Connect to MLflow, and notice quickly when it is away."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry._utils.environment import temporary_env
from candor_registry.gate.schema.server_status import STATUS_MODEL
from candor_registry.registry.errors import (
    NO_SPACE,
    TIMEOUT,
    UnreachableError,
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

FIRST_ANSWER_SECONDS = 7.0
ANSWER_AFTER_OUTAGE_SECONDS = 2.0


class Connection:
    """An MLflow client that is made on first use. ``address`` is safe to show."""

    def __init__(self) -> None:
        self._registry = str(mlflow.get_registry_uri())
        self._tracking = str(mlflow.get_tracking_uri())
        self.address = without_secrets(self._registry)
        self._client: MlflowClient | None = None
        self._unanswered: list[str] = []

    @property
    def exists(self) -> bool:
        """Whether the registry exists. A missing SQLite file would be created by connecting."""
        return absent_database(self._registry) is None

    @property
    def client(self) -> MlflowClient:
        """The client. After an outage, each use first checks briefly that it is over."""
        if self._client is None:
            for uri in dict.fromkeys((self._registry, self._tracking)):
                with self.translate_errors(uri):
                    ping_database(uri, _first_timeout())
            client = MlflowClient()
            self._ping(client, self._registry, _first_timeout())
            self._client = client
        while self._unanswered:
            with temporary_env({_RETRIES: "0"}):
                self._ping(self._client, self._unanswered[0], ANSWER_AFTER_OUTAGE_SECONDS)
            del self._unanswered[0]
        return self._client

    def check_tracking(self, ask: Callable[[MlflowClient], object]) -> None:
        """Check the tracking store now: it may be another server, first needed hours later."""
        if is_server(self._tracking):
            client = self.client
            with self.translate_errors(self._tracking):
                call_with_timeout(_first_timeout(), lambda: ask(client))
        elif absent_database(self._tracking) is None:
            ask(self.client)

    def _ping(self, client: MlflowClient, uri: str, seconds: float) -> None:
        is_registry = uri == self._registry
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
            if not (is_full or library in ("mlflow", "requests", "sqlalchemy", "urllib3")):
                raise
            both = dict.fromkeys((self._registry, self._tracking))
            named = [each for each in both if f"{each.rstrip('/')}/" in str(error)]
            suspects = [uri] if uri else named or list(both)
            failure = mlflow_failure(error, " or ".join(map(without_secrets, suspects)))
            if isinstance(failure, UnreachableError) and not self._unanswered:
                self._unanswered = suspects
            raise failure from error


def _first_timeout() -> float:
    """Return how long to wait for a first answer: MLflow's own timeout, if the user set one."""
    chosen = os.environ.get(TIMEOUT, "")
    return int(chosen) if chosen.isdecimal() else FIRST_ANSWER_SECONDS


@contextmanager
def connect() -> Iterator[Connection]:
    """Open a connection, with short retries, quiet logs and translated errors inside the block."""
    settings = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    if not mlflow.is_tracking_uri_set():
        settings["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path(_DEFAULT_DATABASE).resolve()}"
    levels = {name: logging.getLogger(name).level for name in _LOG_LEVELS}
    for name, level in levels.items():
        logging.getLogger(name).setLevel(max(level, _LOG_LEVELS[name]))
    try:
        with temporary_env(settings):
            connection = Connection()
            with connection.translate_errors():
                yield connection
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)
