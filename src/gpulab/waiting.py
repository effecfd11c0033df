"""Waiting for something that cannot be watched."""

import time
from collections.abc import Callable

from gpulab import timeouts
from gpulab.errors import LabError


class TimedOut(LabError):
    """What was waited for did not happen."""


def wait_for(what: str, not_ready_reason: Callable[[], str | None], timeout: float) -> None:
    """Poll until `not_ready_reason` returns None. On a timeout, raise with the last reason."""
    started = time.monotonic()
    while last := not_ready_reason():
        waited = time.monotonic() - started
        if waited > timeout:
            raise TimedOut(f"gave up after {timeout:.0f} s on {what}: {last}")
        # Short waits end promptly, and long ones leave the processor to what they wait for.
        time.sleep(min(0.5, max(timeouts.POLL, waited / 40)))
