"""Waiting for something that cannot be watched."""

from __future__ import annotations

import time
from collections.abc import Callable

from gpulab.model import timeouts
from gpulab.model.errors import LabError


def wait_for(what: str, obstacle: Callable[[], str | None], timeout: float) -> None:
    """Return once `obstacle` names nothing. On a timeout, report the last thing that it named."""
    started = time.monotonic()
    while last := obstacle():
        waited = time.monotonic() - started
        if waited > timeout:
            raise LabError(f"gave up after {timeout:.0f} s on {what}: {last}")
        # Short waits end promptly, and long ones leave the processor to what they wait for.
        time.sleep(min(0.5, max(timeouts.POLL, waited / 40)))
