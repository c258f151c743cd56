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
_STORE_PACKAGES = {"s3": "boto3", "gs": "google-cloud-storage", "wasbs": "azure-storage-blob"}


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


def is_unsupported(error: MlflowException) -> bool:
    """Return whether the server lacks the route, as opposed to the thing that was asked for."""
    codes = ("ENDPOINT_NOT_FOUND", "NOT_IMPLEMENTED", "FEATURE_DISABLED")
    return error.error_code in codes or re.search(r"code (404|405|501) ", str(error)) is not None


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
    if re.search(r"maximum length of 5000|character varying\(5000\)", text):
        return InputError(
            f"A document does not fit in a tag at {address}, which holds 5,000 characters, as "
            "MLflow 2 does. Use fewer findings or subgroups, or upgrade that MLflow."
        )
    code = getattr(error, "error_code", None)
    if code in ("UNAUTHENTICATED", "PERMISSION_DENIED") or re.search(
        r"code 40[13]\b|\b40[13] Client Error", text
    ):
        return CandorError(
            f"MLflow at {address} denies access. Check MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD (or MLFLOW_TRACKING_TOKEN), and that account's rights."
        )
    if code == "REQUEST_LIMIT_EXCEEDED" or re.search(r"too many 429|code 429\b", text):
        asked = re.search(r"Retry-After: (\d+)", text)
        when = f"in {asked[1]} seconds" if asked else "later"
        return CandorError(
            f"MLflow at {address} has a rate limit, too long to wait out. Run it again {when}."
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
    if "<html" in text.lower() or "<!doctype" in text.lower():
        route = re.search(r"endpoint (\S+)", text)
        return CandorError(
            f"{address} answers {route[1] if route else 'a request'} with a web page, and not as "
            "MLflow does. Check the address, and any proxy or login page in front of it."
        )
    if text.startswith("The following failures occurred"):  # the causes are on later lines
        cause = first_line(text.strip().rpartition("\n")[2])
        return CandorError(f"MLflow at {address} could not transfer a file: {cause}")
    if code == "INVALID_PARAMETER_VALUE":
        return InputError(f"MLflow at {address} refuses the request: {first_line(text)}")
    return CandorError(f"MLflow at {address} failed: {first_line(text)}")


def artifact_failure(error: Exception, location: str | None = None) -> CandorError:
    """Turn an error of MLflow's artifact store into one that names the cause and the fix."""
    store = f"MLflow's artifact store{f' at {without_secrets(location)}' if location else ''}"
    if isinstance(error, ImportError):
        package = _STORE_PACKAGES.get((location or "").partition(":")[0], error.name)
        return InputError(f"{store} needs a library on this machine. Run `pip install {package}`.")
    if NO_SPACE.search(str(error)):
        return CandorError(f"The disk is full for {store}. Free some space.")
    return CandorError(
        f"{store} cannot be used ({first_line(without_secrets(str(error)))}). Check that this "
        "machine can reach it, with credentials that may read and write there."
    )
