"""A replay's time: the trace's seconds, and the lab's clock that is kept in step with them."""

import heapq
import time
from collections.abc import Callable
from math import floor, inf
from typing import Protocol

#: A lab's clock is not moved further than this for a trace, so that its certificates last.
_FURTHEST = 900 * 86400


class Movable(Protocol):
    def now(self) -> float: ...

    def jump(self, seconds: float) -> None: ...


class ReplayClock:
    """The lab's clock runs on while a scheduler works, and cannot go back. So it is ahead of the
    trace by the seconds that a burst of events took, until the next gap between two events."""

    def __init__(self, lab: Movable | None) -> None:
        self._lab = lab
        self.now: Callable[[], float] = lab.now if lab else time.time
        #: False if the lab's clock cannot follow the trace, and so no timer is to scale.
        self.is_to_scale = lab is not None
        self._trace_time = 0.0
        self._origin: float | None = None
        #: When each falls due, in the trace and in the lab.
        self._timers: list[tuple[float, float]] = []

    def advance_to(self, trace_time: float) -> None:
        """Call this only while the scheduler is idle."""
        self._origin = self.now() - trace_time if self._origin is None else self._origin
        self._trace_time, due = trace_time, list[float]()
        while self.next_timer <= trace_time:
            due.append(heapq.heappop(self._timers)[1])
        self.is_to_scale &= trace_time < _FURTHEST
        if self.is_to_scale:
            self.pass_until(max([self._origin + trace_time, *due]))

    def set_timer(self, seconds: float) -> None:
        """Stop the replay this long from now, when a scheduler's timer has just fallen due."""
        if self.is_to_scale and seconds > 0:
            due = round(self._trace_time + seconds, 6), self.now() + seconds
            heapq.heappush(self._timers, due)

    @property
    def next_timer(self) -> float:
        return self._timers[0][0] if self._timers else inf

    def pass_until(self, moment: float) -> None:
        """Let the lab's time reach this moment, which takes real time if its clock is fixed."""
        if (seconds := moment - self.now()) > 0:
            (self._lab.jump if self._lab else time.sleep)(seconds)

    def pass_second_of(self, moment: float) -> None:
        """Kubernetes keeps times in whole seconds, so only a later second shows an order."""
        self.pass_until(floor(moment) + 1)
