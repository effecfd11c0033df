"""Cutting objects down to the allow-list."""

from collections.abc import Iterable, Iterator
from typing import Any

from gpulab.capture.allowed import known_key, schema
from gpulab.documents import Obj, dig
from gpulab.kube.fields import Role, Schema, walk
from gpulab.kube.objects import NODE, Kind

# Faster than a look-up for each field.
_KEY, _VALUE, _METADATA = Role.KEY, Role.VALUE, Role.METADATA


class Pruner:
    """Which labels stay depends on every selector, so copies keep all of theirs until `finish`."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        self._selected = set(labels)
        self._metadata: list[Obj] = []

    def part(self, value: Any, fields: Schema) -> Any:
        return walk(value, fields, self._visit, {})

    def object(self, obj: Obj) -> Obj:
        kept: Obj = self.part(obj, schema(kind := Kind.of(obj)))
        if kind == NODE and (conditions := dig(kept, "status", "conditions")):
            kept["status"]["conditions"] = [c for c in conditions if c.get("type") == "Ready"]
        return kept

    def finish(self) -> None:
        for metadata in self._metadata:
            labels, notes = metadata.pop("labels", {}), metadata.pop("annotations", {})
            kept = {
                "labels": {k: v for k, v in labels.items() if k in self._selected or known_key(k)},
                "annotations": {key: value for key, value in notes.items() if known_key(key)},
                "finalizers": list(filter(known_key, metadata.pop("finalizers", []))),
            }
            metadata.update((field, found) for field, found in kept.items() if found)

    def _visit(self, role: Role, value: Any, parent: Obj) -> Any:
        if role is _VALUE:
            known = known_key(parent.get("key") or "")
            if known and known.role is _KEY:
                self._selected.add(value)
        elif role is _KEY:
            self._selected.add(value)
        elif role is _METADATA:
            self._metadata.append(value)
        return value


def pruned(objects: Iterable[Obj], beside: Iterable[Obj] = ()) -> list[Obj]:
    """Copies as a capture would keep them, in a cluster that also has the objects `beside`."""
    pruner = Pruner()
    for obj in beside:
        pruner.object(obj)
    kept = list(map(pruner.object, objects))
    pruner.finish()
    return kept


def dropped_fields(whole: Any, kept: Any, path: str) -> Iterator[str]:
    """The path of each field that has a value and was not kept."""
    if isinstance(whole, list):
        for item, copy in zip(whole, kept, strict=True):
            yield from dropped_fields(item, copy, path)
    elif isinstance(whole, dict):
        for key, value in whole.items():
            if key in kept:
                yield from dropped_fields(value, kept[key], f"{path}.{key}")
            elif value is not None:
                yield f"{path}.{key}"
