"""A live copy of part of a cluster, kept by watches."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from gpulab.documents import Obj
from gpulab.errors import LabError
from gpulab.kube.client import ApiError, Kube, typed
from gpulab.kube.objects import Kind, uid

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_Scope = tuple[Kind, str | None]


class WatchCache:
    """`on_object` sees every version of every object, including those that last an instant."""

    def __init__(self, kube: Kube, on_object: Callable[[Obj], None] = lambda _: None) -> None:
        self._kube = kube
        self._on_object = on_object
        self._stores: dict[_Scope, dict[str, Obj]] = {}
        self._streams: dict[_Scope, BaseHTTPResponse] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._error: LabError | None = None
        #: Rises with every change.
        self.version = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            for stream in self._streams.values():
                with suppress(OSError, ValueError, RuntimeError):  # it had ended already
                    stream.shutdown()

    def watch(self, kind: Kind, namespace: str | None = None, fields: str = "") -> None:
        """Watch a kind from now on. Its current objects are in the cache when this returns."""
        scope = (kind, namespace)
        if scope not in self._stores:
            since = self._list(scope, fields)
            threading.Thread(target=self._follow, args=(scope, fields, since), daemon=True).start()

    def objects(self) -> dict[Kind, list[Obj]]:
        """Everything, as of one moment. Raises if a watch has broken, since it would be stale."""
        found: dict[Kind, list[Obj]] = {}
        with self._changed:
            if self._error:
                raise self._error
            for (kind, _), store in self._stores.items():
                found.setdefault(kind, []).extend(store.values())
        return found

    def wait(self, seen: int, timeout: float) -> None:
        """Block until there is something newer than version `seen`, or for `timeout`."""
        with self._changed:
            self._changed.wait_for(lambda: self.version != seen, timeout)

    def _list(self, scope: _Scope, fields: str) -> str:
        path = self._kube.collection(*scope)
        listed = self._kube.call("GET", path, query={"fieldSelector": fields})
        items = [typed(item, scope[0]) for item in listed["items"] or []]
        with self._changed:
            self._stores[scope] = {uid(item): item for item in items}
            for item in items:
                self._on_object(item)
            self._notify()
        return str(listed["metadata"]["resourceVersion"])

    def _follow(self, scope: _Scope, fields: str, since: str) -> None:
        try:
            while not self._closed:
                try:
                    since = self._stream(scope, fields, since)
                except ApiError as error:
                    if error.code != 410:  # 410: the server no longer has history back to `since`
                        raise
                    since = self._list(scope, fields)
        except LabError as error:
            with self._changed:
                self._error = error
                self._notify()

    def _stream(self, scope: _Scope, fields: str, since: str) -> str:
        """Apply events until the stream ends, and return where to resume."""
        from urllib3.exceptions import HTTPError

        query = {"watch": "true", "resourceVersion": since, "fieldSelector": fields}
        stream = self._kube.send("GET", self._kube.collection(*scope), query=query, stream=True)
        # A broken stream is resumed; it is the resuming that fails if the server is gone.
        with stream, suppress(HTTPError, OSError, json.JSONDecodeError, UnicodeDecodeError):
            with self._changed:
                if self._closed:
                    return since
                self._streams[scope] = stream
            for line in stream:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("code", 500), event["object"])
                obj = typed(event["object"], scope[0])
                since = obj["metadata"]["resourceVersion"]
                self._record(scope, obj, gone=event["type"] == "DELETED")
        return since

    def _record(self, scope: _Scope, obj: Obj, gone: bool) -> None:
        with self._changed:
            if gone:
                self._stores[scope].pop(uid(obj), None)
            else:
                self._stores[scope][uid(obj)] = obj
            self._on_object(obj)
            self._notify()

    def _notify(self) -> None:
        self.version += 1
        self._changed.notify_all()
