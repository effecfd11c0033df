"""Packing a gang's pods onto nodes, and choosing the workloads that would have to end for that.

For pods that are all alike this is exact. Pods of several sizes are packed greedily, the most
particular first, so that a failure proves nothing: `cannot_fit` is the proof.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from math import inf

from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import uid
from gpulab.observe.neighbours import Conflict
from gpulab.observe.nodes import NONE, Names, Nodes
from gpulab.observe.placement import Rooms, Tenant, slots, totals
from gpulab.observe.snapshot import Snapshot

#: How many of the nodes whose GPUs are cheapest to free are compared in full.
_SHORTLIST = 4


@dataclass(frozen=True)
class Demand:
    """Pods that ask for the same, and may use the same nodes."""

    #: Its number within its gang.
    index: int
    wanted: Resources
    count: int
    nodes: Names
    #: The placed pods that it may not be near.
    conflicts: tuple[Conflict, ...] = ()
    #: Each demand of its gang, itself included, with which it may not share a topology key.
    apart: tuple[tuple[int, str], ...] = ()


def within(demands: Iterable[Demand], nodes: Names) -> list[Demand]:
    return [replace(demand, nodes=demand.nodes & nodes) for demand in demands]


def fit_when_empty(demands: Sequence[Demand], own: Collection[Tenant], snapshot: Snapshot) -> bool:
    """Whether the pods fit once every tenant has ended but the gang's `own`."""
    packing = _Packing(snapshot, own, when_empty=True)
    return not any(map(packing.place, _in_order(demands)))


def fit_now(demands: Sequence[Demand], snapshot: Snapshot) -> bool:
    return not any(map(_Packing(snapshot, ()).place, _in_order(demands)))


def most_when_empty(demand: Demand, own: Collection[Tenant], snapshot: Snapshot) -> int:
    """How many of a demand's pods fit, up to its count."""
    return demand.count - _Packing(snapshot, own, when_empty=True).place(demand)


def cannot_fit(demands: Sequence[Demand], own: Collection[Tenant], snapshot: Snapshot) -> bool:
    """Whether it is certain that the pods do not fit, though every other tenant had ended."""
    for demand in demands:
        for at in range(len(demand.apart) or 1):
            if not fit_when_empty(
                [replace(demand, apart=demand.apart[at : at + 1])], own, snapshot
            ):
                return True
    nodes = NONE.union(*(demand.nodes for demand in demands))
    asked = resources.total({r: n * d.count for r, n in d.wanted.items()} for d in demands)
    for resource, amount in asked.items():
        users = [demand for demand in demands if resource in demand.wanted]
        least = {resource: min(demand.wanted[resource] for demand in users)}
        smallest = Demand(0, least, sum(demand.count for demand in users), nodes)
        too_much = amount > snapshot.derive(totals, nodes, resource)[0]
        if too_much or not fit_when_empty([smallest], own, snapshot):
            return True
    return False


def must_end(
    demands: Sequence[Demand],
    own: Collection[Tenant],
    snapshot: Snapshot,
    ended: Iterable[Tenant] = (),
) -> list[Tenant] | None:
    """The tenants whose end, after that of `ended`, makes room. None if no choice was found."""
    packing = _Packing(snapshot, own)
    packing.end(ended)
    before = len(packing.ended)
    for demand in _in_order(demands):
        if not packing.make_room(demand, packing.place(demand)):
            return None
    return list(packing.ended)[before:]


def cost(tenants: Iterable[Tenant] | None) -> float:
    return inf if tenants is None else sum(tenant.cost for tenant in tenants)


def _in_order(demands: Sequence[Demand]) -> list[Demand]:
    return sorted(demands, key=lambda d: (len(d.nodes), -d.wanted.get(GPU, Decimal(0))))


def _ranks(snapshot: Snapshot, gpus: Decimal) -> dict[str, int]:
    """Each node's place in the order of what it costs to free this many GPUs there."""
    packing, nodes = _Packing(snapshot, ()), snapshot.derive(Nodes).all
    demand = Demand(0, {GPU: gpus}, 1, nodes)
    order = sorted(nodes, key=lambda node: (cost(packing.to_end(node, demand)), node))
    return {node: rank for rank, node in enumerate(order)}


class _Packing:
    def __init__(
        self, snapshot: Snapshot, own: Collection[Tenant], when_empty: bool = False
    ) -> None:
        self._snapshot, self._own, self._when_empty = snapshot, own, when_empty
        self._rooms, self._nodes = snapshot.derive(Rooms), snapshot.derive(Nodes)
        #: The room of each node that this packing has changed.
        self._changed: dict[str, Resources] = {}
        #: For each demand, the nodes that it has pods on.
        self._used = defaultdict[int, list[str]](list)
        #: For a demand and a topology key, the domains that it has pods in.
        self._occupied: dict[tuple[int, str], set[str | None]] = {}
        self.ended: dict[Tenant, None] = {}
        for tenant in own if when_empty else ():
            for node, taken in tenant.taken.items():
                self._changed[node] = resources.minus(self._room(node), taken)

    def place(self, demand: Demand) -> int:
        """Put its pods where there is room. Returns how many are left."""
        ready = self._rooms.fitting(demand.wanted, demand.nodes, when_empty=self._when_empty)
        if not self._when_empty and not self.ended:
            ready = ready.difference(*(conflict.nodes for conflict in demand.conflicts))
        left = demand.count
        for node in sorted(ready | demand.nodes.intersection(self._changed)):
            if not (left := left - self._put(node, demand, left)):
                break
        return left

    def make_room(self, demand: Demand, left: int) -> bool:
        """End tenants, the cheapest first, until `left` more of a demand's pods have room."""
        if not left:
            return True
        possible = self._rooms.fitting(demand.wanted, demand.nodes, when_empty=True)
        ranks = self._snapshot.derive(_ranks, demand.wanted.get(GPU, Decimal(0)))
        upcoming, shortlist = iter(sorted(possible, key=ranks.__getitem__)), list[str]()
        while left:
            shortlist += islice(upcoming, _SHORTLIST - len(shortlist))
            if not shortlist:
                return False
            offers = {node: self.to_end(node, demand) for node in shortlist}
            if shortlist := [node for node, offer in offers.items() if offer is not None]:
                best = min(shortlist, key=lambda node: cost(offers[node]))
                for node in (best, *sorted(possible & self.end(offers[best] or ()))):
                    left -= self._put(node, demand, left)
        return True

    def end(self, tenants: Iterable[Tenant]) -> set[str]:
        """Returns the nodes on which that frees room."""
        freed = set()
        for tenant in tenants:
            if tenant not in self.ended:
                self.ended[tenant] = None
                for node, taken in tenant.taken.items():
                    self._changed[node] = resources.total([self._room(node), taken])
                    freed.add(node)
        return freed

    def to_end(self, node: str, demand: Demand) -> list[Tenant] | None:
        """The cheapest tenants whose end lets one more pod onto a node. None if none would."""
        blockers = self._blockers(node, demand)
        if self._is_crowded(node, demand) or any(t is None or t in self._own for t in blockers):
            return None
        chosen = list(dict.fromkeys(filter(None, blockers)))
        room = resources.total([self._room(node), *(t.taken.get(node, {}) for t in chosen)])
        short: Resources = {
            r: n - room.get(r, 0) for r, n in demand.wanted.items() if n > room.get(r, 0)
        }
        added = []
        for tenant in self._rooms.on[node] if short else ():
            taken = tenant.taken[node]
            helps = any(n > 0 and r in taken for r, n in short.items())
            if helps and not (tenant in self.ended or tenant in self._own or tenant in chosen):
                added.append(tenant)
                short = resources.minus(short, taken)
        if any(n > 0 for n in short.values()):
            return None
        for tenant in reversed(added):  # a larger one may have made smaller ones needless
            without = {r: n + tenant.taken[node].get(r, 0) for r, n in short.items()}
            if any(n > 0 for n in without.values()):
                chosen.append(tenant)
            else:
                short = without
        return chosen

    def _room(self, node: str) -> Resources:
        unchanged = self._rooms.when_empty if self._when_empty else self._rooms.free
        return self._changed.get(node) or unchanged[node]

    def _put(self, node: str, demand: Demand, most: int) -> int:
        if self._is_crowded(node, demand) or (
            not self._when_empty and self._blockers(node, demand)
        ):
            return 0
        own_keys = (key for index, key in demand.apart if index == demand.index)
        alone = any(self._nodes.domain(node, key) is not None for key in own_keys)
        room = self._room(node)
        if count := min(most, 1 if alone else most, slots(demand.wanted, room)):
            taken = {resource: n * count for resource, n in demand.wanted.items()}
            self._changed[node] = resources.minus(room, taken)
            self._used[demand.index].append(node)
            for (index, key), domains in self._occupied.items():
                if index == demand.index:
                    domains.add(self._nodes.domain(node, key))
        return count

    def _is_crowded(self, node: str, demand: Demand) -> bool:
        """Whether a pod of the gang that this one must avoid is in the node's domain."""
        for index, key in demand.apart:
            if (index, key) not in self._occupied:
                self._occupied[index, key] = {self._nodes.domain(n, key) for n in self._used[index]}
            domain = self._nodes.domain(node, key)
            if domain is not None and domain in self._occupied[index, key]:
                return True
        return False

    def _blockers(self, node: str, demand: Demand) -> list[Tenant | None]:
        """The tenants that conflict with a pod on this node. None is one that never ends."""
        near = (
            self._rooms.tenant_of.get(uid(pod))
            for conflict in demand.conflicts
            for pod in conflict.pods.get(self._nodes.domain(node, conflict.key), ())
        )
        return [tenant for tenant in near if tenant not in self.ended]
