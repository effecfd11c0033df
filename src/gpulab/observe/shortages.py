"""The numbers of a gang that does not fit the nodes: what is full, or what is too small."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.hardware.labels import pool_of, product_of
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import labels
from gpulab.observe import exclusions, packing, placement
from gpulab.observe.explanation import Explanation, Figure, amount, figure, number
from gpulab.observe.nodes import NONE, Names, Nodes
from gpulab.observe.packing import Demand
from gpulab.observe.placement import Rooms, Tenant
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.support.text import counted, some

_ZERO = Decimal(0)


def scarcest(demands: Sequence[Demand], snapshot: Snapshot, among: str | None = None) -> Figure:
    """The numbers of the resource that keeps the most pods off their nodes."""
    rooms = snapshot.derive(Rooms)
    nodes = demands[0].nodes if len(demands) == 1 else NONE.union(*(d.nodes for d in demands))

    def share_that_fits(demand: Demand, resource: str) -> float:
        wanted = {resource: demand.wanted[resource]}
        if len(fitting := rooms.fitting(wanted, demand.nodes)) >= demand.count:
            return 1
        return min(1, sum(placement.slots(wanted, rooms.free[n]) for n in fitting) / demand.count)

    asked = resources.total({r: n * d.count for r, n in d.wanted.items()} for d in demands)
    shares = {r: min(share_that_fits(d, r) for d in demands if r in d.wanted) for r in asked}
    resource = min(asked, key=lambda each: (shares[each], each != GPU))
    limit, free, most = snapshot.derive(placement.totals, nodes, resource)
    text = (
        f"{among or counted(len(nodes), 'eligible node')}: "
        f"{amount(resource, asked[resource])} requested, "
        f"{number(resource, limit - free)} of {number(resource, limit)} in use"
    )
    first = demands[0]
    if shares[resource] < 1 and free >= asked[resource]:
        text += f"; no node has more than {amount(resource, most)} free"
    elif shares[resource] == 1 and not rooms.fitting(first.wanted, first.nodes):
        text += f"; no node has {_listed(first.wanted)} free together"
    return replace(figure("nodes", resource, asked[resource], limit - free, limit), text=text)


def _listed(wanted: Resources) -> str:
    return some(amount(resource, n) for resource, n in wanted.items() if resource != "pods")


def too_large(
    specs: Sequence[Obj],
    demands: Sequence[Demand],
    own: Collection[Tenant],
    snapshot: Snapshot,
    *,
    may_select: bool,
) -> Explanation:
    """The pods would not fit their nodes though those were empty. Each demand has a pod's spec."""
    rooms, nodes = snapshot.derive(Rooms), snapshot.derive(Nodes)
    most = [packing.most_when_empty(demand, own, snapshot) for demand in demands]
    demand = min(demands, key=lambda each: most[each.index] / each.count)
    spec, equipped = specs[demand.index], nodes.equipped(demand.wanted)
    selected = equipped & nodes.selected(spec)
    if rooms.fitting(demand.wanted, demand.nodes, when_empty=True):
        placed = sum(len(tenant.pods) for tenant in own)
        fewer = f"at most {amount('pods', most[0] + placed)}" if len(demands) == 1 else "fewer pods"
        numbers = (scarcest(demands, snapshot),)
        found = Explanation(Reason.TOO_LARGE, f"ask for {fewer}", numbers=numbers)
    else:
        among = demand.nodes or nodes.all
        by_selector = len(equipped) > len(selected) == len(among)
        called = counted(len(among), "selected node" if by_selector else "eligible node")
        found = _pod_too_large(demand.wanted, snapshot.derive(placement.largest, among), called)

    def would_fit(on: Names) -> bool:
        wider = [replace(each, nodes=on) if each is demand else each for each in demands]
        return packing.fit_when_empty(wider, own, snapshot)

    barred = rooms.fitting(demand.wanted, selected - demand.nodes, when_empty=True)
    if barred and would_fit(demand.nodes | barred):
        return replace(found, fix=f"{exclusions.by_taint(spec, barred, nodes).fix}, or {found.fix}")
    tolerated = rooms.fitting(demand.wanted, nodes.tolerated(spec), when_empty=True)
    if may_select and tolerated:
        for called, members in snapshot.derive(_pools_and_models):
            if would_fit(members & tolerated):
                return replace(found, fix=f"{found.fix}, or select the {called}")
    return found


def _pools_and_models(snapshot: Snapshot) -> list[tuple[str, Names]]:
    found = []
    for called, read in (("pool", pool_of), ("model", product_of)):
        members: dict[str, set[str]] = {}
        for node, obj in snapshot.derive(Nodes).by_name.items():
            if value := read(labels(obj)):
                members.setdefault(value, set()).add(node)
        found += [(f"{called} {value}", frozenset(members[value])) for value in sorted(members)]
    return found


def _pod_too_large(wanted: Resources, sizes: Sequence[Resources], among: str) -> Explanation:
    """One pod is larger than any node. The numbers are those of the node that comes nearest."""

    def missing(size: Resources) -> Decimal:
        return sum((n / wanted[r] for r, n in resources.shortfall(wanted, size).items()), _ZERO)

    nearest = min(sizes, key=missing)
    short = {r: max(nearest.get(r, _ZERO), _ZERO) for r in resources.shortfall(wanted, nearest)}
    each_exists = all(any(size.get(r, _ZERO) >= wanted[r] for size in sizes) for r in short)
    compared = f"no node has {_listed(wanted)} together, and the nearest"

    def shortage(resource: str, has: Decimal) -> Figure:
        asked = wanted[resource]
        node = compared if each_exists else "and the largest node"
        text = f"{amount(resource, asked)} requested per pod, {node} has {number(resource, has)}"
        return replace(figure("nodes", resource, asked, _ZERO, has), text=f"{among}: {text}")

    numbers = tuple(shortage(resource, has) for resource, has in short.items())
    fix = f"ask for at most {' and '.join(amount(r, has) for r, has in short.items())} per pod"
    if not all(short.values()):
        fix = f"add a node with {_listed(wanted if each_exists else {r: wanted[r] for r in short})}"
    return Explanation(Reason.TOO_LARGE, fix, numbers=numbers)
