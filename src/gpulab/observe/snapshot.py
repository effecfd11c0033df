"""A cluster's objects at one moment."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from gpulab.documents import Obj, dig
from gpulab.kube.objects import EVENT, Kind, name, namespace, owners, uid

T = TypeVar("T")


class Snapshot:
    """Look-ups are indexed on first use, so that reading every workload stays linear."""

    def __init__(self, objects: Mapping[Kind, list[Obj]], settings: Mapping[str, Any] = {}) -> None:
        self._objects = objects
        #: The inventory's settings, among which an observer finds its own under its name.
        self.settings = settings
        self._derived: dict[tuple[object, ...], Any] = {}

    @classmethod
    def of(cls, objects: Iterable[Obj]) -> Snapshot:
        by_kind: dict[Kind, list[Obj]] = {}
        for obj in objects:
            by_kind.setdefault(Kind.of(obj), []).append(obj)
        return cls(by_kind)

    def all(self, kind: Kind) -> list[Obj]:
        return self._objects.get(kind, [])

    def derive(self, function: Callable[..., T], *arguments: object) -> T:
        """`function(self, *arguments)`, computed once for this snapshot."""
        key = (function, *arguments)
        if key not in self._derived:
            self._derived[key] = function(self, *arguments)
        result: T = self._derived[key]
        return result

    def get(self, kind: Kind, name: str | None, namespace: str | None = None) -> Obj | None:
        return self.derive(_by_name, kind).get((namespace, name))

    def owned_by(self, owner: Obj, kind: Kind) -> list[Obj]:
        return self.derive(_by_owner, kind).get(uid(owner), [])

    def events(self, about: Obj) -> list[Obj]:
        """The events about an object, oldest first."""
        return self.derive(_events_by_subject).get(uid(about), [])


def _by_name(snapshot: Snapshot, kind: Kind) -> dict[tuple[str | None, str | None], Obj]:
    return {(namespace(obj), name(obj)): obj for obj in snapshot.all(kind)}


def _by_owner(snapshot: Snapshot, kind: Kind) -> dict[str, list[Obj]]:
    index: dict[str, list[Obj]] = {}
    for obj in snapshot.all(kind):
        for owner in owners(obj):
            index.setdefault(owner["uid"], []).append(obj)
    return index


def _events_by_subject(snapshot: Snapshot) -> dict[str, list[Obj]]:
    index: dict[str, list[Obj]] = {}
    # Timestamps count whole seconds; the resource version orders what they cannot.
    for event in sorted(snapshot.all(EVENT), key=lambda e: int(e["metadata"]["resourceVersion"])):
        index.setdefault(dig(event, "involvedObject", "uid"), []).append(event)
    return index
