"""A workload as `status` and `why` show it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpulab.hardware import gpus, resources
from gpulab.observe.reasons import Cause
from gpulab.observe.usage import Usage
from gpulab.observe.workloads import State, Workload


@dataclass(frozen=True)
class WorkloadRow:
    name: str
    namespace: str
    kind: str
    queue: str | None
    state: State
    pods: int
    size: int
    gpus: int
    because: Cause | None
    message: str | None
    inferred: bool
    note: str | None = None
    #: The sum of its parts of shared GPUs, which `gpus` leaves out.
    gpu_fraction: float = 0
    #: Its MIG slices and DRA devices.
    devices: Mapping[str, int] = field(default_factory=dict)
    #: The requests of its Running pods.
    requested: Mapping[str, float] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def workload_row(workload: Workload, usage: Usage) -> WorkloadRow:
    refusal = workload.refusal
    return WorkloadRow(
        name=workload.name,
        namespace=workload.root.namespace or "",
        kind=str(workload.root.kind),
        queue=workload.queue,
        state=workload.state,
        pods=len(workload.pods),
        size=workload.size,
        gpus=sum(map(gpus.requested, workload.pods)),
        because=refusal.cause if refusal else None,
        message=f"{refusal.scheduler}: {refusal.message}" if refusal else None,
        inferred=bool(refusal and refusal.inferred),
        note=workload.note,
        gpu_fraction=round(sum(usage.portions(workload.pods)), 5),
        devices=dict(usage.devices(workload.pods)),
        requested=resources.as_numbers(resources.total(map(resources.requests, workload.pods))),
    )
