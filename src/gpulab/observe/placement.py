"""Where pods are placed, and what that leaves free on each node."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware import gpus, resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, POD, condition, deleting, ended, is_true, name, uid
from gpulab.kube.owners import is_node_bound
from gpulab.observe import holders
from gpulab.observe.devices import Stock
from gpulab.observe.nodes import Names
from gpulab.observe.snapshot import Snapshot

_ZERO = Decimal(0)


def is_unplaced(pod: Obj) -> bool:
    return "nodeName" not in pod["spec"] and not ended(pod) and not deleting(pod)


def was_refused(pod: Obj) -> bool:
    """Its scheduler has looked at this pod, and found no place for it."""
    return is_unplaced(pod) and condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def is_making_room(node: str | None, snapshot: Snapshot) -> bool:
    """Whether a pod on a node is being evicted or deleted."""
    there = snapshot.derive(pods_by_node).get(node or "", ())
    return any(deleting(pod) or is_true(pod, "DisruptionTarget") for pod in there)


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


def slots(wanted: Resources, room: Resources) -> int:
    """How many such pods fit."""
    return max(0, int(min(room.get(resource, 0) // n for resource, n in wanted.items())))


@dataclass(eq=False)
class Tenant:
    """A workload that has pods on nodes, and that can end."""

    #: Its UID, as `holders.workload_of` gives it.
    key: str
    #: The UID of the object that was submitted.
    owner: str
    #: It is one pod, which is being deleted.
    stopping: bool
    pods: list[Obj] = field(default_factory=list)
    #: What it takes of each node.
    taken: dict[str, Resources] = field(default_factory=dict)
    #: How much work its end would stop: its GPUs, and a little for each pod.
    cost: float = 0


class Rooms:
    """What is free on each node, now and when empty. Get one with `snapshot.derive(Rooms)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.free: dict[str, Resources] = {}
        #: What is free once every workload on the node has ended.
        self.when_empty: dict[str, Resources] = {}
        self.tenants: dict[str, Tenant] = {}
        #: For each pod that can end, by its UID.
        self.tenant_of: dict[str, Tenant] = {}
        #: For each node, its tenants, the cheapest to end first.
        self.on: dict[str, list[Tenant]] = {}
        #: For each submitted object, its tenants.
        self.owned = defaultdict[str, list[Tenant]](list)
        self._sorted: dict[tuple[str, bool], tuple[list[Decimal], list[str]]] = {}
        self._from: dict[tuple[str, bool, int], Names] = {}
        for node in snapshot.all(NODE):
            self._add(node, snapshot)
        for tenants in self.on.values():
            tenants.sort(key=lambda t: (t.cost, t.pods[0]["metadata"]["creationTimestamp"]))

    def _add(self, node: Obj, snapshot: Snapshot) -> None:
        called, permanent, here = name(node), list[Resources](), dict[Tenant, None]()
        stock = snapshot.derive(Stock)
        for pod in snapshot.derive(pods_by_node).get(called, ()):
            asked = {**resources.requests(pod), **stock.held.get(uid(pod), {})}
            if is_node_bound(pod):
                permanent.append(asked)
                continue
            key = uid(pod) if deleting(pod) else holders.workload_of(pod, snapshot)
            if key not in self.tenants:
                self.tenants[key] = Tenant(key, holders.top_owner(pod, snapshot), deleting(pod))
                self.owned[self.tenants[key].owner].append(self.tenants[key])
            tenant = self.tenant_of[uid(pod)] = self.tenants[key]
            tenant.pods.append(pod)
            tenant.taken[called] = resources.total([tenant.taken.get(called, {}), asked])
            tenant.cost += 0 if deleting(pod) else float(asked.get(GPU, 0)) + 0.001
            here[tenant] = None
        empty = resources.minus(stock.beside(node), resources.total(permanent))
        self.when_empty[called], self.on[called] = empty, list(here)
        self.free[called] = resources.minus(empty, resources.total(t.taken[called] for t in here))

    def fitting(self, wanted: Resources, among: Names, *, when_empty: bool = False) -> Names:
        """Those of these nodes that have room for one such pod."""
        return among.intersection(*(self._with(r, n, when_empty) for r, n in wanted.items()))

    def _with(self, resource: str, amount: Decimal, when_empty: bool) -> Names:
        if (resource, when_empty) not in self._sorted:
            rooms = self.when_empty if when_empty else self.free
            rows = sorted((room.get(resource, _ZERO), node) for node, room in rooms.items())
            self._sorted[resource, when_empty] = [n for n, _ in rows], [node for _, node in rows]
        amounts, nodes = self._sorted[resource, when_empty]
        if (key := (resource, when_empty, bisect_left(amounts, amount))) not in self._from:
            self._from[key] = frozenset(nodes[key[2] :])
        return self._from[key]


def totals(snapshot: Snapshot, nodes: Names, resource: str) -> tuple[Decimal, Decimal, Decimal]:
    """Of one resource on these nodes: how much there is, how much is free, and the most on one."""
    rooms = snapshot.derive(Rooms)
    free = [rooms.free[node].get(resource, _ZERO) for node in nodes]
    whole = sum([rooms.when_empty[node].get(resource, _ZERO) for node in nodes], _ZERO)
    return whole, sum(free, _ZERO), max(free, default=_ZERO)


def largest(snapshot: Snapshot, nodes: Names) -> Sequence[Resources]:
    """The sizes of these nodes when empty, without any size that another contains."""
    sizes, found = snapshot.derive(Rooms).when_empty, list[Resources]()
    for size in sorted((sizes[node] for node in sorted(nodes)), key=lambda s: -sum(s.values())):
        if not any(resources.fits(size, other) for other in found):
            found.append(size)
    return found
