"""Which failed requests are sent again, and after how long."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from gpulab.support import timeouts

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

#: How long a request is repeated while the server, or a load balancer before it, answers 5xx.
SERVER_ERRORS = 10.0
_LONGEST_PAUSE = 1.0


class Backoff:
    """The pauses between the attempts at one request. Time counts from the first failure."""

    def __init__(self) -> None:
        self._first_failure: float | None = None
        self._pause = timeouts.POLL

    def pause(self, patience: float, at_least: float = 0) -> bool:
        """Sleep before another attempt, unless that would come after `patience` seconds."""
        now = time.monotonic()
        self._first_failure = self._first_failure or now
        left = self._first_failure + patience - now
        if left <= at_least:
            return False
        time.sleep(max(at_least, min(self._pause, left)))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return True


def repeatable_failure(method: str, error: Exception) -> bool:
    """Whether a request that got no answer may be sent again."""
    from urllib3.exceptions import NewConnectionError, ReadTimeoutError

    if method == "POST":  # one that may have arrived must not be sent twice
        return isinstance(error, NewConnectionError)
    return not isinstance(error, ReadTimeoutError)  # a timeout has waited long enough


def repeatable_answer(method: str, path: str, code: int, message: str) -> bool:
    """Whether an error may pass by itself, and sending the request again can do no harm."""
    # The error comes from a webhook, a pod or a node, and the caller wants to see it.
    if "webhook" in message or "/proxy/" in path:
        return False
    if method == "GET":
        return code in (429, 500, 502, 503, 504)
    return method != "POST" and code in (502, 503, 504)


def retry_after(response: BaseHTTPResponse) -> float | None:
    """When to come back, if the server turned a request away without acting on it."""
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    if response.status in (429, 503):
        with suppress(InvalidHeader):
            return Retry().get_retry_after(response)
    return None
