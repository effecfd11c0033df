"""Where pods are placed, what that leaves free, and which pods stand in another's way."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware import gpus, resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, POD, condition, deleting, ended, name, uid
from gpulab.kube.owners import is_node_bound
from gpulab.observe.snapshot import Snapshot


def was_refused(pod: Obj) -> bool:
    """Its scheduler has looked at this pod, and found no place for it."""
    waits = "nodeName" not in pod["spec"] and not ended(pod) and not deleting(pod)
    return waits and condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def holders_covering(holding: Iterable[tuple[Obj, Resources]], short: Resources) -> tuple[Obj, ...]:
    """The first of these holders that, between them, hold what is short."""
    chosen, freed = [], dict[str, Decimal]()
    for holder, held in holding:
        if not (missing := resources.shortfall(short, freed)):
            break
        if any(map(held.get, missing)):
            chosen.append(holder)
            freed = resources.total([freed, held])
    return tuple(chosen)


def _free_resources(snapshot: Snapshot) -> list[Resources]:
    """What is free on each node that takes pods, the one with the fewest GPUs first."""
    nodes = (node for node in snapshot.all(NODE) if not gpus.why_unschedulable(node))
    left = (resources.minus(resources.allocatable(n), taken(n, snapshot)) for n in nodes)
    return sorted(left, key=_gpus)


def free_gpus(snapshot: Snapshot) -> list[int]:
    """The free GPUs of each node that takes pods, fewest first."""
    return [int(_gpus(room)) for room in snapshot.derive(_free_resources)]


def taken(node: Obj, snapshot: Snapshot) -> Resources:
    """The requests of a node's pods."""
    return resources.total(
        map(resources.requests, snapshot.derive(pods_by_node).get(name(node), ()))
    )


def pods_by_node(snapshot: Snapshot) -> dict[str, list[Obj]]:
    """For each node, its pods that have not ended."""
    found: dict[str, list[Obj]] = {}
    for pod in snapshot.all(POD):
        if pod["spec"].get("nodeName") and not ended(pod):
            found.setdefault(pod["spec"]["nodeName"], []).append(pod)
    return found


def _gpus(amounts: Resources) -> Decimal:
    return max(amounts.get(GPU, Decimal(0)), Decimal(0))


@dataclass(frozen=True)
class PodDemand:
    """Pods that ask for the same, and may use the same nodes."""

    wanted: Resources
    count: int
    nodes: frozenset[str]


@dataclass(frozen=True)
class NodeRoom:
    free: Resources
    #: What is free once every workload on the node has ended.
    when_empty: Resources
    #: Its pods that can end, oldest first, with their requests.
    pods: Sequence[tuple[Obj, Resources]]


def rooms(snapshot: Snapshot) -> dict[str, NodeRoom]:
    found = {}
    for node in snapshot.all(NODE):
        bound = snapshot.derive(pods_by_node).get(name(node), [])
        oldest_first = sorted(bound, key=lambda pod: pod["metadata"]["creationTimestamp"])
        passing, permanent = [], []
        for pod in oldest_first:
            if is_node_bound(pod):
                permanent.append(resources.requests(pod))
            else:
                passing.append((pod, resources.requests(pod)))
        empty = resources.minus(resources.allocatable(node), resources.total(permanent))
        free = resources.minus(empty, resources.total(taken for _, taken in passing))
        found[name(node)] = NodeRoom(free, empty, passing)
    return found


def slots(wanted: Resources, room: Resources) -> int:
    """How many such pods fit."""
    return max(0, int(min(room.get(resource, 0) // n for resource, n in wanted.items())))


def must_end(
    demands: Sequence[PodDemand], nodes: Iterable[str], snapshot: Snapshot, staying: Collection[str]
) -> list[Obj] | None:
    """Pods whose end would make room on these nodes: none if there is room, None if none would.

    The most particular pods are packed first. `staying` are the UIDs of the gang's own pods.
    """
    known = snapshot.derive(rooms)
    free = {node: known[node].free for node in sorted(nodes) if node in known}
    ending: dict[str, Obj] = {}

    def place(node: str, wanted: Resources, most: int) -> int:
        if count := min(most, slots(wanted, free[node])):
            free[node] = resources.minus(free[node], {r: n * count for r, n in wanted.items()})
        return count

    def clear(node: str, wanted: Resources) -> bool:
        """End as few of a node's pods as make room for one more."""
        room, chosen = free[node], {}
        for pod, taken in known[node].pods:
            helps = not taken.keys().isdisjoint(resources.shortfall(wanted, room))
            if helps and uid(pod) not in ending and uid(pod) not in staying:
                room, chosen[uid(pod)] = resources.total([room, taken]), pod
        if fits := resources.fits(wanted, room):
            free[node] = room
            ending.update(chosen)
        return fits

    for demand in sorted(demands, key=lambda d: (len(d.nodes), -d.wanted.get(GPU, Decimal(0)))):
        wanted, left = demand.wanted, demand.count
        usable = [n for n in free if n in demand.nodes and slots(wanted, known[n].when_empty)]
        for node in sorted(usable, key=lambda node: free[node].get(GPU, 0)):
            if not (left := left - place(node, wanted, left)):
                break
        for node in sorted(usable, key=lambda node: len(known[node].pods)) if left else ():
            while left and clear(node, wanted):
                left -= place(node, wanted, left)
        if left:
            return None
    return list(ending.values())
