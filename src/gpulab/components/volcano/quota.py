"""The bounds of Volcano's queues, and what keeps a PodGroup from taking others' place."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from gpulab.components.capture import class_priority
from gpulab.components.volcano.api import POD_GROUP, QUEUE
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, annotations_of, name, namespace
from gpulab.observe import placement
from gpulab.observe.explanation import Explanation, amount, figure, merge_patch, number
from gpulab.observe.holders import Holdings, over_limit
from gpulab.observe.nodes import Nodes
from gpulab.observe.snapshot import Snapshot
from gpulab.support.text import some

_ZERO = Decimal(0)


def minimum_resources(group: Obj) -> Resources:
    """A PodGroup's minimum, without the names by which a ResourceQuota counts its pods."""
    stated, prefixes = group["spec"].get("minResources", {}), ("count/", "requests.", "limits.")
    return resources.parse({key: n for key, n in stated.items() if not key.startswith(prefixes)})


def bounds(
    group: Obj, asked: Resources, owner: str, snapshot: Snapshot, enqueueing: bool
) -> Iterator[Explanation]:
    """Each bound of its queue or an ancestor that `asked` does not fit under now."""
    for queue in lineage(group, snapshot):
        capability = resources.parse(dig(queue, "spec", "capability", default={}))
        for resource, asks in asked.items():
            left = snapshot.derive(_unguaranteed, name(queue), resource)
            if not (limits := [n for n in (capability.get(resource), left) if n is not None]):
                continue
            holdings = snapshot.derive(_holdings, name(queue), resource, enqueueing)
            if (total := holdings.total + asks) <= (limit := min(limits)):
                continue
            fix: str | None = None
            called, command = "capability", None
            whole = snapshot.derive(placement.totals, snapshot.derive(Nodes).all, resource)[0]
            if limit != capability.get(resource):
                called = "the other queues' guarantees leave"
                fix = f"lower the other queues' guarantees by {amount(resource, total - limit)}"
            elif total <= (whole if left is None else left):
                fix = f"raise the capability of Queue {name(queue)} to {amount(resource, total)}"
                command = merge_patch(queue, capability={resource: number(resource, total)})
            source = f"Queue {name(queue)}"
            numbers = figure(source, resource, asks, holdings.total, limit, limit_name=called)
            yield replace(over_limit(numbers, holdings, owner), fix=fix, command=command)


def _holdings(snapshot: Snapshot, queue: str, resource: str, enqueueing: bool) -> Holdings:
    """What counts against a queue: placed pods and, to enqueue, the enqueued groups' minimums."""

    def held(group: Obj) -> Resources:
        if pods := snapshot.derive(_placed_by_group).get((namespace(group), name(group))):
            return resources.total(map(resources.requests, pods))
        is_enqueued = enqueueing and dig(group, "status", "phase") == "Inqueue"
        return minimum_resources(group) if is_enqueued else {}

    groups = (g for g in snapshot.all(POD_GROUP.kind) if queue in map(name, lineage(g, snapshot)))
    return Holdings(((group, held(group).get(resource, _ZERO)) for group in groups), snapshot)


def no_preemption(group: Obj, snapshot: Snapshot) -> str | None:
    """What keeps a PodGroup from reclaiming its queue's share, or from preempting within it."""
    queue = snapshot.get(QUEUE, group["spec"].get("queue"))
    if queue is None:
        return None
    if _beyond_deserved(queue) < 0 and (closed := snapshot.derive(_unreclaimable)):
        policy = f"Queue {some(closed)} has reclaimable: false"
        return f"it does not take back what its queue deserves, since {policy}"
    own = class_priority(group, snapshot, 0)
    if snapshot.derive(_lowest_priorities).get(name(queue), own) < own:
        return (
            "it preempts workloads of lower priority only if Volcano's configuration has a preempt "
            "action, and the gang plugin lets it"
        )
    return None


def _beyond_deserved(queue: Obj) -> Decimal:
    used = resources.quantity(dig(queue, "status", "allocated", GPU, default=0))
    return used - resources.quantity(dig(queue, "spec", "deserved", GPU, default=0))


def _unreclaimable(snapshot: Snapshot) -> list[str]:
    closed = (q for q in snapshot.all(QUEUE) if dig(q, "spec", "reclaimable") is False)
    return sorted(name(q) for q in closed if name(q) != "root" and _beyond_deserved(q) > 0)


def _lowest_priorities(snapshot: Snapshot) -> dict[str, int]:
    """For each queue, the lowest priority of a PodGroup that runs."""
    found: dict[str, int] = {}
    for group in snapshot.all(POD_GROUP.kind):
        if dig(group, "status", "phase") == "Running":
            queue, priority = group["spec"].get("queue"), class_priority(group, snapshot, 0)
            found[queue] = min(priority, found.get(queue, priority))
    return found


def children(snapshot: Snapshot) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for queue in sorted(snapshot.all(QUEUE), key=name):
        if parent := dig(queue, "spec", "parent"):
            found.setdefault(parent, []).append(name(queue))
    return found


def lineage(group: Obj, snapshot: Snapshot) -> list[Obj]:
    """A PodGroup's queue, then each of the queue's ancestors below the root."""
    found, called = list[Obj](), group["spec"].get("queue")
    while called != "root" and (queue := snapshot.get(QUEUE, called)) and queue not in found:
        found.append(queue)
        called = dig(queue, "spec", "parent")
    return found


def _unguaranteed(snapshot: Snapshot, called: str, resource: str) -> Decimal | None:
    """What the guarantees of its siblings leave of the cluster, if they have any."""

    def parent(each: Obj) -> str:
        return str(dig(each, "spec", "parent") or "root")

    queue = snapshot.get(QUEUE, called) or {}
    siblings = (q for q in snapshot.all(QUEUE) if q is not queue and name(q) != "root")
    guarantees = (
        dig(each, "spec", "guarantee", "resource", resource, default=0)
        for each in siblings
        if parent(each) == parent(queue) == "root"
    )
    if not (kept := sum(map(resources.quantity, guarantees))) or not snapshot.all(NODE):
        return None
    whole = resources.total(map(resources.allocatable, snapshot.all(NODE)))
    return whole.get(resource, _ZERO) - kept


def _placed_by_group(snapshot: Snapshot) -> dict[tuple[str | None, str], list[Obj]]:
    found: dict[tuple[str | None, str], list[Obj]] = {}
    for pods in snapshot.derive(placement.pods_by_node).values():
        for pod in pods:
            if group := annotations_of(pod).get(POD_GROUP.group_key or ""):
                found.setdefault((namespace(pod), group), []).append(pod)
    return found
