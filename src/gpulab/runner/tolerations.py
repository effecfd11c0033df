"""The tolerations in a lab's inventory, which are added to every pod of a scenario."""

import json
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace

from gpulab.documents import Document, Obj, dig
from gpulab.hardware import gpus
from gpulab.kube.objects import name, pod_specs, tolerates
from gpulab.spec.lab import LabSpec
from gpulab.support import progress


def _inventory_tolerations(spec: LabSpec) -> list[Obj]:
    """The inventory's tolerations. Unlike in Kubernetes, no `value` means any value."""
    given = spec.settings.get("tolerations") or []
    return [{"operator": "Equal" if "value" in each else "Exists", **each} for each in given]


def added(documents: list[Document], spec: LabSpec) -> list[Document]:
    """Copies of the documents, with the inventory's tolerations after each pod's own."""
    if not (extra := _inventory_tolerations(spec)):
        return documents
    copies = [replace(document, body=deepcopy(document.body)) for document in documents]
    for pod_spec in pod_specs([document.body for document in copies]):
        own = pod_spec.get("tolerations") or []
        if isinstance(own, list):  # anything else is left for the API server to refuse
            pod_spec["tolerations"] = own + [each for each in extra if each not in own]
    return copies


def untolerated(node: Obj, spec: LabSpec) -> list[Obj]:
    """The node's taints that keep away a pod that has only the inventory's tolerations."""
    pod_spec = {"tolerations": _inventory_tolerations(spec)}
    taints = dig(node, "spec", "taints", default=[])
    return [taint for taint in taints if not tolerates(pod_spec, taint)]


def check_nodes(nodes: Iterable[Obj], spec: LabSpec, needed: int) -> None:
    """Warn if a run needs GPUs on tainted nodes. No error: its pods may tolerate the taints."""
    offering = [
        node for node in nodes if gpus.allocatable(node) and not gpus.why_unschedulable(node)
    ]
    tainted = [node for node in offering if untolerated(node, spec)]
    total = sum(map(gpus.allocatable, offering))
    reachable = total - sum(map(gpus.allocatable, tainted))
    if reachable < needed <= total:
        keys = sorted({taint["key"] for node in tainted for taint in untolerated(node, spec)})
        setting = json.dumps([{"key": key} for key in keys])
        progress.say_once(
            f"This run needs {needed} GPUs, and all but {reachable} are on tainted nodes, such as "
            f'{name(tainted[0])}. If its pods wait, add to the inventory: "tolerations": {setting}'
        )
