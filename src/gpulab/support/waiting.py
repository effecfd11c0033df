"""Waiting for something that cannot be watched."""

import time
from collections.abc import Callable

from gpulab.support import timeouts
from gpulab.support.errors import LabError


class TimedOut(LabError):
    """What was waited for did not happen."""


def wait_for(
    what: str, not_ready_reason: Callable[[], str | None], timeout: float, pause: float = 0
) -> None:
    """Poll until `not_ready_reason` returns None. On a timeout, raise with the last reason.

    `pause` is the least time between two polls.
    """
    started = time.monotonic()
    while last := not_ready_reason():
        waited = time.monotonic() - started
        if waited > timeout:
            raise TimedOut(f"gave up after {timeout:.0f} s on {what}: {last}")
        # Short waits end promptly, and long ones leave the processor to what they wait for.
        time.sleep(max(pause, min(0.5, max(timeouts.POLL, waited / 40))))


def wait_aloud(
    what: str,
    not_ready_reason: Callable[[], str | None],
    timeout: float,
    say: Callable[[str], None],
    pause: float = 0,
) -> None:
    """As `wait_for`. A wait that lasts says what it is for, and each new thing that it sees."""
    said, said_at = None, time.monotonic()

    def reported() -> str | None:
        nonlocal said, said_at
        reason = not_ready_reason()
        if reason and reason != said and time.monotonic() - said_at > timeouts.RECHECK:
            say(f"Waiting for {what}. Now: {reason}")
            said, said_at = reason, time.monotonic()
        return reason

    wait_for(what, reported, timeout, pause)
