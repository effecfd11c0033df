"""Watching a lab's objects and controllers, and the wait behind every verdict."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Protocol

from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.documents import Obj
from gpulab.kube.client import Forbidden, Kube
from gpulab.kube.objects import CRD, POD, Kind, Ref, deleting, name, namespace
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.catalog import NAMED_BY_PODS
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.groups import Groups, GroupState
from gpulab.runner.monitor import NO_VERDICT, ControllerMonitor
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.waiting import TimedOut, wait_for
from gpulab.targets.target import LabClock, Target

_TICK = 0.25
#: How far a clock is moved at a time. The schedulers' cycles and retries come once a second.
_SKIP = 1.0
#: The share of the time that evaluating may take. The rest is left to the controllers.
_DUTY_CYCLE = 0.1


@dataclass(frozen=True)
class Reading:
    holds: bool
    #: Differs whenever something that matters has changed.
    state: object
    is_steady: bool
    #: Waiting longer would not bring the expected state, so the timeout need not pass.
    final: bool = False


@dataclass(frozen=True)
class Miss:
    """How a wait ended without the expected state."""

    #: How long the last state had lasted.
    lasted: float
    is_steady: bool
    #: The longest that the expected state ever held, if it was reached at all.
    best_hold: float | None


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class _Interrupted(Exception):
    """Ends a block of `Watcher.interrupted_when`."""


class Watcher:
    """A live view of a lab. Every wait raises `LabError` if one of the lab's controllers dies.

    It watches `kinds` or, by default, every kind that the observers read and the lab serves.
    """

    def __init__(
        self,
        kube: Kube,
        components: Sequence[Component],
        target: Target,
        kinds: Sequence[Kind] = (),
    ) -> None:
        self.kube, self._components, self._kinds = kube, components, kinds
        self.levels, self._target = target.levels, target
        self.groups = Groups(self.levels)
        self._watches = WatchCache(kube, self._note_object)
        #: Each gets the snapshot whenever a wait looks at the lab.
        self.listeners: list[Callable[[Snapshot], None]] = []
        self._latest, self._latest_version = Snapshot({}, target.spec.settings), 0
        self._looked_at = 0
        #: For each kind, the newest resource version that its watch has brought.
        self._seen: dict[str, int] = {}
        #: For each kind, the newest resource version that `note_write` was given.
        self._written: dict[str, int] = {}
        self._probed = time.monotonic()
        #: If set, `wait_for` moves this clock on whenever the lab only waits for its timers.
        self.fast_forward: LabClock | None = None
        #: While nothing happens, each skip is twice the last, up to this many seconds.
        self.longest_skip = _SKIP
        self._skipped, self._next_skip = 0.0, _SKIP
        self.start_idle_timeout(inf)

    def __enter__(self) -> Watcher:
        for kind in self._kinds or filter(self.kube.serves, CATALOG.watched):
            try:
                self._watches.watch(kind)
            except Forbidden:
                # Without one of these, a reason only says that it was not evaluated.
                if kind not in NAMED_BY_PODS:
                    raise
        self._note_controllers()
        return self

    def __exit__(self, *_: object) -> None:
        self._watches.__exit__()

    @contextmanager
    def upgrading(self) -> Iterator[None]:
        """Within the block, controllers and their CRDs may be replaced."""
        self._watches.confirm_current(timeouts.REQUEST)
        self.monitor.check(self.snapshot())
        self.monitor.release()
        yield
        # The API server drops a kind's history when its CRD changes.
        crds = self.kube.listing(CRD, metadata_only=True).items
        groups = {name(crd).partition(".")[2] for crd in crds}
        self._watches.confirm_current(timeouts.REQUEST, redefined_groups=groups)
        self.renew_monitor()

    def renew_monitor(self) -> None:
        """After an upgrade, take the controllers as they are now for those that must last."""

        def going() -> str | None:
            homes = {component.namespace for component in self._components}
            old = (p for p in self.snapshot().all(POD) if deleting(p) and namespace(p) in homes)
            return next((f"{name(pod)} is still stopping" for pod in old), None)

        self._watches.confirm_current(timeouts.REQUEST)
        wait_for("the upgrade", going, timeouts.DELETE)
        self._note_controllers()

    def _note_object(self, obj: Obj) -> None:
        self.groups.note_evictions(obj)
        _note_version(self._seen, obj)

    def _note_controllers(self) -> None:
        self.monitor = ControllerMonitor(self.kube, self._components, self.snapshot())
        self._suspended = self._target.suspension_check()

    def snapshot(self) -> Snapshot:
        if (version := self._watches.version) != self._latest_version:
            self._latest = self._latest.updated(self._watches.objects())
            self._latest_version = version
        return self._latest

    def objects(self, kind: Kind) -> list[Obj]:
        self._watches.watch(kind)
        return self.snapshot().all(kind)

    def catch_up(self, objects: Sequence[Obj], *, present: bool) -> None:
        """Wait until the watch shows that these objects were created, or deleted."""
        for kind in dict.fromkeys(map(Kind.of, objects)):
            self._watches.watch(kind)
        self._watches.await_objects(objects, timeouts.REQUEST, present=present)

    def group(self, roots: Collection[Ref], cluster: Snapshot | None = None) -> GroupState:
        return self.groups.state(roots, cluster or self.snapshot())

    def evictions(self, uids: Collection[str]) -> list[str]:
        return self.groups.evictions(uids)

    def until(
        self,
        read: Callable[[Snapshot], Reading],
        timeout: float,
        hold: float,
        settle: float | None = None,
        *,
        confirm: bool = False,
        quick: bool = False,
        clock: Clock = time,
    ) -> Miss | None:
        """Wait for `read` to hold without a break for `hold` seconds.

        A miss is based on a reading made just after `self.confirm`; with `confirm`, so is a pass.
        With `settle`, a miss is `is_steady` if its reading was, and did not change for that long.
        A `quick` wait gives no verdict: it confirms nothing, and does not pause between readings.
        """

        def monotonic() -> float:
            return clock.monotonic() + self._skipped

        started = changed = probed = monotonic()
        reached: float | None = None
        best_hold: float | None = None
        last: Reading | None = None
        confirmed = False
        while True:
            now = monotonic()
            reading = read(self.look())
            if reading != last:
                last, changed = reading, now
            waited, lasted = now - started, now - changed
            settled = settle is not None and reading.is_steady and lasted >= settle
            if reading.holds:
                reached = now if reached is None else reached
                best_hold = max(best_hold or 0, now - reached)
                over = now - reached >= hold
            else:
                reached = None
                # A state that came just before the timeout still gets its time to settle.
                over = (settled and reading.final) or waited >= timeout + (
                    settle if settle and not settled else 0
                )

            if over and reading.holds and (confirmed or not confirm):
                return None
            if over and (confirmed or quick):
                return Miss(lasted, settled, best_hold)
            if confirmed := over:
                self.confirm()
                continue
            # Time counts toward a verdict only while the controllers are there to change it.
            if (reading.holds or settle is not None) and now - probed >= timeouts.RECHECK:
                self.probe()
                probed = monotonic()
                continue
            if quick:
                self._await_change_or_skip(min(_TICK, timeout - waited))
                continue
            clock.sleep(min(1.0, (monotonic() - now) * (1 / _DUTY_CYCLE - 1)))
            due = _TICK if reached is None else reached + hold - monotonic()
            self.await_change(min(_TICK, due))

    def start_idle_timeout(self, seconds: float) -> None:
        """Give all the calls of `wait_for` from here on this long, together."""
        self._idle_timeout, self._idle_deadline = seconds, time.monotonic() + seconds

    def wait_for(
        self, what: str, done: Callable[[Snapshot], object], patience: float | None = None
    ) -> bool:
        """Return True at the very change that makes `done` hold, or False after `patience` seconds.

        Raises `TimedOut`, naming `what`, once the time from `start_idle_timeout` is up.
        """

        def read(cluster: Snapshot) -> Reading:
            if (now := time.monotonic()) > self._idle_deadline:
                self.probe()
                raise TimedOut(f"the lab was not idle after {self._idle_timeout:.0f} s: {what}")
            holds = bool(done(cluster))
            if not holds and now - self._probed >= timeouts.RECHECK:
                self.probe()
                self._probed = time.monotonic()
            return Reading(holds, None, is_steady=False)

        return self.until(read, inf if patience is None else patience, 0, quick=True) is None

    @contextmanager
    def interrupted_when(self, condition: Callable[[Snapshot], object]) -> Iterator[None]:
        """Leave the block as soon as a wait in it sees `condition` hold."""

        def listener(cluster: Snapshot) -> None:
            if condition(cluster):
                raise _Interrupted(listener)

        self.listeners.append(listener)
        try:
            yield
        except _Interrupted as interruption:
            if interruption.args[0] is not listener:  # it ends a block around this one
                raise
        finally:
            self.listeners.remove(listener)

    def note_write(self, obj: Obj) -> Obj:
        """Note the API server's answer to a write, for `await_writes`, and return that answer."""
        _note_version(self._written, obj)
        return obj

    def await_writes(self) -> None:
        """Wait until the watches show every write that was given to `note_write`."""

        def current(_: Snapshot) -> bool:
            return all(self._seen.get(kind, 0) >= n for kind, n in self._written.items())

        self.wait_for("the watches are behind", current)
        # A watch reports an object just before it stores it, and holds this lock for both.
        self._watches.wait(-1, timeouts.POLL)

    def look(self) -> Snapshot:
        """Take a snapshot, check the controllers' pods in it, and pass it to the listeners."""
        self._looked_at = self._watches.version
        cluster = self.snapshot()
        self.monitor.check(cluster)
        for listener in self.listeners:
            listener(cluster)
        return cluster

    def await_change(self, seconds: float) -> None:
        """Return once something has changed since the last look, or after this long."""
        self._watches.wait(self._looked_at, seconds)

    def _await_change_or_skip(self, seconds: float) -> None:
        self.await_change(min(seconds, timeouts.POLL) if self.fast_forward else seconds)
        if self.fast_forward and self._watches.version == self._looked_at:
            self.fast_forward.await_quiet()
            if self._watches.version == self._looked_at:
                self.fast_forward.jump(self._next_skip)
                self._skipped += self._next_skip
                self._next_skip = min(2 * self._next_skip, self.longest_skip)
                return
        self._next_skip = _SKIP

    def probe(self) -> None:
        """Raise `LabError` unless every controller answers."""
        # A scheduler has no webhook to try, so only its process can show that it is suspended.
        if process := self._suspended():
            raise LabError(f"{process} is suspended, {NO_VERDICT}")
        self.monitor.probe()

    def confirm(self) -> None:
        """Probe the controllers, and bring the watches up to this moment."""
        self.probe()
        self._watches.confirm_current(timeouts.REQUEST)


def _note_version(newest: dict[str, int], obj: Obj) -> None:
    version = int(obj["metadata"]["resourceVersion"])
    newest[obj["kind"]] = max(version, newest.get(obj["kind"], 0))
