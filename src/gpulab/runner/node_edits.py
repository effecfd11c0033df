"""Edits of fake nodes, and their undoing."""

from collections.abc import Mapping

from gpulab.documents import Obj, dig
from gpulab.kube.client import Kube
from gpulab.kube.objects import NODE, Ref, condition, labels, name
from gpulab.runner.journal import Journal

_AMOUNTS = ("capacity", "allocatable")


def edit(
    kube: Kube,
    journal: Journal,
    nodes: list[Obj],
    new_labels: Mapping[str, str | None],
    resources: Mapping[str, int | str | None],
    conditions: Mapping[str, bool],
) -> None:
    for node in nodes:
        before: Obj = {
            field: {key: dig(node, "status", field, key) for key in resources} for field in _AMOUNTS
        }
        before["conditions"] = [
            condition(node, type_) or {"type": type_, "$patch": "delete"} for type_ in conditions
        ]
        old_labels = {key: labels(node).get(key) for key in new_labels}
        journal.node_edits.append({"node": name(node), "labels": old_labels, "status": before})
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


def _patch(kube: Kube, patches: Obj) -> None:
    ref = Ref(NODE, patches["node"])
    kube.patch(ref, {"metadata": {"labels": patches["labels"]}})
    kube.patch(ref, {"status": patches["status"]}, "status", strategic=True)
