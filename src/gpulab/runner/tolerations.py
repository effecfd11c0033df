"""The taints that a lab's inventory names, which every pod of a scenario tolerates."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpulab import progress
from gpulab.documents import Document, Obj, dig
from gpulab.hardware import gpus
from gpulab.kube.objects import name
from gpulab.spec.lab import LabSpec


def _named(spec: LabSpec) -> list[Obj]:
    """One that gives no value matches any, where Kubernetes would match only an empty one."""
    given = spec.settings.get("tolerations") or []
    return [{"operator": "Equal" if "value" in each else "Exists", **each} for each in given]


def added(documents: list[Document], spec: LabSpec) -> list[Document]:
    """The documents, with the inventory's tolerations after each pod's own."""
    if not (named := _named(spec)):
        return documents
    return [replace(document, body=_in_pods(document.body, named)) for document in documents]


def _in_pods(value: Any, named: list[Obj]) -> Any:
    if isinstance(value, list):
        return [_in_pods(item, named) for item in value]
    if not isinstance(value, dict):
        return value
    own = value.get("tolerations") or []
    if isinstance(value.get("containers"), list) and isinstance(own, list):
        return value | {"tolerations": own + [each for each in named if each not in own]}
    return {key: _in_pods(item, named) for key, item in value.items()}


def untolerated(node: Obj, spec: LabSpec) -> list[Obj]:
    """The node's taints that keep pods away, and that the inventory does not name."""
    return [
        taint
        for taint in dig(node, "spec", "taints", default=[])
        if taint["effect"] != "PreferNoSchedule"
        and not any(_tolerates(toleration, taint) for toleration in _named(spec))
    ]


def _tolerates(toleration: Obj, taint: Obj) -> bool:
    return (
        toleration.get("key") in (None, "", taint["key"])
        and toleration.get("effect") in (None, "", taint["effect"])
        and (
            toleration["operator"] == "Exists"
            or toleration.get("value", "") == taint.get("value", "")
        )
    )


def check_nodes(nodes: Iterable[Obj], spec: LabSpec, needed: int) -> None:
    """Warn if a run needs GPUs behind a taint. Its pods, or the cluster, may yet tolerate that."""
    offering = [node for node in nodes if gpus.allocatable(node) and not gpus.why_closed(node)]
    tainted = [node for node in offering if untolerated(node, spec)]
    total = sum(map(gpus.allocatable, offering))
    reachable = total - sum(map(gpus.allocatable, tainted))
    if reachable < needed <= total:
        keys = sorted({taint["key"] for node in tainted for taint in untolerated(node, spec)})
        setting = json.dumps([{"key": key} for key in keys])
        progress.say_once(
            f"This needs {needed} GPUs, and all but {reachable} are on tainted nodes, such as "
            f'{name(tainted[0])}. If its pods wait, add to the inventory: "tolerations": {setting}'
        )
