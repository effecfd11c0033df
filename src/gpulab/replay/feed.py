"""The few watches that a replay needs. A run's `Watcher` would also parse every Event."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from gpulab import timeouts
from gpulab.components.base import Scheduler
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import NODE, POD, Kind
from gpulab.kube.watch_cache import WatchCache
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.follower import Follower
from gpulab.runner.monitor import ControllerMonitor

#: For a scheduler to come to rest after one change.
_TIMEOUT = 600.0


class _Interrupted(Exception):
    pass


class _Watches:
    def __init__(self, kube: Kube, scheduler: Scheduler, kinds: Iterable[Kind]) -> None:
        #: For each kind, the newest resource version that its watch has brought.
        self.seen: dict[str, int] = {}
        self.cache = WatchCache(kube, lambda obj: _note(self.seen, obj))
        for kind in (NODE, POD, *kinds):
            self.cache.watch(kind)
        self._taken, self._looked_at, self._snapshot = -1, -1, Snapshot({})
        self._monitor = ControllerMonitor(kube, [scheduler], self.snapshot())

    def snapshot(self) -> Snapshot:
        if (version := self.cache.version) != self._taken:
            self._taken, self._snapshot = version, Snapshot(self.cache.objects())
        return self._snapshot

    def look(self) -> Snapshot:
        self._looked_at = self.cache.version
        return self.snapshot()

    def await_change(self, seconds: float) -> None:
        self.cache.wait(self._looked_at, seconds)

    def probe(self) -> None:
        self._monitor.check(self.snapshot())
        self._monitor.probe()


class Feed(Follower):
    def __init__(self, kube: Kube, watches: _Watches) -> None:
        super().__init__(kube, watches, _TIMEOUT)
        self._watches = watches
        self._written: dict[str, int] = {}

    def wrote(self, obj: Obj) -> Obj:
        _note(self._written, obj)
        return obj

    def catch_up(self) -> None:
        def current(_: Snapshot) -> bool:
            return all(self._watches.seen.get(kind, 0) >= n for kind, n in self._written.items())

        self.until("the watches are behind", current)
        # A watch reports an object just before it stores it, and holds this lock for both.
        self._watches.cache.wait(-1, timeouts.POLL)

    @contextmanager
    def unless(self, interrupts: Callable[[Snapshot], object]) -> Iterator[None]:
        def listener(cluster: Snapshot) -> None:
            if interrupts(cluster):
                raise _Interrupted

        self.listeners.append(listener)
        with suppress(_Interrupted):
            try:
                yield
            finally:
                self.listeners.remove(listener)

    def check(self) -> None:
        """Raise if a controller has stopped or restarted since the replay began."""
        self._watches.probe()


@contextmanager
def open_feed(kube: Kube, scheduler: Scheduler, kinds: Iterable[Kind]) -> Iterator[Feed]:
    watches = _Watches(kube, scheduler, kinds)
    with watches.cache:
        yield Feed(kube, watches)


def _note(newest: dict[str, int], obj: Obj) -> None:
    version = int(obj["metadata"]["resourceVersion"])
    newest[obj["kind"]] = max(version, newest.get(obj["kind"], 0))
