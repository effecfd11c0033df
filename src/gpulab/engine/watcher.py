"""Following a lab through one run, and waiting for a state to be reached and to hold."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from gpulab.components.component import Component
from gpulab.engine.expectation import Seen
from gpulab.engine.guard import Guard
from gpulab.kube.client import Kube
from gpulab.kube.mirror import Mirror
from gpulab.kube.objects import Kind, Ref, uid
from gpulab.model import timeouts
from gpulab.model.documents import Obj
from gpulab.model.waiting import wait_for
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import OBSERVED, evictions, workloads
from gpulab.targets.target import Target

_TICK = 0.25
#: Looking may take this share of the time. The rest is left to the controllers being watched.
_LOOKING = 0.1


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
        self.levels, self._settings = target.levels, target.lab.settings
        self._evicted: dict[str, dict[str, None]] = {}
        self._subjects: dict[tuple[Ref, str], set[str]] = {}
        self._mirror = Mirror(kube, self._note_evictions)
        #: Each sees the cluster whenever an expectation looks at it.
        self.onlookers: list[Callable[[Snapshot], None]] = []
        self._taken: tuple[int, Snapshot] | None = None

    def __enter__(self) -> Watcher:
        for kind in filter(self._kube.serves, OBSERVED):
            self._mirror.watch(kind)
        self.guard = Guard(self._kube, self._components, self.snapshot())
        return self

    def __exit__(self, *_: object) -> None:
        self._mirror.__exit__()

    def snapshot(self) -> Snapshot:
        version = self._mirror.version
        if self._taken is None or self._taken[0] != version:
            self._taken = version, Snapshot(self._mirror.objects(), self._settings)
        return self._taken[1]

    def objects(self, kind: Kind) -> list[Obj]:
        self._mirror.watch(kind)
        return self.snapshot().all(kind)

    def catch_up(self, created: Sequence[Obj]) -> None:
        """Wait until the watch has shown these objects, so that none is taken for deleted."""
        self._await({uid(obj) for obj in created}, {Kind.of(obj) for obj in created}, True)

    def forget(self, deleted: Sequence[Obj]) -> None:
        self._await({uid(obj) for obj in deleted}, {Kind.of(obj) for obj in deleted}, False)

    def _await(self, uids: set[str], kinds: set[Kind], present: bool) -> None:
        def behind() -> str | None:
            shown = uids & {uid(obj) for kind in kinds for obj in self.objects(kind)}
            return None if shown == (uids if present else set()) else "it is behind"

        wait_for("the watch", behind, timeouts.REQUEST)

    def seen(self, cluster: Snapshot, roots: Collection[Ref]) -> Seen:
        members = [each for each in cluster.derive(workloads) if each.root in roots]
        # Remembered, since an evicted workload may lose the very object that told of it.
        for each in members:
            self._subjects.setdefault((each.root, each.name), set()).update(each.subjects)
        evicted = {}
        for (root, name), subjects in self._subjects.items():
            if root in roots and (reasons := self.evictions(subjects)):
                evicted[name] = reasons
        return Seen(members, evicted, cluster, self.levels)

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
            version, now = self._mirror.version, time.monotonic()
            cluster = self.snapshot()
            self.guard.check(cluster)
            for onlooker in self.onlookers:
                onlooker(cluster)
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
                    self.guard.probe()
                    return Miss(now - changed, settled, best_hold)
            time.sleep(min(1.0, (time.monotonic() - now) * (1 / _LOOKING - 1)))
            due = reached + hold - time.monotonic() if reached else _TICK
            self._mirror.wait(version, min(_TICK, due))

    def _note_evictions(self, obj: Obj) -> None:
        for eviction in evictions(obj):
            self._evicted.setdefault(eviction.subject, {}).update(dict.fromkeys(eviction.reasons))
