"""Edits of fake nodes, and their undoing."""

from __future__ import annotations

from collections.abc import Mapping

from gpulab.engine.journal import Journal
from gpulab.kube.client import Kube
from gpulab.kube.objects import NODE, Ref, condition, labels, name
from gpulab.model.documents import Obj, dig

_AMOUNTS = ("capacity", "allocatable")


def edit(
    kube: Kube,
    journal: Journal,
    nodes: list[Obj],
    new_labels: Mapping[str, str | None],
    resources: Mapping[str, int | str | None],
    conditions: Mapping[str, bool],
) -> None:
    journal.node_edits += [_undoing(node, new_labels, resources, conditions) for node in nodes]
    journal.save()
    amounts = {key: None if value is None else str(value) for key, value in resources.items()}
    status: Obj = dict.fromkeys(_AMOUNTS, amounts)
    status["conditions"] = [
        {"type": type_, "status": str(on), "reason": "SetByScenario"}
        for type_, on in conditions.items()
    ]
    for node in nodes:
        _patch(kube, {"node": name(node), "labels": dict(new_labels), "status": status})


def undo(kube: Kube, journal: Journal) -> None:
    for patches in reversed(journal.node_edits):
        if kube.get(Ref(NODE, patches["node"])):
            _patch(kube, patches)


def _undoing(
    node: Obj,
    new_labels: Mapping[str, object],
    resources: Mapping[str, object],
    conditions: Mapping[str, object],
) -> Obj:
    status: Obj = {
        field: {key: dig(node, "status", field, key) for key in resources} for field in _AMOUNTS
    }
    status["conditions"] = [
        condition(node, type_) or {"type": type_, "$patch": "delete"} for type_ in conditions
    ]
    old_labels = {key: labels(node).get(key) for key in new_labels}
    return {"node": name(node), "labels": old_labels, "status": status}


def _patch(kube: Kube, patches: Obj) -> None:
    ref = Ref(NODE, patches["node"])
    kube.patch(ref, {"metadata": {"labels": patches["labels"]}})
    kube.patch(ref, {"status": patches["status"]}, "status", strategic=True)
