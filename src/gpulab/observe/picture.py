"""What a person wants to see of a lab: who holds each GPU, the queues, and who waits."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gpulab.kube.objects import NODE, labels, name, namespace, uid
from gpulab.model.shape import FAKE_GPUS
from gpulab.observe import gpus
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.terms import Cause, Queue
from gpulab.observe.workloads import OBSERVERS, State, Workload, workloads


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


def of_interest(snapshot: Snapshot, system: Collection[str]) -> list[Workload]:
    """Every workload but those in the `system` namespaces that hold no GPU."""
    return [
        workload
        for workload in snapshot.derive(workloads)
        if workload.root.namespace not in system or any(map(gpus.requested, workload.pods))
    ]


def picture(snapshot: Snapshot, levels: Mapping[str, str], system: Collection[str]) -> Picture:
    """`levels` maps block and rack to node labels. `system` names namespaces to leave out."""
    shown = sorted(of_interest(snapshot, system), key=lambda workload: natural(workload.key))
    rows = tuple(map(_workload_row, shown))
    owner = {
        subject: row.key
        for workload, row in zip(shown, rows, strict=True)
        for subject in workload.subjects
    }
    held = snapshot.derive(gpus.holders)
    nodes = [
        NodeRow(
            name(node),
            labels(node).get(levels["block"], ""),
            labels(node).get(levels["rack"], ""),
            gpus.allocatable(node),
            tuple(
                owner.get(uid(pod), f"{namespace(pod)}/{name(pod)}")
                for pod in held.get(name(node), [])
                for _ in range(gpus.requested(pod))
            ),
            gpus.why_closed(node),
        )
        for node in snapshot.all(NODE)
        if gpus.allocatable(node) or FAKE_GPUS in labels(node)
    ]
    nodes.sort(key=lambda node: natural(f"{node.block} {node.rack} {node.name}"))
    queues = (q for observer in OBSERVERS for q in observer.queues(snapshot) if q.quota or q.used)
    return Picture(tuple(nodes), tuple(sorted(queues, key=lambda q: (q.scheduler, q.name))), rows)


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
