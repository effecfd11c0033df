"""A live copy of part of a cluster, kept by watches."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Self

from gpulab.documents import Obj
from gpulab.kube import retries
from gpulab.kube.client import ApiError, Kube, with_kind
from gpulab.kube.objects import POD, Kind, Ref, uid
from gpulab.support import timeouts
from gpulab.support.errors import GpulabError, LabError
from gpulab.support.waiting import TimedOut

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

#: The server ends each watch after this many seconds, so one that is silent for longer is dead.
WATCH_SECONDS = 60
#: How many watches are confirmed at once.
_CONFIRM_THREADS = 8
#: How long a watch may trail a list before its connection is replaced.
_ALLOWED_LAG = 0.25


@dataclass(eq=False)
class _Watch:
    kind: Kind
    namespace: str | None
    selectors: Mapping[str, str]
    store: dict[str, Obj] = field(default_factory=dict)
    #: The resource version up to which every change has been applied.
    position: int = 0
    #: The last response, unless it was interrupted.
    stream: BaseHTTPResponse | None = None
    #: How many responses there have been.
    opened: int = 0
    #: Objects changed while the server had no history to tell of it.
    missed_changes: bool = False
    #: When the server last told it anything, in seconds since 1970.
    heard: float = 0

    def holds(self, versions: Mapping[str, int]) -> bool:
        """Whether the store has exactly these UIDs, each at this resource version."""
        return len(versions) == len(self.store) and all(
            versions.get(key) == _version(obj) for key, obj in self.store.items()
        )

    def interrupt(self) -> None:
        if self.stream:
            with suppress(OSError, ValueError, RuntimeError):  # it had ended already
                self.stream.shutdown()
            self.stream = None


class WatchCache:
    """The current objects of the watched kinds.

    It holds what `reduce` makes of each, which must have the object's UID and resource version.
    `on_object` is called with that for every version of every object, however short-lived.
    """

    def __init__(
        self,
        kube: Kube,
        on_object: Callable[[Obj], None] = lambda _: None,
        reduce: Callable[[Obj], Obj] = lambda obj: obj,
    ) -> None:
        self._kube, self._on_object, self._reduce = kube, on_object, reduce
        self._watches: dict[tuple[Kind, str | None], _Watch] = {}
        self._changed = threading.Condition()
        self._gaps: dict[Kind, float] = {}
        self._closed = False
        self._error: GpulabError | None = None
        #: Rises with every change.
        self.version = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            for watch in self._watches.values():
                watch.interrupt()

    def watch(self, kind: Kind, namespace: str | None = None, fields: str = "") -> None:
        """Watch a kind from now on. Its current objects are in the cache when this returns."""
        if (kind, namespace) not in self._watches:
            watch = _Watch(kind, namespace, {"fieldSelector": fields})
            self._list(watch)
            threading.Thread(target=self._follow, args=(watch,), daemon=True).start()

    def objects(self) -> dict[Kind, list[Obj]]:
        """All cached objects at one moment. Raises if a watch has broken, as they may be stale."""
        found: dict[Kind, list[Obj]] = {}
        with self._changed:
            if self._error:
                raise self._error
            for watch in self._watches.values():
                found.setdefault(watch.kind, []).extend(watch.store.values())
        return found

    def await_open(self) -> None:
        """Block until every watch has begun. Raises if one was refused."""
        watches = list(self._watches.values())
        if not self._await(
            lambda: all(w.opened for w in watches), time.monotonic() + timeouts.REQUEST
        ):
            raise TimedOut(f"gave up after {timeouts.REQUEST:.0f} s on the watches")

    def complete_until(self) -> float:
        """The moment until which every watch has surely brought every change."""
        with self._changed:
            return min(watch.heard for watch in self._watches.values())

    def take_gaps(self) -> list[float]:
        """When each watch was last current that has expired since the last call."""
        with self._changed:
            return [self._gaps.pop(kind) for kind in list(self._gaps)]

    def wait(self, seen: int, timeout: float) -> None:
        """Block until there is something newer than version `seen`, or for `timeout`."""
        with self._changed:
            self._changed.wait_for(lambda: self.version != seen, timeout)

    def await_objects(self, objects: Iterable[Obj], timeout: float, *, present: bool) -> None:
        """Block until the cache has shown each of these objects or, unless `present`, lacks it."""
        deadline = time.monotonic() + timeout

        def shown(obj: Obj) -> bool:
            kind = Kind.of(obj)
            stores = (watch.store for watch in self._watches.values() if watch.kind == kind)
            return any(uid(obj) in store for store in stores) == present

        for obj in objects:
            if not self._await(partial(shown, obj), deadline):
                behind = f"it is behind on {Ref.of(obj)}"
                raise TimedOut(f"gave up after {timeout:.0f} s on the watch: {behind}")

    def confirm_current(self, timeout: float, redefined_groups: Collection[str] = ()) -> None:
        """Return once the cache is at least as new as the API server was at this call.

        Raises LabError if that cannot be shown in `timeout` seconds, or if changes were lost.
        Changes to the kinds of `redefined_groups`, whose CRDs may have been replaced, may be lost.
        What a frozen watch had held back is applied meanwhile, so look at `objects` again.
        """
        deadline, watches = time.monotonic() + timeout, list(self._watches.values())
        pool = ThreadPoolExecutor(_CONFIRM_THREADS)
        try:
            results = [pool.submit(self._confirm, watch, deadline) for watch in watches]
            for watch, result in zip(watches, results, strict=True):
                try:
                    result.result(deadline - time.monotonic())
                except TimeoutError:
                    raise LabError(
                        f"the watch of {watch.kind} did not catch up with the API server in "
                        f"{timeout:g} s, so what gpulab sees may be stale"
                    ) from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        for watch in watches:
            if watch.kind.group in redefined_groups:
                watch.missed_changes = False
            if watch.missed_changes:
                raise LabError(
                    f"the watch of {watch.kind} fell behind the API server's history, "
                    "so gpulab has missed changes"
                )

    def _confirm(self, watch: _Watch, deadline: float) -> None:
        def reached(version: str) -> bool:
            return watch.position >= int(version)

        def current() -> bool:
            # A list's version counts the changes to every kind, so a quiet watch never reaches it.
            return reached(listed.version) or watch.holds(versions)

        # A pod may have come, been evicted and gone, which no list shows but a new watch repeats.
        # A new connection for every kind would cost several times as much as all the rest.
        if watch.kind == POD:
            self._reconnect(watch, deadline)
        listed = self._kube.listing(
            watch.kind, watch.namespace, watch.selectors, metadata_only=True, enough=reached
        )
        versions = {uid(obj): _version(obj) for obj in listed.items}
        patience = _ALLOWED_LAG
        while not self._await(current, min(deadline, time.monotonic() + patience)):
            self._reconnect(watch, deadline)
            patience *= 4

    def _reconnect(self, watch: _Watch, deadline: float) -> None:
        with self._changed:
            opened = watch.opened
            watch.interrupt()
        if time.monotonic() >= deadline or not self._await(lambda: watch.opened > opened, deadline):
            raise TimeoutError

    def _await(self, condition: Callable[[], bool], deadline: float) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._error or condition(), deadline - time.monotonic())
            if self._error:
                raise self._error
            return condition()

    def _list(self, watch: _Watch) -> None:
        listed = self._kube.listing(
            watch.kind, watch.namespace, watch.selectors, reduce=self._reduce
        )
        with self._changed:
            if watch.position:
                self._gaps.setdefault(watch.kind, watch.heard)
            if watch.position and not watch.holds({uid(o): _version(o) for o in listed.items}):
                watch.missed_changes = True
            for item in listed.items:
                self._on_object(item)
            watch.store = {uid(item): item for item in listed.items}
            watch.position, watch.heard = int(listed.version), time.time()
            self._watches[watch.kind, watch.namespace] = watch
            self._notify()

    def _follow(self, watch: _Watch) -> None:
        try:
            self._resume_until_closed(watch)
        except BaseException as error:  # whatever ends this thread leaves the cache stale
            broken = LabError(f"the watch of {watch.kind} broke: {type(error).__name__}: {error}")
            broken.__cause__ = error
            with self._changed:
                self._error = self._error or (error if isinstance(error, GpulabError) else broken)
                self._notify()

    def _resume_until_closed(self, watch: _Watch) -> None:
        backoff = retries.Backoff()
        while not self._closed:
            started = time.monotonic()
            status = self._stream(watch)
            if status is None or time.monotonic() - started > retries.SERVER_ERRORS:
                backoff = retries.Backoff()
            if status is None:
                if watch.stream:  # it was not interrupted, so the server may end the next as soon
                    time.sleep(max(0, started + timeouts.POLL - time.monotonic()))
                continue
            error = ApiError(status.get("code", 500), status)
            # 410: the server no longer has history back to the watch's position.
            transient = error.code in (410, 429) or error.code >= 500
            if not transient or not backoff.pause(retries.SERVER_ERRORS):
                raise error
            if error.code == 410:
                self._list(watch)

    def _stream(self, watch: _Watch) -> Obj | None:
        """Apply events until the stream ends. Returns the server's error, if one ended it."""
        query = {
            "watch": "true",
            "resourceVersion": watch.position,
            "timeoutSeconds": WATCH_SECONDS,
            "allowWatchBookmarks": "true",
            **watch.selectors,
        }
        path = self._kube.collection(watch.kind, watch.namespace)
        try:
            stream = self._kube.send(
                "GET", path, query=query, stream=True, read_timeout=1.25 * WATCH_SECONDS
            )
        except ApiError as error:
            if error.code != 410:
                raise
            return error.status | {"code": error.code}
        with stream:
            with self._changed:
                if self._closed:
                    return None
                watch.stream, watch.opened = stream, watch.opened + 1
                self._changed.notify_all()
            for event in _events(stream):
                if event["type"] == "ERROR":
                    return dict(event["object"])
                self._apply(watch, event["type"], with_kind(event["object"], watch.kind))
        return None

    def _apply(self, watch: _Watch, change: str, obj: Obj) -> None:
        obj = obj if change == "BOOKMARK" else self._reduce(obj)
        with self._changed:
            if change != "BOOKMARK":
                self._on_object(obj)  # first: if it raises, the watch must not look current
                if change == "DELETED":
                    watch.store.pop(uid(obj), None)
                else:
                    watch.store[uid(obj)] = obj
                self.version += 1
            watch.position, watch.heard = _version(obj), time.time()
            self._changed.notify_all()

    def _notify(self) -> None:
        self.version += 1
        self._changed.notify_all()


def _events(stream: BaseHTTPResponse) -> Iterator[Obj]:
    """Yield a watch's events until its stream ends or breaks.

    A break is no error here: if the server is gone, resuming the watch fails.
    """
    from urllib3.exceptions import HTTPError

    with suppress(HTTPError, OSError, ValueError):
        yield from map(json.loads, stream)


def _version(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])
