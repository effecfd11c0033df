"""Whether the nodes can take a gang's pods, now or once others end, and which rule is in the way.

Schedulers word a wrong selector, a taint and a full cluster much alike, and none says whether
waiting will help. So the rules are added one at a time, and the first that leaves too few nodes
is the reason.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import product
from shlex import join

from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.kube.objects import POD, uid
from gpulab.observe import claims, exclusions, neighbours, packing, placement, selectors, shortages
from gpulab.observe.explanation import Explanation
from gpulab.observe.neighbours import Affinity, Conflict, Separation, Term
from gpulab.observe.nodes import NONE, Names, Nodes
from gpulab.observe.packing import Demand
from gpulab.observe.placement import Rooms, Tenant
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Domains, FirstPodPicks, NodeRule, Request

#: The order in which rules are added, after resources, selectors and taints.
_RULES = (
    Reason.QUEUE_NODES,
    Reason.VOLUME,
    Reason.POD_AFFINITY,
    Reason.HOST_PORT,
    Reason.ANTI_AFFINITY,
)
_GREEDY = "its pods are of several sorts, and gpulab found no way to pack them, nor proof of none"


@dataclass(frozen=True)
class Fit:
    #: None if the pods fit now.
    obstacle: Explanation | None = None
    #: The nodes that its pods could use.
    nodes: Names = NONE
    unevaluated: tuple[str, ...] = ()
    #: Why room on the nodes does not promise a turn, if it does not.
    doubt: str | None = None


@dataclass(frozen=True)
class _Shape:
    """What a scheduler sees of a pod."""

    asks: tuple[tuple[str, Decimal], ...]
    #: Its node selector, node affinity and tolerations, as JSON.
    node_terms: str
    rules: tuple[NodeRule, ...]
    conflicts: tuple[Conflict, ...]
    affinity: Affinity | None
    avoids: tuple[Term, ...]
    #: What keeps two such pods apart.
    separations: tuple[Separation, ...]


@dataclass(frozen=True)
class _Gang:
    """Equal gangs share one answer in a snapshot."""

    shapes: tuple[tuple[_Shape, int], ...]
    #: For two different shapes, by their places, a rule that keeps them apart.
    apart: tuple[tuple[int, int, Separation], ...]
    domains: Domains | None
    #: The keys of the tenants that cannot make way for it, and of those that end first.
    own: frozenset[str]
    ended: frozenset[str]
    #: Its flavor decides its nodes, so another selector would not help it.
    has_flavor: bool


def domains_of(snapshot: Snapshot, level: str, levels: tuple[str, ...] = ()) -> Domains:
    """The domains of a node label. In a topology of `levels`, a node needs the label of each."""
    nodes, groups = snapshot.derive(Nodes), dict[tuple[str, ...], set[str]]()
    path = levels[: levels.index(level) + 1] if level in levels else (level,)
    for node in nodes.all.intersection(*map(nodes.labelled, (level, *levels))):
        groups.setdefault(tuple(nodes.domain(node, key) or "" for key in path), set()).add(node)
    return Domains(level, tuple(frozenset(groups[value]) for value in sorted(groups)))


def explain(
    request: Request,
    snapshot: Snapshot,
    own: frozenset[str] = frozenset(),
    ended: frozenset[str] = frozenset(),
) -> Fit:
    """`own` and `ended` are keys of tenants: the gang's own, and those that are to end anyway."""
    counts, examples, claimed = dict[_Shape, int](), dict[_Shape, Obj](), list[claims.Claim]()
    for pod, count in (each for each in request.pods if each[1]):
        claimed += (of_pod := list(claims.claims(pod, snapshot)))
        shape = _shape(pod, of_pod, request.queue_nodes, snapshot)
        counts[shape] = counts.get(shape, 0) + count
        examples.setdefault(shape, pod)
    unevaluated = [claim.unevaluated for claim in claimed if claim.unevaluated]
    if len({resource for claim in claimed for resource in claim.asks or ()}) > 1:
        unevaluated.append("its DRA devices of several classes, which may overlap")
    on_devices = snapshot.derive(exclusions.from_devices)
    asked = (r for pod in examples.values() for r in resources.requests(pod)) if on_devices else ()
    unevaluated += (f"the DRA devices behind {r}" for r in asked if r in on_devices)
    found = Fit()
    if not snapshot.derive(Nodes).all:
        unevaluated.append("the nodes, since none was read")
    elif counts:
        apart = tuple(
            (one, other, rule)
            for (one, pod), (other, peer) in product(enumerate(examples.values()), repeat=2)
            if one != other
            for rule in neighbours.separations(pod, peer, snapshot)
        )
        gang = _Gang(
            tuple(counts.items()), apart, request.domains, own, ended, bool(request.flavors)
        )
        found = snapshot.derive(_explain, gang)
    obstacles = [*(claim.obstacle for claim in claimed), found.obstacle]
    obstacle = min(filter(None, obstacles), key=lambda o: not _is_never(o), default=None)
    return Fit(obstacle, found.nodes, tuple(dict.fromkeys(unevaluated)), found.doubt)


def _is_never(found: Explanation | None) -> bool:
    return found is not None and found.prospect is Outlook.NEVER


def _shape(
    pod: Obj, claimed: Sequence[claims.Claim], of_queue: NodeRule | None, snapshot: Snapshot
) -> _Shape:
    spec, on_devices = pod["spec"], snapshot.derive(exclusions.from_devices)
    terms = {key: spec.get(key) for key in ("nodeSelector", "tolerations")}
    terms["affinity"] = {"nodeAffinity": dig(spec, "affinity", "nodeAffinity")}
    affinity = neighbours.affinity(pod, snapshot)
    rules = (of_queue, *(claim.rule for claim in claimed), affinity.rule if affinity else None)
    separations = (*neighbours.separations(pod, pod, snapshot), *(c.exclusive for c in claimed))
    asks = resources.total([resources.requests(pod), *(c.asks for c in claimed if c.asks)])
    return _Shape(
        tuple(sorted(r for r in asks.items() if r[0] not in on_devices)),
        json.dumps(terms),
        tuple(filter(None, rules)),
        (*neighbours.conflicts(pod, snapshot), *(c.users for c in claimed if c.users)),
        affinity,
        tuple(neighbours.terms_of(pod, "podAntiAffinity")),
        tuple(dict.fromkeys(filter(None, separations))),
    )


def _usable(
    snapshot: Snapshot, node_terms: str, asked: frozenset[str], once_in_service: bool
) -> Names:
    spec, nodes = json.loads(node_terms), snapshot.derive(Nodes)
    tolerated = nodes.tolerated(spec, once_in_service=once_in_service)
    return nodes.equipped(asked) & nodes.selected(spec) & tolerated


def _explain(snapshot: Snapshot, gang: _Gang) -> Fit:
    """A gang that would fit once some nodes are back in service is held, and not lost."""
    found = _Fitting(gang, snapshot).explain()
    if not found.obstacle or found.obstacle.prospect not in (Outlook.NEVER, Outlook.HELD):
        return found
    nodes, rooms = snapshot.derive(Nodes), snapshot.derive(Rooms)
    if not (closed := snapshot.derive(_out_of_service)):
        return found
    fitting = _Fitting(gang, snapshot, closed)
    if _is_never((reopened := fitting.explain()).obstacle):
        return found if _is_never(found.obstacle) else reopened
    useful = (rooms.fitting(d.wanted, d.nodes, when_empty=True) for d in fitting.stages[-1].demands)
    order = sorted(closed & NONE.union(*useful), key=lambda node: (len(rooms.on[node]), node))
    needed = frozenset(order)
    for count in range(min(len(order), sum(n for _, n in gang.shapes)), len(order)):
        trial = _Fitting(gang, snapshot, frozenset(order[:count])).explain()
        if not trial.obstacle or trial.obstacle.prospect is Outlook.TURN:
            needed, reopened = frozenset(order[:count]), trial
            break
    is_enough = not reopened.obstacle and not reopened.doubt
    runs = is_enough and exclusions.only_cordoned(needed, nodes)
    # Another waiting pod could take the nodes first.
    wanted = sum(n for usable, n in snapshot.derive(_waiting_for) if not needed.isdisjoint(usable))
    runs = runs and wanted <= sum(n for _, n in gang.shapes)
    held = Explanation(
        Reason.TOO_LARGE if found.obstacle.reason is Reason.TOO_LARGE else Reason.TAINT,
        exclusions.return_to_service(needed, nodes),
        join(("kubectl", "uncordon", *sorted(needed))) if runs else None,
        found.obstacle.numbers,
        outlook=Outlook.HELD,
    )
    return replace(reopened, obstacle=held)


def _out_of_service(snapshot: Snapshot) -> Names:
    barriers = (nodes := snapshot.derive(Nodes)).barriers({}, nodes.all)
    is_closed = selectors.is_out_of_service
    return NONE.union(*(names for taints, names in barriers if any(map(is_closed, taints))))


def _waiting_for(snapshot: Snapshot) -> list[tuple[Names, int]]:
    """Each set of nodes out of service that waiting pods could use, and how many pods could."""
    nodes, closed = snapshot.derive(Nodes), snapshot.derive(_out_of_service)
    rooms, found = snapshot.derive(Rooms), dict[Names, int]()
    for pod in filter(placement.is_unplaced, snapshot.all(POD)):
        usable = rooms.fitting(resources.requests(pod), closed) & nodes.selected(pod["spec"])
        usable &= nodes.tolerated(pod["spec"], once_in_service=True)
        found[usable] = found.get(usable, 0) + 1
    return list(found.items())


@dataclass(frozen=True)
class _Stage:
    """A gang's demands under one more kind of rule than the stage before."""

    reason: Reason
    demands: list[Demand]
    fix: str | None = None
    doubt: str | None = None


class _Fitting:
    def __init__(self, gang: _Gang, snapshot: Snapshot, reopened: Names = NONE) -> None:
        self._gang, self._snapshot = gang, snapshot
        self._rooms, self._nodes = snapshot.derive(Rooms), snapshot.derive(Nodes)
        self._own, self._ended = self._tenants(gang.own), self._tenants(gang.ended)
        self._anchors = self._anchoring()
        demands = []
        for index, (shape, count) in enumerate(gang.shapes):
            wanted = dict(shape.asks)
            usable = snapshot.derive(_usable, shape.node_terms, frozenset(wanted), False)
            if reopened:
                later = snapshot.derive(_usable, shape.node_terms, frozenset(wanted), True)
                usable |= later & reopened
            demands.append(Demand(index, wanted, count, usable))
        self.stages = [_Stage(Reason.NODES_FULL, demands)]
        for reason in _RULES:
            if stage := self._next_stage(reason):
                self.stages.append(stage)

    def _tenants(self, keys: Iterable[str]) -> set[Tenant]:
        return {self._rooms.tenants[key] for key in keys if key in self._rooms.tenants}

    def _anchoring(self) -> set[Tenant]:
        """The tenants that its pod affinity needs, which therefore cannot make way for it."""
        affinities = (shape.affinity for shape, _ in self._gang.shapes if shape.affinity)
        pods = (pod for affinity in affinities for pod in affinity.anchors)
        return set(filter(None, map(self._rooms.tenant_of.get, pods))) - self._own

    def _next_stage(self, reason: Reason) -> _Stage | None:
        demands, fixes, doubts = [], list[str](), []
        for demand, (shape, _) in zip(self.stages[-1].demands, self._gang.shapes, strict=True):
            rules = [rule for rule in shape.rules if rule.reason is reason]
            conflicts = [conflict for conflict in shape.conflicts if conflict.reason is reason]
            apart = [(demand.index, rule) for rule in shape.separations]
            apart += ((other, rule) for one, other, rule in self._gang.apart if one == demand.index)
            apart = [(other, rule) for other, rule in apart if rule.reason is reason]
            if rules or conflicts or apart:
                allowed = demand.nodes.intersection(*(rule.allowed for rule in rules))
                demand = replace(
                    demand,
                    nodes=allowed.difference(*self._closed_for_good(conflicts)),
                    conflicts=(*demand.conflicts, *conflicts),
                    apart=(*demand.apart, *((other, rule.key) for other, rule in apart)),
                )
            fixes += (rule.fix for rule in sorted(rules, key=lambda rule: len(rule.allowed)))
            fixes += (*(c.fix for c in conflicts), *(rule.fix for _, rule in apart))
            doubts += [rule.doubt for rule in rules if rule.doubt]
            demands.append(demand)
        return _Stage(reason, demands, fixes[0], next(iter(doubts), None)) if fixes else None

    def _closed_for_good(self, conflicts: Iterable[Conflict]) -> Iterator[Names]:
        for conflict in conflicts:
            pods = (pod for t in self._own | self._anchors for pod in t.pods)
            domains = filter(None, (conflict.domains.get(uid(pod)) for pod in pods))
            yield from (conflict.closed, self._nodes.labelled(conflict.key, domains))

    def explain(self) -> Fit:
        demands, snapshot = self.stages[-1].demands, self._snapshot
        nodes = demands[0].nodes if len(demands) == 1 else NONE.union(*(d.nodes for d in demands))
        staying = self._own | self._anchors
        if not packing.fit_when_empty(demands, staying, snapshot):
            return Fit(self._doubted(self._never()), nodes)
        picks = self._picks()
        doubt = "where its first pod goes may leave too little room for the rest" if picks else None
        if domains := self._gang.domains:
            fix = f"require a wider level than {domains.level}, or make that level only preferred"
            found, _ = self._in_one_domain(domains, Reason.NO_DOMAIN, fix, nodes)
        elif picks and picks[0].domains:
            first = picks[0]
            found, any_will_do = self._in_one_domain(
                picks[0].domains, first.reason, first.fix, nodes
            )
            doubt = None if any_will_do and len(picks) == 1 else doubt
        else:
            found = self._waiting(demands)
        return Fit(found, nodes, doubt=doubt)

    def _never(self) -> Explanation:
        snapshot, first = self._snapshot, self.stages[0]
        specs = [json.loads(shape.node_terms) for shape, _ in self._gang.shapes]
        for demand, spec in zip(first.demands, specs, strict=True):
            if not demand.nodes and (
                excluded := exclusions.unknown_resource(demand.wanted, snapshot)
                or exclusions.by_rules(spec, self._nodes.equipped(demand.wanted), self._nodes)
            ):
                return excluded
        for stage in self.stages:
            staying = self._own if stage is first else self._own | self._anchors
            if not packing.fit_when_empty(stage.demands, staying, snapshot):
                break
        if stage is first:
            found = shortages.too_large(
                specs, first.demands, self._own, snapshot, may_select=not self._gang.has_flavor
            )
        else:
            found = Explanation(stage.reason, stage.fix, outlook=Outlook.NEVER)
        is_exact = len(first.demands) == 1 and len(stage.demands[0].apart) <= 1
        if is_exact or packing.cannot_fit(stage.demands, staying, snapshot):
            return found
        return found.doubted(_GREEDY)

    def _doubted(self, never: Explanation) -> Explanation:
        """A rule that may not hold for good denies no turn, unless the gang is lost without it."""
        doubt = next((stage.doubt for stage in self.stages if stage.doubt), None)
        if never.reason not in (*_RULES, Reason.NO_DOMAIN):
            return never
        if doubt:
            shapes = tuple(
                (replace(shape, rules=tuple(rule for rule in shape.rules if not rule.doubt)), count)
                for shape, count in self._gang.shapes
            )
            certain = self._snapshot.derive(_explain, replace(self._gang, shapes=shapes)).obstacle
            return certain if certain and _is_never(certain) else never.doubted(doubt)
        if len(self._anchors) > 1:
            return never.doubted("it may fit once some of the pods that it must be near have ended")
        return never

    def _picks(self) -> list[FirstPodPicks]:
        """The rules by which several of its pods must follow the first, those of all pods first."""
        counts = Counter[FirstPodPicks]()
        for shape, count in self._gang.shapes:
            counts.update({rule.picks: count for rule in shape.rules if rule.picks})
        size = sum(count for _, count in self._gang.shapes)
        shared = ((picks, count) for picks, count in counts.most_common() if count > 1)
        return [picks if count == size else replace(picks, domains=None) for picks, count in shared]

    def _in_one_domain(
        self, domains: Domains, reason: Reason, fix: str, nodes: Names
    ) -> tuple[Explanation | None, bool]:
        """What keeps it out of every domain, and whether each that takes one pod takes them all."""
        snapshot, demands = self._snapshot, self.stages[-1].demands
        staying, level = self._own | self._anchors, domains.level
        every = [packing.within(demands, each) for each in domains.nodes if each & nodes]
        possible = [each for each in every if packing.fit_when_empty(each, staying, snapshot)]
        if not possible:
            widest = sorted(every, key=lambda each: -sum(len(d.nodes) for d in each))[:1]
            called = f"the largest {level} domain"
            numbers = tuple(shortages.scarcest(each, snapshot, called) for each in widest)
            never = Explanation(reason, fix, numbers=numbers, outlook=Outlook.NEVER)
            if not all(packing.cannot_fit(each, staying, snapshot) for each in every):
                never = never.doubted(_GREEDY)
            return self._doubted(never), False
        any_will_do = len(possible) == len(every)
        if any(packing.fit_now(each, snapshot) for each in possible):
            return None, any_will_do
        nearest = min(possible, key=lambda each: packing.cost(self._must_end(each)))
        found = self._waiting(nearest)
        if found and packing.fit_now(demands, snapshot):
            numbers = (shortages.scarcest(nearest, snapshot, f"the emptiest {level} domain"),)
            found = replace(found, reason=reason, fix=fix, numbers=numbers)
        return found, any_will_do

    def _must_end(self, demands: Sequence[Demand]) -> list[Tenant] | None:
        return packing.must_end(demands, self._own | self._anchors, self._snapshot, self._ended)

    def _waiting(self, demands: Sequence[Demand]) -> Explanation | None:
        """The first rule under which the gang does not fit now, and who must end for `demands`."""
        snapshot = self._snapshot
        if (ending := self._must_end(demands)) == []:
            return None
        earlier = (s for s in self.stages[:-1] if not packing.fit_now(s.demands, snapshot))
        stage = next(earlier, self.stages[-1])
        holders = tuple(pod for tenant in ending or () for pod in tenant.pods)
        by_room = stage.reason not in (Reason.HOST_PORT, Reason.ANTI_AFFINITY)
        numbers = (shortages.scarcest(stage.demands, snapshot),) if by_room else ()
        return Explanation(stage.reason, stage.fix, numbers=numbers, holders=holders)
