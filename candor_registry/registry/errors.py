"""What MLflow's errors mean, and how to tell the user."""

import re
import tempfile

from mlflow.exceptions import MlflowException

from candor_registry.errors import CandorError, InputError, first_line
from candor_registry.gate.messages import REFUSAL_MARK

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_UNREACHABLE = re.compile(
    r"Connection(Error|Reset| aborted| broken)|ConnectTimeout|NameResolution|refused|timed out"
    r"|RemoteDisconnected|server closed the connection|could not translate host"
)
NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full")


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
    """Return whether a download failed for good. Artifact stores say so in words alone."""
    gone = re.search(r"No such|does not exist|\b404\b|RESOURCE_DOES_NOT_EXIST", str(error))
    return isinstance(error, FileNotFoundError) or gone is not None


def mlflow_failure(error: Exception, address: str) -> CandorError:
    """Turn an error of the MLflow at ``address`` into one that names the cause and the fix."""
    text = without_secrets(str(error))
    if REFUSAL_MARK in text:
        return ServerRefusedError(text[text.index(REFUSAL_MARK) :])
    if "Data too long for column 'value'" in text and "model_version_tags" in text:
        return InputError(
            f"The record does not fit in a tag at {address}, where MySQL holds 65,535 bytes. Use "
            "fewer findings or subgroups, or have `ALTER TABLE model_version_tags MODIFY value "
            "MEDIUMTEXT` run on that database."
        )
    code = getattr(error, "error_code", None)
    if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") or re.search(
        r"code 40[13]\b|\b40[13] Client Error", text
    ):
        return CandorError(
            f"MLflow at {address} denies access. Check MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD (or MLFLOW_TRACKING_TOKEN), and that account's rights."
        )
    if full := NO_SPACE.search(text):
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
        slow = f" If it is only slow, raise {TIMEOUT} (seconds)." if "timed out" in text else ""
        return UnreachableError(
            f"MLflow at {address} cannot be reached. Check MLFLOW_TRACKING_URI, "
            f"and that the server is running.{slow}"
        )
    if code == "INVALID_PARAMETER_VALUE":
        return InputError(f"MLflow at {address} refuses the request: {first_line(text)}")
    return CandorError(f"MLflow at {address} failed: {first_line(text)}")
