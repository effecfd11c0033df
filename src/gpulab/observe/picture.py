"""What `status` and `why` show of a lab: who holds each GPU, the queues and the workloads."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus, resources
from gpulab.hardware.fake_node import Taint, taints_of
from gpulab.hardware.labels import FAKE_GPUS, pool_of, product_of
from gpulab.kube.objects import NODE, is_true, labels, name, namespace, uid
from gpulab.observe import placement
from gpulab.observe.catalog import Catalog
from gpulab.observe.explanation import Figure
from gpulab.observe.reasons import Cause, Outlook, Reason
from gpulab.observe.rivals import Rivals
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Charge, Queue, Refusal
from gpulab.observe.usage import Usage, offered_devices
from gpulab.observe.workloads import State, Workload
from gpulab.support.text import some

#: A fake node can offer, and a pod hold, any quantity at all.
_MOST_HOLDERS = 10_000


@dataclass(frozen=True)
class PodCount:
    pods: int
    #: Whole GPUs, in each.
    gpus: int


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
    reason: Reason | None = None
    outlook: Outlook | None = None
    #: What would let it start.
    fix: str | None = None
    #: A shell command for that, where one would do.
    command: str | None = None
    numbers: tuple[Figure, ...] = ()
    #: Workloads whose end would make room for it.
    holders: tuple[str, ...] = ()
    #: The first few of those that wait their turn before it in its queue, and how many do.
    ahead: tuple[str, ...] = ()
    ahead_count: int = 0
    #: Its pods, or those that it would have, while it waits.
    asks: tuple[PodCount, ...] = ()
    charges: tuple[Charge, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def workload_rows(
    workloads: Sequence[Workload], usage: Usage, key: Callable[[Obj], str]
) -> tuple[WorkloadRow, ...]:
    """`key` names the workload that a pod or a scheduler's record belongs to."""
    rivals = Rivals(workloads)

    def row(workload: Workload) -> WorkloadRow:
        if not (refusal := workload.refusal):
            return _row(workload, usage)
        ahead, ahead_count = rivals.ahead_of(workload)
        holders = tuple(dict.fromkeys(map(key, refusal.why.holders)))
        waiting = f"wait for {some(holders)} to end" if holders else None
        return replace(
            _row(workload, usage),
            note="; ".join(refusal.why.notes) or None,
            reason=refusal.reason,
            outlook=refusal.outlook,
            fix=_fix(refusal, waiting),
            command=None if rivals.could_take(workload, holders) else refusal.why.command,
            numbers=refusal.why.numbers,
            holders=holders,
            ahead=ahead,
            ahead_count=ahead_count,
            asks=tuple(PodCount(count, each) for each, count in workload.asks.items()),
        )

    return tuple(map(row, workloads))


def _fix(refusal: Refusal, waiting: str | None) -> str | None:
    if refusal.outlook is not Outlook.TURN or refusal.reason is Reason.SCALING_UP:
        return refusal.why.fix
    return (
        ", or ".join(filter(None, (waiting, refusal.why.fix))) or "wait for other workloads to end"
    )


def with_reserved(queues: Iterable[Queue], workloads: Iterable[Workload]) -> list[Queue]:
    """The queues, each with the GPUs that it has set aside for pods which do not run."""
    idle = defaultdict[tuple[str, str, str], float](float)
    for workload in workloads:
        running: float = sum(map(gpus.requested, workload.pods))
        for charge in workload.charges:
            idle[charge.scheduler, charge.queue, charge.flavor] += max(0, charge.gpus - running)
            running = max(0, running - charge.gpus)

    def marked(queue: Queue) -> Queue:
        flavors = [
            replace(f, reserved=idle[queue.scheduler, queue.name, f.name]) for f in queue.flavors
        ]
        return replace(queue, flavors=tuple(flavors), reserved=sum(f.reserved for f in flavors))

    return list(map(marked, queues))


def _row(workload: Workload, usage: Usage) -> WorkloadRow:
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
        charges=workload.charges,
    )


@dataclass(frozen=True)
class ShareRow:
    holder: str
    portion: float
    #: In MiB, where it was asked for by memory.
    memory: int | None


@dataclass(frozen=True)
class DeviceRow:
    #: The resource of a MIG slice, or the name of a DRA driver.
    name: str
    count: int
    #: For each one in use, the workload that holds it.
    holders: tuple[str, ...]


@dataclass(frozen=True)
class NodeRow:
    name: str
    block: str
    rack: str
    gpus: int
    #: For each GPU in use, the `namespace/name` of the workload that holds it. Shared GPUs come
    #: last, each under the first of its workloads.
    holders: tuple[str, ...]
    #: Why it takes no pods, if it does not.
    closed: str | None
    #: For each shared GPU, its parts that are in use.
    shared: tuple[tuple[ShareRow, ...], ...] = ()
    devices: tuple[DeviceRow, ...] = ()
    allocatable: Mapping[str, float] = field(default_factory=dict)
    requested: Mapping[str, float] = field(default_factory=dict)
    pool: str | None = None
    product: str | None = None
    ready: bool = True
    cordoned: bool = False
    taints: tuple[Taint, ...] = ()

    @property
    def whole(self) -> tuple[str, ...]:
        """The holders of the GPUs that are not shared."""
        return self.holders[: len(self.holders) - len(self.shared)]


@dataclass(frozen=True)
class Picture:
    nodes: tuple[NodeRow, ...]
    queues: tuple[Queue, ...]
    workloads: tuple[WorkloadRow, ...]

    @property
    def holders(self) -> set[str]:
        """The workloads that hold a GPU, a part of one, or a device."""
        found: set[str] = set()
        for node in self.nodes:
            found.update(node.holders, *(device_type.holders for device_type in node.devices))
            found.update(share.holder for gpu in node.shared for share in gpu)
        return found


def natural(text: str) -> list[str | int]:
    """A sort key that puts node-2 before node-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def picture(snapshot: Snapshot, catalog: Catalog, levels: Mapping[str, str]) -> Picture:
    """`levels` maps block and rack to node labels."""
    shown = sorted(catalog.user_workloads(snapshot), key=lambda workload: natural(workload.key))
    owner = {key: workload.key for workload in shown for key in workload.related_uids}
    usage, offered = catalog.usage(snapshot), offered_devices(snapshot)

    def key(holder: Obj) -> str:
        return owner.get(uid(holder), f"{namespace(holder)}/{name(holder)}")

    def keys(held: Iterable[tuple[Obj, int]]) -> tuple[str, ...]:
        each = (key(holder) for holder, count in held for _ in range(count))
        return tuple(islice(each, _MOST_HOLDERS))

    def node_row(node: Obj) -> NodeRow:
        use = usage.of_node(name(node))
        shared = tuple(
            tuple(ShareRow(key(share.pod), share.portion, share.memory) for share in gpu.shares)
            for gpu in use.shared
        )
        return NodeRow(
            name=name(node),
            block=labels(node).get(levels["block"], ""),
            rack=labels(node).get(levels["rack"], ""),
            gpus=gpus.allocatable(node),
            holders=(*keys(use.whole), *(gpu[0].holder for gpu in shared)),
            closed=gpus.why_unschedulable(node),
            shared=shared,
            devices=tuple(
                DeviceRow(
                    device_type,
                    count,
                    keys((h.holder, h.count) for h in use.others if h.device_type == device_type),
                )
                for device_type, count in sorted(offered[name(node)].items())
            ),
            allocatable=resources.as_numbers(resources.allocatable(node)),
            requested=resources.as_numbers(placement.taken(node, snapshot)),
            pool=pool_of(labels(node)),
            product=product_of(labels(node)),
            ready=is_true(node, "Ready"),
            cordoned=bool(dig(node, "spec", "unschedulable")),
            taints=taints_of(node),
        )

    def is_shown(node: Obj) -> bool:
        is_marked = FAKE_GPUS in labels(node) or pool_of(labels(node)) or product_of(labels(node))
        return bool(is_marked or gpus.allocatable(node) or offered[name(node)])

    nodes = [node_row(node) for node in snapshot.all(NODE) if is_shown(node)]
    nodes.sort(key=lambda node: natural(f"{node.block} {node.rack} {node.name}"))
    readable = (each for each in catalog.observers if each not in catalog.queues_hidden)
    queues = [queue for observer in readable for queue in observer.queues(snapshot)]
    active = sorted((q for q in queues if q.quota or q.used), key=lambda q: (q.scheduler, q.name))
    return Picture(
        tuple(nodes), tuple(with_reserved(active, shown)), workload_rows(shown, usage, key)
    )
