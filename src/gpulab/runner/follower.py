"""Waits that end at the very change that they wait for, or when a controller dies."""

import time
from collections.abc import Callable
from typing import Protocol

from gpulab import timeouts
from gpulab.kube.client import Kube
from gpulab.observe.snapshot import Snapshot
from gpulab.waiting import TimedOut


class Observed(Protocol):
    """The part of a `Watcher` that a follower uses."""

    def snapshot(self) -> Snapshot: ...

    def look(self) -> Snapshot: ...

    def await_change(self, seconds: float) -> None: ...

    def probe(self) -> None: ...


class Follower:
    def __init__(self, kube: Kube, source: Observed, timeout: float) -> None:
        self.kube, self._source, self._timeout = kube, source, timeout
        #: Each is called with every snapshot that a wait looks at.
        self.listeners: list[Callable[[Snapshot], None]] = []
        self.restart_clock()

    def restart_clock(self) -> None:
        """All the waits from here on share one timeout."""
        self._probed = time.monotonic()
        self._deadline = self._probed + self._timeout

    def snapshot(self) -> Snapshot:
        return self._source.snapshot()

    def until(
        self, what: str, done: Callable[[Snapshot], object], patience: float | None = None
    ) -> bool:
        """Wait for `done`. Returns False if `patience` seconds pass first."""
        started = time.monotonic()
        while True:
            cluster = self._source.look()
            for listener in self.listeners:
                listener(cluster)
            if (now := time.monotonic()) > self._deadline:
                self._source.probe()
                raise TimedOut(f"the lab was not at rest after {self._timeout:.0f} s: {what}")
            if done(cluster):
                return True
            if now - self._probed >= timeouts.RECHECK:
                self._source.probe()
                self._probed = time.monotonic()
            if patience is not None and now - started >= patience:
                return False
            self._source.await_change(min(patience or timeouts.FRAME, timeouts.FRAME))
