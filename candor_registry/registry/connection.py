"""Where MLflow is, and what its errors mean to the user."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry._utils.environment import temporary_env
from candor_registry.errors import CandorError, InputError, first_line
from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.schema.server_status import STATUS_MODEL
from candor_registry.registry.healthcheck import (
    absent_database,
    call_with_timeout,
    is_server,
    ping_database,
)

_DEFAULT_DATABASE = "mlflow.db"
_RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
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

_UNREACHABLE = re.compile(
    r"Connection(Error|Reset| aborted| broken)|ConnectTimeout|NameResolution|refused|timed out"
    r"|RemoteDisconnected|server closed the connection|could not translate host"
)
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full")


class ServerRefusedError(InputError):
    """The gate inside the server refused a write."""


class UnreachableError(CandorError):
    """MLflow did not answer, so a write may or may not have landed."""


def without_secrets(text: str) -> str:
    text = re.sub(r"(?<=://)\S*@", "***@", text)
    return re.sub(
        r"(?i)(password|pwd|token|secret|signature|odbc_connect)=[^&\s]*", r"\1=***", text
    )


def is_missing(error: MlflowException) -> bool:
    return bool(error.error_code == "RESOURCE_DOES_NOT_EXIST")


def is_unreachable(error: BaseException) -> bool:
    return isinstance(error, UnreachableError) or _UNREACHABLE.search(str(error)) is not None


def files_are_gone(error: Exception) -> bool:
    """Whether a download failed for good. Artifact stores say so in words alone."""
    gone = re.search(r"No such|does not exist|\b404\b|RESOURCE_DOES_NOT_EXIST", str(error))
    return isinstance(error, FileNotFoundError) or gone is not None


class Connection:
    def __init__(self) -> None:
        self._registry = str(mlflow.get_registry_uri())
        self._tracking = str(mlflow.get_tracking_uri())
        self.address = without_secrets(self._registry)
        self._client: MlflowClient | None = None
        self._silent: list[str] = []

    @property
    def exists(self) -> bool:
        """False for a SQLite file that is not there: merely connecting would create it."""
        return absent_database(self._registry) is None

    @property
    def client(self) -> MlflowClient:
        """After an outage, each use first asks briefly whether it is over."""
        if self._client is None:
            for uri in dict.fromkeys((self._registry, self._tracking)):
                with self.translate_errors(uri):
                    ping_database(uri, _patience())
            client = MlflowClient()
            self._knock(client, self._registry, _patience())
            self._client = client
        while self._silent:
            with temporary_env({_RETRIES: "0"}):
                self._knock(self._client, self._silent[0], ANSWER_AFTER_OUTAGE_SECONDS)
            del self._silent[0]
        return self._client

    def check_tracking(self, ask: Callable[[MlflowClient], object]) -> None:
        """The runs may be kept elsewhere than the registry, and are first needed hours later."""
        if is_server(self._tracking):
            client = self.client
            with self.translate_errors(self._tracking):
                call_with_timeout(_patience(), lambda: ask(client))
        elif absent_database(self._tracking) is None:
            ask(self.client)

    def _knock(self, client: MlflowClient, uri: str, seconds: float) -> None:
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
        """Turns MLflow's errors into ours. ``uri`` is the store in use, if it is only one."""
        try:
            yield
        except Exception as error:
            library = type(error).__module__.partition(".")[0]
            is_full = isinstance(error, OSError) and _NO_SPACE.search(str(error))
            if not (is_full or library in ("mlflow", "requests", "sqlalchemy", "urllib3")):
                raise
            both = dict.fromkeys((self._registry, self._tracking))
            named = [each for each in both if f"{each.rstrip('/')}/" in str(error)]
            suspects = [uri] if uri else named or list(both)
            failure = _explain(error, " or ".join(map(without_secrets, suspects)))
            if isinstance(failure, UnreachableError) and not self._silent:
                self._silent = suspects
            raise failure from error


def _patience() -> float:
    """Whoever set MLflow's own timeout knows the server better."""
    chosen = os.environ.get(_TIMEOUT, "")
    return int(chosen) if chosen.isdecimal() else FIRST_ANSWER_SECONDS


def _explain(error: Exception, address: str) -> CandorError:
    text = without_secrets(str(error))
    if REFUSAL_MARK in text:
        return ServerRefusedError(text[text.index(REFUSAL_MARK) :])
    code = getattr(error, "error_code", None)
    if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") or re.search(
        r"code 40[13]\b|\b40[13] Client Error", text
    ):
        return CandorError(
            f"MLflow at {address} denies access. Check MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD (or MLFLOW_TRACKING_TOKEN), and that account's rights."
        )
    if full := _NO_SPACE.search(text):
        return CandorError(
            f"A disk is full ({full[0]}). Free some space for MLflow at {address}, for its "
            f"artifacts, and in {tempfile.tempdir or 'the temporary folder'} (TMPDIR moves it)."
        )
    if status := re.search(r"too many (5\d\d) error|code (5\d\d)\b|\b(5\d\d) Server Error", text):
        return CandorError(
            f"MLflow at {address} answers with error {status[status.lastindex or 0]}. "
            "See the server's log, and run it again."
        )
    if is_unreachable(error):
        slow = f" If it is only slow, raise {_TIMEOUT} (seconds)." if "timed out" in text else ""
        return UnreachableError(
            f"MLflow at {address} cannot be reached. Check MLFLOW_TRACKING_URI, "
            f"and that the server is running.{slow}"
        )
    if code == "INVALID_PARAMETER_VALUE":
        return InputError(f"MLflow at {address} refuses the request: {first_line(text)}")
    return CandorError(f"MLflow at {address} failed: {first_line(text)}")


@contextmanager
def connect() -> Iterator[Connection]:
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
