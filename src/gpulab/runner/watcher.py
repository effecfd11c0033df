"""Following a lab through one run: its objects, its groups of workloads and its controllers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from gpulab import timeouts
from gpulab.components import CATALOG
from gpulab.components.base import Component
from gpulab.documents import Obj
from gpulab.errors import LabError
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, Kind, Ref, deleting, name, namespace
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.snapshot import Snapshot
from gpulab.runner import wait
from gpulab.runner.groups import Groups, GroupState
from gpulab.runner.monitor import NO_VERDICT, ControllerMonitor
from gpulab.runner.wait import Miss, Reading
from gpulab.targets.target import Target
from gpulab.waiting import wait_for

__all__ = ["Miss", "Reading", "Watcher"]


class Watcher:
    def __init__(self, kube: Kube, components: Sequence[Component], target: Target) -> None:
        self._kube, self._components = kube, components
        self.levels, self._target = target.levels, target
        self.groups = Groups(self.levels)
        self._watches = WatchCache(kube, self.groups.note_evictions)
        #: Each gets the snapshot whenever an expectation is evaluated.
        self.listeners: list[Callable[[Snapshot], None]] = []
        self._latest, self._latest_version = Snapshot({}, target.spec.settings), 0
        self._looked_at = 0

    def __enter__(self) -> Watcher:
        for kind in filter(self._kube.serves, CATALOG.watched):
            self._watches.watch(kind)
        self._note_controllers()
        return self

    def __exit__(self, *_: object) -> None:
        self._watches.__exit__()

    def renew_monitor(self) -> None:
        """After an upgrade, take the controllers as they are now for those that must last."""

        def going() -> str | None:
            homes = {component.namespace for component in self._components}
            old = (p for p in self.snapshot().all(POD) if deleting(p) and namespace(p) in homes)
            return next((f"{name(pod)} is still stopping" for pod in old), None)

        self._watches.confirm_current(timeouts.REQUEST)
        wait_for("the upgrade", going, timeouts.DELETE)
        self._note_controllers()

    def _note_controllers(self) -> None:
        self.monitor = ControllerMonitor(self._kube, self._components, self.snapshot())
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

    def evictions(self, subjects: Collection[str]) -> list[str]:
        return self.groups.evictions(subjects)

    def until(
        self,
        read: Callable[[Snapshot], Reading],
        timeout: float,
        hold: float,
        settle: float | None,
        *,
        confirm: bool = False,
    ) -> Miss | None:
        return wait.until(self, read, timeout, hold, settle, confirm=confirm)

    def look(self) -> Snapshot:
        self._looked_at = self._watches.version
        cluster = self.snapshot()
        self.monitor.check(cluster)
        for listener in self.listeners:
            listener(cluster)
        return cluster

    def await_change(self, seconds: float) -> None:
        self._watches.wait(self._looked_at, seconds)

    def probe(self) -> None:
        # A scheduler has no webhook to try, so only its process can show that it is suspended.
        if process := self._suspended():
            raise LabError(f"{process} is suspended, {NO_VERDICT}")
        self.monitor.probe()

    def confirm(self) -> None:
        self.probe()
        self._watches.confirm_current(timeouts.REQUEST)
