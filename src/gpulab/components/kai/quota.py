"""The limits and quotas of KAI's queues, and what keeps a PodGroup from preempting."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from gpulab.components.capture import class_priority
from gpulab.components.kai.api import POD_GROUP, QUEUE
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import name
from gpulab.observe import placement
from gpulab.observe.explanation import Explanation, amount, figure, merge_patch
from gpulab.observe.holders import Holdings, over_limit
from gpulab.observe.nodes import Nodes
from gpulab.observe.snapshot import Snapshot

#: For each bound in a queue's spec, what counts against it in a status.
_COUNTED = {"limit": "allocated", "quota": "allocatedNonPreemptible"}
#: For each resource, its key in a queue's spec, and its unit there: millicores, and megabytes.
_UNITS = {
    GPU: ("gpu", Decimal(1)),
    "cpu": ("cpu", Decimal("0.001")),
    "memory": ("memory", Decimal(10**6)),
}
_DEFAULT_PRIORITY = 50
#: From this priority up, a workload cannot be preempted unless it says so.
_PROTECTED = 100


def lineage(queue_name: str | None, snapshot: Snapshot) -> list[Obj]:
    """A queue, then each of its ancestors."""
    found: list[Obj] = []
    while (queue := snapshot.get(QUEUE, queue_name)) and queue not in found:
        found.append(queue)
        queue_name = dig(queue, "spec", "parentQueue")
    return found


def children(snapshot: Snapshot) -> dict[str, list[Obj]]:
    """For each queue's name, and for "" at the top, the queues under it."""
    found: dict[str, list[Obj]] = {}
    for queue in sorted(snapshot.all(QUEUE), key=name):
        found.setdefault(dig(queue, "spec", "parentQueue") or "", []).append(queue)
    return found


def priority(group: Obj, snapshot: Snapshot) -> int:
    return class_priority(group, snapshot, _DEFAULT_PRIORITY)


def is_preemptible(group: Obj, snapshot: Snapshot) -> bool:
    stated = group["spec"].get("preemptibility")
    return bool(stated == "preemptible") if stated else priority(group, snapshot) < _PROTECTED


def bounds(
    queue_name: str | None, asked: Resources, preemptible: bool, owner: str, snapshot: Snapshot
) -> Iterator[Explanation]:
    """Each bound of a queue or an ancestor that `asked` does not fit under now."""
    for queue in lineage(queue_name, snapshot):
        for bound in ("limit",) if preemptible else _COUNTED:
            for resource in _UNITS:
                limit = bound_of(queue, resource, bound)
                used = counted(dig(queue, "status", _COUNTED[bound]), resource)
                asks = asked.get(resource)
                if asks and 0 <= limit < used + asks:
                    source = f"Queue {name(queue)}"
                    numbers = figure(source, resource, asks, used, limit, limit_name=bound)
                    holdings = snapshot.derive(_holdings, name(queue), _COUNTED[bound], resource)
                    found = over_limit(numbers, holdings, owner)
                    yield _advised(found, queue, bound, resource, used + asks, snapshot)


def counted(held: Obj | None, resource: str) -> Decimal:
    """How much of a resource a status has. It lists DRA devices by their class, and KAI counts as
    GPUs those of any class with "gpu" in its name."""
    amounts = resources.parse(held or {})
    classes = (key for key in amounts if resource == GPU and "gpu" in key and "/" not in key)
    return Decimal(sum(amounts.get(key, 0) for key in (resource, *classes)))


def bound_of(queue: Obj, resource: str, bound: str) -> Decimal:
    """A queue's `quota` or `limit`, in cores, bytes or GPUs. It is negative if there is none."""
    key, unit = _UNITS[resource]
    return Decimal(str(dig(queue, "spec", "resources", key, bound, default=0))) * unit


def _advised(
    found: Explanation, queue: Obj, bound: str, resource: str, total: Decimal, snapshot: Snapshot
) -> Explanation:
    """With the advice to raise a bound, unless that would promise more than the nodes have."""
    key, unit = _UNITS[resource]
    promised, otherwise = total, None
    if bound == "quota":
        siblings = snapshot.derive(children)[dig(queue, "spec", "parentQueue") or ""]
        quotas = (bound_of(each, resource, bound) for each in siblings if each is not queue)
        promised += sum(n for n in quotas if n > 0)
        otherwise = "give it a preemptible priority"
    if promised > snapshot.derive(placement.totals, snapshot.derive(Nodes).all, resource)[0]:
        return replace(found, fix=otherwise)
    fix = f"raise the {bound} of Queue {name(queue)} to {amount(resource, total)}"
    command = merge_patch(queue, resources={key: {bound: float(total / unit)}})
    return replace(found, fix=", or ".join(filter(None, (fix, otherwise))), command=command)


def _holdings(snapshot: Snapshot, queue: str, field: str, resource: str) -> Holdings:
    held = (
        (group, counted(dig(group, "status", "resourcesStatus", field), resource))
        for group in snapshot.all(POD_GROUP.kind)
        if queue in map(name, lineage(group["spec"].get("queue"), snapshot))
    )
    return Holdings(held, snapshot)


def no_preemption(group: Obj, snapshot: Snapshot) -> str | None:
    """What protects the running workloads of lower priority in a PodGroup's queue."""
    queue, own = group["spec"].get("queue"), priority(group, snapshot)
    lower = [row for row in snapshot.derive(_running).get(queue, ()) if row[0] < own]
    if not lower:
        return None
    if not any(preemptible for _, preemptible in lower):
        return "it does not preempt its queue's workloads of lower priority: none is preemptible"
    for each in lineage(queue, snapshot):
        if duration := dig(each, "spec", "preemptMinRuntime"):
            policy = f"Queue {name(each)} has preemptMinRuntime: {duration}"
            return f"it preempts no workload that has run for less time, since {policy}"
    return None


def _running(snapshot: Snapshot) -> dict[str, set[tuple[int, bool]]]:
    """For each queue, the priority of each PodGroup that runs, and whether it is preemptible."""
    found: dict[str, set[tuple[int, bool]]] = {}
    for group in snapshot.all(POD_GROUP.kind):
        if dig(group, "status", "resourcesStatus", "allocated"):
            row = priority(group, snapshot), is_preemptible(group, snapshot)
            found.setdefault(group["spec"].get("queue"), set()).add(row)
    return found
