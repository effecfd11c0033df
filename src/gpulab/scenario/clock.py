"""Letting time pass in a scenario.

Nothing shows when a controller's next timer is due. So the clock moves in steps, which begin short
whenever the lab has changed, since that is when timers start, and grow while nothing does.
"""

import time
from bisect import bisect_right
from collections.abc import Collection
from math import ceil, inf

from gpulab.components import CATALOG
from gpulab.components.idle import SENTINEL
from gpulab.documents import Obj
from gpulab.kube.objects import POD
from gpulab.observe.snapshot import Snapshot
from gpulab.runner import durations
from gpulab.runner.idle import IdleState, wait_for_idle, wait_out_back_offs
from gpulab.runner.session import Run, without_clock
from gpulab.runner.watcher import Reading
from gpulab.targets.target import LabClock

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
#: Until this long after a change, steps of this length. They end on round times, as timers do.
_STEPS = (
    (_MINUTE, 10),
    (10 * _MINUTE, _MINUTE),
    (2 * _HOUR, 5 * _MINUTE),
    (6 * _HOUR, 15 * _MINUTE),
    (_DAY, _HOUR),
    (3 * _DAY, 6 * _HOUR),
    (10 * _DAY, _DAY),
    (60 * _DAY, 10 * _DAY),
    (inf, 30 * _DAY),  # controllers renew their certificates 90 days before these expire
)
#: For what a quiet lab has written to come through the watches.
WATCH_DELAY = 0.01
#: How long the watches must have been silent before a wait for idle is hurried.
_SILENCE = 0.2
#: In this many of the lab's seconds after a change, schedulers become idle unless they are blocked.
_SETTLING = 20


def next_stop(since_change: float, longest: float = inf) -> float:
    """Where the step from this moment ends. Both are in seconds since the lab last changed."""
    step = min(longest, next(length for until, length in _STEPS if since_change < until))
    return (since_change // step + 1) * step


def advance(run: Run, seconds: float, longest_step: float, *, or_wait: bool) -> None:
    if clock := run.target.clock:
        clock.check_room(seconds)
        _Advance(run, clock, clock.now() + seconds, longest_step).step_through()
    elif or_wait:
        run.watcher.until(lambda _: Reading(True, None, is_steady=False), inf, hold=seconds)
    else:
        raise without_clock(run.target)


def settle(run: Run) -> IdleState:
    """Wait for idle, and skip the time in which nothing happens."""
    run.watcher.fast_forward = run.target.clock
    try:
        return wait_out_back_offs(run.watcher, run.components)
    finally:
        run.watcher.fast_forward = None


class _Advance:
    """One move of the clock to `end`."""

    def __init__(self, run: Run, clock: LabClock, end: float, longest_step: float) -> None:
        self._run, self._watcher, self._clock = run, run.watcher, clock
        self._end, self._longest_step = end, longest_step
        self._undecided: Collection[str] = ()
        #: The last snapshot, and the real time since which nothing has happened.
        self._seen, self._silent_since = self._watcher.snapshot(), time.monotonic()
        #: The workloads in that snapshot, and the lab's time at which they last changed.
        self._state, self._changed = _state(self._seen), clock.now()

    def step_through(self) -> None:
        self._await_idle()
        while self._clock.now() < self._end:
            is_quiet = self._step(self._longest_step)
            self._watcher.await_change(WATCH_DELAY)
            if self._note(self._watcher.look()) or not is_quiet:
                self._await_idle()

    def _note(self, cluster: Snapshot) -> bool:
        """Take in a snapshot, and return whether a workload has changed."""
        if cluster is self._seen:
            return False
        self._seen, self._silent_since = cluster, time.monotonic()
        before, self._state = self._state, _state(cluster)
        if self._state != before:
            self._changed = self._clock.now()
        return self._state != before

    def _step(self, longest: float) -> bool:
        """Make the next jump, and return whether the lab is quiet again."""
        now = self._clock.now()
        stop = min(self._end, self._changed + next_stop(now - self._changed, longest))
        stop = _first_end(self._seen.all(POD), now, stop)
        self._clock.jump(seconds := max(0, stop - now))
        self._run.recorder.skip(seconds)
        return self._clock.await_quiet()

    def _await_idle(self) -> None:
        with self._watcher.interrupted_when(self._hurry):
            idle = wait_for_idle(self._watcher, self._run.components, undecided=self._undecided)
            self._undecided = idle.undecided
        # A controller may have started its timer some seconds after the change that was seen.
        if self._clock.now() - self._changed < _SETTLING:
            self._changed = self._clock.now()

    def _hurry(self, cluster: Snapshot) -> bool:
        """Step on while a wait for idle waits for a timer, and return whether to give it up.

        Mostly that is a scheduler's next cycle or retry, a second away. But a scheduler may also
        try nothing, not even a sentinel, until some long timeout has passed.
        """
        self._note(cluster)
        if time.monotonic() - self._silent_since < _SILENCE or not self._clock.await_quiet():
            return False
        if (now := self._clock.now()) < self._end:
            self._step(1 if now - self._changed < _SETTLING else self._longest_step)
        self._silent_since = time.monotonic()
        return now > self._end + _SETTLING


def _first_end(pods: list[Obj], now: float, stop: float) -> float:
    """The first whole second after `now` by which a pod's duration is over, or else `stop`."""
    ending, seconds = durations.overdue(pods, stop), range(int(now) + 1, ceil(stop))
    over = len(durations.overdue(ending, int(now)))
    index = bisect_right(seconds, over, key=lambda at: len(durations.overdue(ending, at)))
    return seconds[index] if index < len(seconds) else stop


def _state(cluster: Snapshot) -> object:
    """Each workload with its pods. The sentinels of the last wait for idle may still be going."""
    found = (w for w in CATALOG.user_workloads(cluster) if not w.name.startswith(SENTINEL))
    return {(w.root, w.name): (w.state, w.is_steady, w.related_uids) for w in found}
