"""What a failed request to the Hub means: whether to try again, and what to tell the user."""

import re

import huggingface_hub
from huggingface_hub import errors as hub_errors

from candor_registry.errors import CandorError, InputError, first_line


def status_of(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_one_of(error: BaseException, *names: str) -> bool:
    """Match an error by its classes' names, since the client's releases differ in their classes."""
    return any(kind.__name__ in names for kind in type(error).__mro__)


def _is_network_fault(error: BaseException) -> bool:
    is_offline = isinstance(error, hub_errors.OfflineModeIsEnabled)
    return not is_offline and _is_one_of(
        error, "TransportError", "ConnectionError", "Timeout", "ChunkedEncodingError"
    )


def is_retryable(error: Exception) -> bool:
    status = status_of(error)
    return status in (408, 429) or status >= 500 if status else _is_network_fault(error)


def requested_wait(error: BaseException) -> int | None:
    """Return the seconds after which the Hub will take requests again, if it says."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    # Such as "api";r=0;t=55: no request remains, for 55 seconds.
    spent = re.search(r"\br=0\s*;\s*t=(\d+)", headers.get("RateLimit", ""))
    if status_of(error) == 429 and spent:
        return int(spent[1]) + 1
    after = headers.get("Retry-After", "")
    return int(after) if after.isdecimal() else None


def hub_error(error: BaseException, repository: str, revision: str | None) -> CandorError:
    """Translate a failed request. A refusal, which the user must fix, becomes an `InputError`."""
    if isinstance(error, hub_errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    refusal = _refusal(error, repository, revision)
    return InputError(refusal) if refusal else CandorError(_fault(error, repository))


def _refusal(error: BaseException, repository: str, revision: str | None) -> str | None:
    status, has_token = status_of(error), huggingface_hub.get_token() is not None
    if isinstance(error, hub_errors.HFValidationError):
        return f"{repository!r} is not a valid Hub name. Write it as owner/name."
    if isinstance(error, hub_errors.DisabledRepoError):
        return f"{repository} is disabled on the Hub. Choose another encoder."
    if status == 401 and has_token:
        return (
            f"The Hub rejects your token for {repository} (HTTP 401): it is wrong, expired or "
            "revoked. Set HF_TOKEN to a valid one."
        )
    if isinstance(error, hub_errors.GatedRepoError):
        if has_token:
            return (
                f"{repository} is gated, and your token's account has no access yet. Accept the "
                "terms on its Hub page and wait for approval."
            )
        return (
            f"{repository} is gated. Accept the terms on its Hub page, and set HF_TOKEN to a "
            "token of that account."
        )
    if _is_one_of(error, "EntryNotFoundError", "EgressLimitError"):
        return None
    if status == 404 and revision and not isinstance(error, hub_errors.RepositoryNotFoundError):
        return f"The Hub has no revision {revision!r} of {repository}. Check both."
    if status not in (401, 403, 404):
        return None
    if not has_token:
        fix = "for a private repository, set HF_TOKEN"
    elif status == 403:
        fix = "then check that your token may read gated and private repositories"
    else:
        fix = "if it is private, your token's account needs access"
    return (
        f"{repository} is neither a folder nor a Hub repository that you can read "
        f"(HTTP {status}). Check the name; {fix}."
    )


def _fault(error: BaseException, repository: str) -> str:
    status = status_of(error)
    if isinstance(error, hub_errors.OfflineModeIsEnabled):
        return (
            f"{repository} is not in the Hub cache, and HF_HUB_OFFLINE is set. Unset it, or give "
            "a local folder instead."
        )
    if status == 429:
        wait = f"{seconds} s" if (seconds := requested_wait(error)) else "a few minutes"
        token = "" if huggingface_hub.get_token() else ", or set HF_TOKEN for a higher limit"
        return f"The Hub is limiting requests for {repository} (HTTP 429). Wait {wait}{token}."
    if status and status >= 500:
        return f"The Hub fails to serve {repository} (HTTP {status}). Try again later."
    # An address can hold a password, and a download link a signature.
    detail = re.sub(r"\w+://\S+", "its address", first_line(error)).rstrip(".")
    if _is_network_fault(error):
        return (
            f"The connection to the Hub failed while fetching {repository} ({detail}). Check the "
            "network and HF_ENDPOINT, and run it again."
        )
    return (
        f"{repository} cannot be fetched from the Hub: {detail}. Check HF_ENDPOINT and the disk, "
        "or give a local folder instead."
    )
