"""What a person wants to see of a lab: who holds each GPU, the queues, and who waits."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpulab.hardware import gpus
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.objects import NODE, labels, name, namespace, uid
from gpulab.observe import placement
from gpulab.observe.catalog import Catalog
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Queue
from gpulab.observe.workloads import State, Workload


@dataclass(frozen=True)
class NodeRow:
    name: str
    block: str
    rack: str
    gpus: int
    #: For each GPU in use, the `namespace/name` of the workload that holds it.
    holders: tuple[str, ...]
    #: Why it takes no pods, if it does not.
    closed: str | None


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

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Picture:
    nodes: tuple[NodeRow, ...]
    queues: tuple[Queue, ...]
    workloads: tuple[WorkloadRow, ...]


def natural(text: str) -> list[str | int]:
    """A sort key that puts node-2 before node-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def picture(snapshot: Snapshot, catalog: Catalog, levels: Mapping[str, str]) -> Picture:
    """`levels` maps block and rack to node labels."""
    shown = sorted(catalog.user_workloads(snapshot), key=lambda workload: natural(workload.key))

    owner = {subject: workload.key for workload in shown for subject in workload.subjects}
    held = snapshot.derive(placement.holders)
    nodes = [
        NodeRow(
            name=name(node),
            block=labels(node).get(levels["block"], ""),
            rack=labels(node).get(levels["rack"], ""),
            gpus=gpus.allocatable(node),
            holders=tuple(
                owner.get(uid(pod), f"{namespace(pod)}/{name(pod)}")
                for pod in held.get(name(node), [])
                for _ in range(gpus.requested(pod))
            ),
            closed=gpus.why_closed(node),
        )
        for node in snapshot.all(NODE)
        if gpus.allocatable(node) or FAKE_GPUS in labels(node)
    ]
    nodes.sort(key=lambda node: natural(f"{node.block} {node.rack} {node.name}"))
    queues = [queue for observer in catalog.observers for queue in observer.queues(snapshot)]
    active = sorted((q for q in queues if q.quota or q.used), key=lambda q: (q.scheduler, q.name))
    return Picture(tuple(nodes), tuple(active), tuple(map(_workload_row, shown)))


def _workload_row(workload: Workload) -> WorkloadRow:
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
    )
