"""A workload as `status` and `why` show it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpulab.documents import Obj
from gpulab.hardware import gpus, resources
from gpulab.observe.explanation import Figure
from gpulab.observe.reasons import Cause, Outlook, Reason
from gpulab.observe.types import Charge, Queue, Refusal
from gpulab.observe.usage import Usage
from gpulab.observe.workloads import State, Workload
from gpulab.text import MOST_NAMED, some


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
    waiting_in: dict[object, list[Workload]] = {}
    for each in sorted(workloads, key=lambda workload: workload.rank):
        if each.queue_key and each.refusal and each.refusal.outlook is Outlook.TURN:
            waiting_in.setdefault(each.queue_key, []).append(each)

    def row(workload: Workload) -> WorkloadRow:
        if not (refusal := workload.refusal):
            return _row(workload, usage)
        queue = waiting_in.get(workload.queue_key, []) if refusal.outlook is Outlook.TURN else []
        # Ages count whole seconds, so of two that came in the same second neither is ahead.
        place = bisect_left(queue, workload.rank, key=lambda each: each.rank)
        holders = tuple(dict.fromkeys(map(key, refusal.why.holders)))
        waiting = f"wait for {some(holders)} to end" if holders else None
        return replace(
            _row(workload, usage),
            reason=refusal.reason,
            outlook=refusal.outlook,
            fix=_fix(refusal, waiting),
            command=refusal.why.command,
            numbers=refusal.why.numbers,
            holders=holders,
            ahead=tuple(each.key for each in queue[: min(place, MOST_NAMED)]),
            ahead_count=place,
            asks=tuple(PodCount(count, each) for each, count in workload.asks.items()),
        )

    return tuple(map(row, workloads))


def _fix(refusal: Refusal, waiting: str | None) -> str | None:
    if refusal.outlook is not Outlook.TURN:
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
