"""A cluster's objects at one moment, and what has been computed from them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import compress, count
from operator import is_not
from typing import Any, TypeVar

from gpulab.documents import Obj, dig
from gpulab.kube.objects import EVENT, Kind, name, namespace, owners, uid

T = TypeVar("T")
Objects = Mapping[Kind, list[Obj]]
#: The keys under which one index lists an object.
_Keys = Callable[[Obj], Iterable[Hashable]]
_Index = dict[Hashable, list[Obj]]


@dataclass(frozen=True)
class _Derived:
    value: Any
    #: What it was computed from: kinds, entries of indexes, and other derived values.
    #: None if the value holds on to its snapshot, and so may read more later.
    reads: set[Hashable] | None


class Snapshot:
    """Look-ups are indexed on first use, so that reading every workload stays linear.

    Objects are never changed in place: a new version is a new object.
    """

    def __init__(self, objects: Objects, settings: Mapping[str, Any] = {}) -> None:
        self._objects = objects
        #: The inventory's settings, among which an observer finds its own under its name.
        self.settings = settings
        self._indexes: dict[tuple[_Keys, Kind], _Index] = {}
        #: Each comes after those that it read.
        self._derived: dict[Hashable, _Derived] = {}
        self._reads: set[Hashable] = set()

    @classmethod
    def of(cls, objects: Iterable[Obj]) -> Snapshot:
        by_kind: dict[Kind, list[Obj]] = {}
        for obj in objects:
            by_kind.setdefault(Kind.of(obj), []).append(obj)
        return cls(by_kind)

    def updated(self, objects: Objects) -> Snapshot:
        """The cluster at a later moment. It keeps the derived values that no change can affect."""
        later = Snapshot(objects, self.settings)
        kinds = {*self._objects, *objects, *(kind for _, kind in self._indexes)}
        tails = {kind: _tails(self._objects.get(kind, []), objects.get(kind, [])) for kind in kinds}
        differing = {kind: _differing(*tails[kind]) for kind in kinds}
        # Each read whose answer may differ.
        changed: set[Hashable] = {kind for kind in kinds if differing[kind]}
        changed.update((Snapshot.has_read, kind) for kind in self._objects.keys() ^ objects.keys())
        for (keys, kind), index in self._indexes.items():
            changed.update((keys, kind, key) for obj in differing[kind] for key in keys(obj))
            later._indexes[keys, kind] = _reindexed(index, keys, *tails[kind])
        for key, derived in self._derived.items():
            if derived.reads is not None and derived.reads.isdisjoint(changed):
                later._derived[key] = derived
            else:
                changed.add(key)
        return later

    def all(self, kind: Kind) -> list[Obj]:
        self._reads.add(kind)
        return self._objects.get(kind, [])

    def has_read(self, kind: Kind) -> bool:
        """Whether a kind was listed, so that an object which is not here does not exist."""
        self._reads.add((Snapshot.has_read, kind))
        return kind in self._objects

    def in_namespace(self, kind: Kind, namespace: str | None) -> list[Obj]:
        return self._look_up(_namespace_keys, kind, namespace)

    def derive(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(snapshot, *arguments)`, computed once for as long as what it read is unchanged.

        It must depend on nothing else, such as the time, and its value must not be changed.
        """
        self._reads.add(key := (function, *arguments))
        value: T = (self._derived.get(key) or self._compute(function, *arguments)).value
        return value

    def get(self, kind: Kind, name: str | None, namespace: str | None = None) -> Obj | None:
        found = self._look_up(_name_keys, kind, (namespace, name))
        return found[-1] if found else None

    def owned_by(self, owner: Obj, kind: Kind) -> list[Obj]:
        return self._look_up(_owner_keys, kind, uid(owner))

    def events(self, about: Obj) -> list[Obj]:
        """The events about an object, oldest first."""
        # Timestamps count whole seconds; the resource version orders what they cannot.
        found = self._look_up(_subject_keys, EVENT, uid(about))
        return sorted(found, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def _look_up(self, keys: _Keys, kind: Kind, key: Hashable) -> list[Obj]:
        """The caller comes to depend on this one entry, and not on the whole index."""
        self._reads.add((keys, kind, key))
        if (index := self._indexes.get((keys, kind))) is None:
            index = self._indexes[keys, kind] = _index(self._objects.get(kind, []), keys)
        return index.get(key, [])

    def _compute(self, function: Callable[..., object], *arguments: Hashable) -> _Derived:
        # The function gets a twin of this snapshot, which notes its reads and no one else's.
        twin = Snapshot(self._objects, self.settings)
        twin._indexes, twin._derived = self._indexes, self._derived
        reads, held = twin._reads, weakref.ref(twin)
        try:
            value = function(twin, *arguments)
        except Exception:  # a caller that catches this depends on what led to it
            self._reads |= reads
            raise
        del twin
        derived = self._derived[function, *arguments] = _Derived(value, None if held() else reads)
        return derived


def _tails(old: list[Obj], new: list[Obj]) -> tuple[list[Obj], list[Obj]]:
    """Both lists from their first difference on. Most changes are to the newest objects."""
    first = next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))
    return old[first:], new[first:]


def _differing(old: list[Obj], new: list[Obj]) -> list[Obj]:
    """The objects that only one list has; or all, if the others are in another order."""
    both = set(map(id, old)).intersection(map(id, new))
    if [obj for obj in old if id(obj) in both] != [obj for obj in new if id(obj) in both]:
        return old + new
    return [obj for obj in old + new if id(obj) not in both]


def _index(objects: list[Obj], keys: _Keys) -> _Index:
    index: _Index = {}
    for obj in objects:
        for key in keys(obj):
            index.setdefault(key, []).append(obj)
    return index


def _reindexed(index: _Index, keys: _Keys, old: list[Obj], new: list[Obj]) -> _Index:
    """The index of a list whose tail, `old`, is replaced by `new`."""
    if not old and not new:
        return index
    index = index.copy()
    for key, removed in _index(old, keys).items():
        if kept := index.pop(key)[: -len(removed)]:
            index[key] = kept
    for key, added in _index(new, keys).items():
        index[key] = index.get(key, []) + added
    return index


def _name_keys(obj: Obj) -> list[Hashable]:
    return [(namespace(obj), name(obj))]


def _namespace_keys(obj: Obj) -> list[Hashable]:
    return [namespace(obj)]


def _owner_keys(obj: Obj) -> list[Hashable]:
    return [owner["uid"] for owner in owners(obj)]


def _subject_keys(event: Obj) -> list[Hashable]:
    return [dig(event, "involvedObject", "uid")]
