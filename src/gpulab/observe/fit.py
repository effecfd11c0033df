"""Why the nodes cannot take pods that a scheduler has refused, worked out from their numbers.

This only explains a refusal. Schedulers word a wrong selector, a taint and a full cluster much
alike, and none says whether waiting will help.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.hardware.labels import pool_of, product_of
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, labels, name, uid
from gpulab.observe import exclusions, placement, selectors
from gpulab.observe.explanation import Explanation, Figure, amount, figure, number
from gpulab.observe.placement import PodDemand
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.support.text import counted

_RULES = ("nodeSelector", "affinity", "tolerations")
_ZERO = Decimal(0)


@dataclass(frozen=True)
class Domains:
    """Sets of nodes, one of which must take a whole gang."""

    #: What a domain is called: a node label, or a tier.
    level: str
    nodes: tuple[frozenset[str], ...]


@dataclass(frozen=True)
class _PodShape:
    """Pods that are the same to a scheduler. Equal shapes share one answer in a snapshot."""

    rules: str
    asks: tuple[tuple[str, Decimal], ...]
    count: int
    pod: Obj = field(compare=False)

    @property
    def wanted(self) -> Resources:
        return dict(self.asks)


@dataclass(frozen=True)
class _Candidates:
    """The nodes that a pod might use. Each list is a subset of the one before."""

    #: These nodes have some of each resource that the pod asks for.
    equipped: list[Obj]
    selected: list[Obj]
    usable: list[Obj]


def domains_of(snapshot: Snapshot, label: str) -> Domains:
    groups: dict[str, set[str]] = {}
    for node in snapshot.all(NODE):
        if label in labels(node):
            groups.setdefault(labels(node)[label], set()).add(name(node))
    return Domains(label, tuple(frozenset(groups[value]) for value in sorted(groups)))


def explain(
    pods: Iterable[tuple[Obj, int]],
    snapshot: Snapshot,
    domains: Domains | None = None,
    placed: Iterable[Obj] = (),
) -> Explanation | None:
    """Why the pods do not fit. None if they do by the numbers, or if the user may not list nodes.

    `pods` are pods or templates, each with a count. `placed` are the gang's pods that have nodes.
    """
    shapes = _group_by_shape(pods, snapshot)
    if not shapes or not snapshot.all(NODE):
        return None
    found = snapshot.derive(_by_room, shapes, domains, frozenset(map(uid, placed)))
    return found or _by_neighbours(shapes, snapshot)


def _group_by_shape(pods: Iterable[tuple[Obj, int]], snapshot: Snapshot) -> tuple[_PodShape, ...]:
    found: dict[tuple[object, ...], _PodShape] = {}
    on_devices = snapshot.derive(exclusions.from_devices)
    for pod, count in pods:
        rules = json.dumps({key: pod["spec"].get(key) for key in _RULES}, sort_keys=True)
        asks = tuple(sorted(r for r in resources.requests(pod).items() if r[0] not in on_devices))
        shape = found.get((rules, asks), _PodShape(rules, asks, 0, pod))
        found[rules, asks] = replace(shape, count=shape.count + count)
    return tuple(shape for shape in found.values() if shape.count)


def _candidates(snapshot: Snapshot, rules: str, asked: frozenset[str]) -> _Candidates:
    spec, offers = json.loads(rules), resources.allocatable
    equipped = [node for node in snapshot.all(NODE) if all(map(offers(node).get, asked))]
    selected = [node for node in equipped if selectors.accepts(spec, node)]
    usable = [node for node in selected if not selectors.untolerated(spec, node)]
    return _Candidates(equipped, selected, usable)


def _nodes_for(shape: _PodShape, snapshot: Snapshot) -> _Candidates:
    return snapshot.derive(_candidates, shape.rules, frozenset(shape.wanted))


def _by_room(
    snapshot: Snapshot,
    shapes: Sequence[_PodShape],
    domains: Domains | None,
    staying: frozenset[str],
) -> Explanation | None:
    for shape in shapes:
        if excluded := _excluded(shape, snapshot):
            return excluded
    demands = [_demand(shape, _nodes_for(shape, snapshot).usable) for shape in shapes]
    usable = frozenset[str]().union(*(demand.nodes for demand in demands))
    ending = placement.must_end(demands, usable, snapshot, staying)
    if ending is None:
        return _too_large(shapes, demands, snapshot, staying)
    if domains is None:
        return _full(demands, usable, ending, snapshot) if ending else None
    tried = ((each, placement.must_end(demands, each, snapshot, staying)) for each in domains.nodes)
    possible = [(nodes, pods) for nodes, pods in tried if pods is not None]
    fix = f"require a wider level than {domains.level}, or make that level only preferred"
    if not possible:
        widest = max(domains.nodes, key=lambda nodes: len(nodes & usable), default=usable)
        found = _full(demands, widest & usable, [], snapshot, f"the largest {domains.level} domain")
        numbers = found.numbers if domains.nodes else ()
        return Explanation(Reason.NO_DOMAIN, fix, numbers=numbers, outlook=Outlook.NEVER)
    nearest, in_domain = min(possible, key=lambda found: len(found[1]))
    if not in_domain:
        return None
    if ending:
        return _full(demands, usable, in_domain, snapshot)
    found = _full(
        demands, nearest & usable, in_domain, snapshot, f"the emptiest {domains.level} domain"
    )
    return replace(found, reason=Reason.NO_DOMAIN, fix=fix)


def _demand(shape: _PodShape, nodes: Iterable[Obj]) -> PodDemand:
    return PodDemand(shape.wanted, shape.count, frozenset(map(name, nodes)))


def _excluded(shape: _PodShape, snapshot: Snapshot) -> Explanation | None:
    if unknown := exclusions.unknown_resource(shape.wanted, snapshot):
        return unknown
    nodes = _nodes_for(shape, snapshot)
    return exclusions.by_rules(shape.pod["spec"], nodes.equipped, nodes.selected, nodes.usable)


def _full(
    demands: Sequence[PodDemand],
    nodes: frozenset[str],
    holders: Sequence[Obj],
    snapshot: Snapshot,
    among: str | None = None,
) -> Explanation:
    """With the numbers of the resource that keeps the most pods off these nodes."""
    rooms = [snapshot.derive(placement.rooms)[node] for node in nodes]

    def spare(resource: str) -> tuple[float, bool]:
        places = (
            sum(placement.slots({resource: d.wanted[resource]}, r.free) for r in rooms) / d.count
            for d in demands
            if resource in d.wanted
        )
        return min(places), resource != GPU

    asked = resources.total({r: n * d.count for r, n in d.wanted.items()} for d in demands)
    resource = min(asked, key=spare)
    limit = sum((room.when_empty.get(resource, _ZERO) for room in rooms), _ZERO)
    free = [room.free.get(resource, _ZERO) for room in rooms]
    used = limit - sum(free)
    text = (
        f"{among or counted(len(rooms), 'eligible node')}: "
        f"{amount(resource, asked[resource])} requested, "
        f"{number(resource, used)} of {number(resource, limit)} in use"
    )
    if limit - used >= asked[resource]:
        text += f"; no node has more than {amount(resource, max(free))} free"
    numbers = (replace(figure("nodes", resource, asked[resource], used, limit), text=text),)
    return Explanation(Reason.NODES_FULL, numbers=numbers, holders=tuple(holders))


def _too_large(
    shapes: Sequence[_PodShape],
    demands: Sequence[PodDemand],
    snapshot: Snapshot,
    staying: frozenset[str],
) -> Explanation:
    rooms = snapshot.derive(placement.rooms)

    def most(demand: PodDemand) -> int:
        return sum(placement.slots(demand.wanted, rooms[node].when_empty) for node in demand.nodes)

    shape, demand = min(zip(shapes, demands, strict=True), key=lambda s: most(s[1]) / s[1].count)
    nodes = _nodes_for(shape, snapshot)
    if most(demand):
        found = _too_many_pods(demands, most(demand), staying, snapshot)
    else:
        sizes = [rooms[node].when_empty for node in demand.nodes or rooms]
        by_selector = len(nodes.equipped) > len(nodes.selected) == len(sizes)
        among = counted(len(sizes), "selected node" if by_selector else "eligible node")
        found = _pod_too_large(shape.wanted, sizes, among)

    def would_fit(more: Iterable[Obj]) -> bool:
        wider = [_demand(shape, more) if each is demand else each for each in demands]
        return placement.must_end(wider, rooms, snapshot, staying) is not None

    barred = [
        node
        for node in nodes.selected
        if name(node) not in demand.nodes
        and placement.slots(shape.wanted, rooms[name(node)].when_empty)
    ]
    if barred and would_fit([*nodes.usable, *barred]):
        tainted = exclusions.by_taint(shape.pod["spec"], barred)
        fix = f"{tainted.fix}, or {found.fix}"
        return replace(tainted, reason=Reason.TOO_LARGE, fix=fix, numbers=found.numbers)
    tolerated = [
        node for node in nodes.equipped if not selectors.untolerated(shape.pod["spec"], node)
    ]
    for called, read in (("pool", pool_of), ("model", product_of)):
        for value in sorted(filter(None, {read(labels(node)) for node in tolerated})):
            if would_fit(node for node in tolerated if read(labels(node)) == value):
                return replace(found, fix=f"{found.fix}, or select the {called} {value}")
    return found


def _pod_too_large(wanted: Resources, sizes: Sequence[Resources], among: str) -> Explanation:
    """One pod is larger than any node. The numbers are those of the node that comes nearest."""

    def missing(size: Resources) -> Decimal:
        return sum((n / wanted[r] for r, n in resources.shortfall(wanted, size).items()), _ZERO)

    nearest = min(sizes, key=missing)
    short = {r: max(nearest.get(r, _ZERO), _ZERO) for r in resources.shortfall(wanted, nearest)}

    def shortage(resource: str, has: Decimal) -> Figure:
        asked = wanted[resource]
        text = f"{amount(resource, asked)} requested per pod, and the largest node has"
        found = figure("nodes", resource, asked, _ZERO, has)
        return replace(found, text=f"{among}: {text} {number(resource, has)}")

    numbers = tuple(shortage(resource, has) for resource, has in short.items())
    fix = f"ask for at most {' and '.join(amount(r, has) for r, has in short.items())} per pod"
    if not all(short.values()):
        fix = f"add a node with {' and '.join(amount(r, wanted[r]) for r in short)}"
    return Explanation(Reason.TOO_LARGE, fix, numbers=numbers)


def _too_many_pods(
    demands: Sequence[PodDemand], most: int, staying: frozenset[str], snapshot: Snapshot
) -> Explanation:
    usable = frozenset[str]().union(*(demand.nodes for demand in demands))
    numbers = _full(demands, usable, [], snapshot).numbers
    if len(demands) > 1 or staying:
        return Explanation(Reason.TOO_LARGE, "ask for fewer pods", numbers=numbers)
    return Explanation(Reason.TOO_LARGE, f"ask for at most {amount('pods', most)}", numbers=numbers)


def _by_neighbours(shapes: Sequence[_PodShape], snapshot: Snapshot) -> Explanation | None:
    for shape in shapes:
        nodes = _nodes_for(shape, snapshot).usable
        if found := exclusions.by_anti_affinity(
            shape.pod, shape.wanted, shape.count, nodes, snapshot
        ):
            return found
    return None
