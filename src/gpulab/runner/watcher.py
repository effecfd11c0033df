"""Following a lab through one run, and waiting for a state to be reached and to hold."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from gpulab import timeouts
from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, Ref, uid
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.groups import GroupState
from gpulab.runner.monitor import ControllerMonitor
from gpulab.targets.target import Target
from gpulab.waiting import wait_for

_TICK = 0.25
#: The share of the time that evaluating may take. The rest is left to the controllers.
_DUTY_CYCLE = 0.1


@dataclass(frozen=True)
class Reading:
    holds: bool
    #: Differs whenever something that matters has changed.
    state: object
    at_rest: bool


@dataclass(frozen=True)
class Miss:
    """How a wait ended without the expected state."""

    #: How long the last state had lasted.
    lasted: float
    at_rest: bool
    #: The longest that the expected state ever held, if it was reached at all.
    best_hold: float | None


class Watcher:
    def __init__(self, kube: Kube, components: Sequence[Component], target: Target) -> None:
        self._kube, self._components = kube, components
        self.levels, self._settings = target.levels, target.spec.settings
        self._evicted: dict[str, dict[str, None]] = {}
        self._subjects: dict[tuple[Ref, str], set[str]] = {}
        self._watches = WatchCache(kube, self._note_evictions)
        #: Each gets the snapshot whenever an expectation is evaluated.
        self.listeners: list[Callable[[Snapshot], None]] = []
        self._taken: tuple[int, Snapshot] | None = None

    def __enter__(self) -> Watcher:
        for kind in filter(self._kube.serves, CATALOG.watched):
            self._watches.watch(kind)
        self.monitor = ControllerMonitor(self._kube, self._components, self.snapshot())
        return self

    def __exit__(self, *_: object) -> None:
        self._watches.__exit__()

    def snapshot(self) -> Snapshot:
        version = self._watches.version
        if self._taken is None or self._taken[0] != version:
            self._taken = version, Snapshot(self._watches.objects(), self._settings)
        return self._taken[1]

    def objects(self, kind: Kind) -> list[Obj]:
        self._watches.watch(kind)
        return self.snapshot().all(kind)

    def catch_up(self, objects: Sequence[Obj], *, present: bool) -> None:
        """Wait until the watch shows that these objects were created, or deleted."""
        uids, kinds = set(map(uid, objects)), set(map(Kind.of, objects))

        def behind() -> str | None:
            shown = uids & {uid(obj) for kind in kinds for obj in self.objects(kind)}
            return None if shown == (uids if present else set()) else "it is behind"

        wait_for("the watch", behind, timeouts.REQUEST)

    def group(self, roots: Collection[Ref], cluster: Snapshot | None = None) -> GroupState:
        cluster = cluster or self.snapshot()
        members = [workload for workload in CATALOG.workloads(cluster) if workload.root in roots]
        # Remembered, since an eviction may delete the object on which it was reported.
        for member in members:
            self._subjects.setdefault((member.root, member.name), set()).update(member.subjects)
        evicted = {}
        for (root, name), subjects in self._subjects.items():
            if root in roots and (reasons := self.evictions(subjects)):
                evicted[name] = reasons
        return GroupState(members, evicted, cluster, self.levels)

    def evictions(self, subjects: Collection[str]) -> list[str]:
        """Every reason for which an eviction was ever reported on one of these UIDs."""
        known = sorted(subject for subject in subjects if subject in self._evicted)
        return list(dict.fromkeys(r for subject in known for r in list(self._evicted[subject])))

    def until(
        self, read: Callable[[Snapshot], Reading], timeout: float, hold: float, settle: float | None
    ) -> Miss | None:
        """Wait for `read` to hold without a break for `hold` seconds.

        With `settle`, give up as soon as another state has been at rest for that long.
        """
        started = changed = time.monotonic()
        reached: float | None = None
        best_hold: float | None = None
        last: Reading | None = None
        while True:
            version, now = self._watches.version, time.monotonic()
            cluster = self.snapshot()
            self.monitor.check(cluster)
            for listener in self.listeners:
                listener(cluster)
            reading = read(cluster)
            if reading != last:
                last, changed = reading, now
            if reading.holds:
                reached = reached or now
                best_hold = max(best_hold or 0, now - reached)
                if now - reached >= hold:
                    return None
            else:
                reached = None
                settled = settle is not None and reading.at_rest and now - changed >= settle
                if settled or now - started >= max(timeout, settle or 0):
                    self.monitor.probe()
                    return Miss(now - changed, settled, best_hold)
            time.sleep(min(1.0, (time.monotonic() - now) * (1 / _DUTY_CYCLE - 1)))
            due = reached + hold - time.monotonic() if reached else _TICK
            self._watches.wait(version, min(_TICK, due))

    def _note_evictions(self, obj: Obj) -> None:
        for eviction in CATALOG.evictions(obj):
            self._evicted.setdefault(eviction.subject, {}).update(dict.fromkeys(eviction.reasons))
