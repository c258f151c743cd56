"""Where MLflow is, and what its errors mean to the user."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry.environment import overridden
from candor_registry.errors import CandorError, InputError, first_line
from candor_registry.gate.reasons import REFUSAL_MARK

_DEFAULT_DATABASE = "mlflow.db"
_DEFAULTS = {
    # MLflow's own default retries for minutes before it says that a server is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # The user's uv.lock is no part of an encoder.
    "MLFLOW_UV_AUTO_DETECT": "false",
}


class RefusedError(InputError):
    """The gate inside the server refused a write."""


def without_secrets(text: str) -> str:
    text = re.sub(r"(?<=://)\S*@", "***@", text)
    return re.sub(
        r"(?i)(password|pwd|token|secret|signature|odbc_connect)=[^&\s]*", r"\1=***", text
    )


def is_missing(error: MlflowException) -> bool:
    return bool(error.error_code == "RESOURCE_DOES_NOT_EXIST")


def files_are_gone(error: Exception) -> bool:
    """Whether a download failed for good. Artifact stores say so in words alone."""
    gone = re.search(r"No such|does not exist|\b404\b|RESOURCE_DOES_NOT_EXIST", str(error))
    return isinstance(error, FileNotFoundError) or gone is not None


def _is_absent_database(uri: str) -> bool:
    match = re.fullmatch(r"[\w+]*sqlite[\w+]*:///([^?]+).*", uri)
    return match is not None and not Path(match[1]).exists()


class Connection:
    def __init__(self) -> None:
        self.address = without_secrets(str(mlflow.get_registry_uri()))
        self._client: MlflowClient | None = None

    @property
    def exists(self) -> bool:
        """False for a SQLite file that is not there: merely connecting would create it."""
        return not _is_absent_database(str(mlflow.get_registry_uri()))

    @property
    def client(self) -> MlflowClient:
        if self._client is None:
            self._client = MlflowClient()
        return self._client

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns MLflow's errors into ours."""
        try:
            yield
        except Exception as error:
            library = type(error).__module__.partition(".")[0]
            if library not in ("mlflow", "requests", "sqlalchemy", "urllib3"):
                raise
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> CandorError:
        text = without_secrets(str(error))
        if REFUSAL_MARK in text:
            return RefusedError(text[text.index(REFUSAL_MARK) :])
        code = getattr(error, "error_code", None)
        if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") or re.search(r"code 40[13]\b", text):
            return CandorError(
                f"MLflow at {self.address} denies access. Check MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD (or MLFLOW_TRACKING_TOKEN), and that account's rights."
            )
        detail = first_line(Exception(text))
        if re.search(r"ConnectionError|ConnectTimeout|NameResolution|refused|timed out", text):
            return CandorError(
                f"MLflow at {self.address} cannot be reached. Check MLFLOW_TRACKING_URI, "
                "and that the server is running."
            )
        if code == "INVALID_PARAMETER_VALUE":
            return InputError(f"MLflow at {self.address} refuses the request: {detail}")
        return CandorError(f"MLflow at {self.address} failed: {detail}")


@contextmanager
def connect() -> Iterator[Connection]:
    settings = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    if not mlflow.is_tracking_uri_set():
        settings["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path(_DEFAULT_DATABASE).resolve()}"
    chatter = logging.getLogger("mlflow")
    level = chatter.level
    chatter.setLevel(max(level, logging.WARNING))
    try:
        with overridden(settings):
            connection = Connection()
            with connection.explaining():
                yield connection
    finally:
        chatter.setLevel(level)
