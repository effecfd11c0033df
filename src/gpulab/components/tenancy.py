"""How an audit makes a scheduler's tenants and their jobs, and reads a tenant's limits."""

from copy import deepcopy
from dataclasses import dataclass

from gpulab.documents import Obj
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import POD, Kind, pod_specs

IMAGE = "busybox:1.37"


@dataclass(frozen=True)
class QueueLimits:
    """A tenant's queue as its scheduler has it."""

    #: The object and the field that hold the ceiling.
    where: str
    #: The most GPUs that it may use; None where nothing bounds it.
    ceiling: float | None
    weight: float


def manifest(kind: Kind, name: str, spec: Obj, **metadata: Obj) -> Obj:
    head = {"apiVersion": kind.api_version, "kind": kind.name}
    return head | {"metadata": {"name": name, **metadata}, "spec": spec}


def pod_spec(gpus: int, **more: str) -> Obj:
    container = {"name": "work", "image": IMAGE, "command": ["sleep", "86400"]}
    # Volcano counts only requests when it decides whether a job may queue.
    containers = [container | {"resources": {"requests": {GPU: gpus}, "limits": {GPU: gpus}}}]
    quick = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    return {**quick, **more, "containers": containers}


def tolerating(workload: Obj, tolerations: list[Obj]) -> Obj:
    """A copy of a workload whose every pod has these tolerations."""
    workload = deepcopy(workload)
    for spec in pod_specs(workload):
        spec["tolerations"] = tolerations
    return workload


def plain_pod(name: str, gpus: int) -> Obj:
    return manifest(POD, name, pod_spec(gpus))
