"""Wait out a server's rate limit, for as long as its Retry-After header asks.

MLflow counts such an answer among its few retries, and waits in silence. It has no setting for
either, so this module, and no other, uses the private names of its HTTP sessions.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any, ClassVar, Self

from mlflow.utils import request_utils
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader, ResponseError

logger = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 600.0
"""For one request, over all its tries."""
UNSTATED_WAIT_SECONDS = 20.0
SHORTEST_WAIT_SECONDS = 1.0


class PatientRetry(Retry):
    """Tries again after the answer 429, without using up the retries that are for faults."""

    resumes_at: ClassVar[float] = 0.0
    """When the latest wait of any thread ends, by `time.monotonic`."""
    waited = 0.0

    def increment(
        self, method: str | None = None, url: str | None = None, *args: Any, **kwargs: Any
    ) -> Self:
        seconds = self._seconds_asked(kwargs.get("response"))
        if seconds is None:
            following = super().increment(method, url, *args, **kwargs)
        elif self.waited + seconds > LONGEST_WAIT_SECONDS:
            raise ResponseError(f"too many 429 error responses, Retry-After: {seconds:.0f}")
        else:
            following = self.new()
        following.waited = self.waited + (seconds or 0)
        return following

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        seconds = self._seconds_asked(response)
        if seconds is None:
            super().sleep(response)
            return
        logger.warning("MLflow's rate limit is reached. Waiting %.0f s.", seconds)
        PatientRetry.resumes_at = max(self.resumes_at, time.monotonic() + seconds)
        time.sleep(seconds)

    def _seconds_asked(self, response: BaseHTTPResponse | None) -> float | None:
        """Return how long to wait, or None if the answer is no rate limit."""
        if response is None or response.status != HTTPStatus.TOO_MANY_REQUESTS:
            return None
        with suppress(InvalidHeader):
            if (seconds := self.get_retry_after(response)) is not None:
                return max(seconds, SHORTEST_WAIT_SECONDS)
        return UNSTATED_WAIT_SECONDS


@contextmanager
def waiting_out_rate_limits() -> Iterator[None]:
    """Make MLflow's requests use `PatientRetry` inside the block."""

    def use(retry: type[Retry]) -> None:
        vars(request_utils)["Retry"] = retry
        request_utils._cached_get_request_session.cache_clear()

    before = vars(request_utils)["Retry"]
    use(PatientRetry)
    try:
        yield
    finally:
        use(before)
