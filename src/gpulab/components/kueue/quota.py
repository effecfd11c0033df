"""The arithmetic of Kueue's quotas: what a ClusterQueue has, uses and may borrow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from math import inf

from gpulab.components.kueue import api
from gpulab.components.kueue.api import (
    CLUSTER_QUEUE,
    COHORT,
    RESOURCE_FLAVOR,
    WORKLOAD,
    FlavorResource,
)
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import Resources, quantity, shortfall
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import is_true, name
from gpulab.observe import placement
from gpulab.observe.explanation import Explanation, amount, figure, json_patch, number
from gpulab.observe.holders import Holdings, top_owner
from gpulab.observe.nodes import Names, Nodes
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Flavor, Queue
from gpulab.support.text import some

_ZERO = Decimal(0)


@dataclass
class QuotaNode:
    """One flavor of one resource, in one ClusterQueue or cohort."""

    name: str
    nominal: Decimal
    borrowing_limit: Decimal | None
    lending_limit: Decimal | None
    #: A ClusterQueue's own Workloads, oldest first, with what each holds.
    holders: list[tuple[Obj, Decimal]]
    parent: QuotaNode | None = field(default=None, repr=False, compare=False)
    children: list[QuotaNode] = field(default_factory=list)

    @property
    def total(self) -> Decimal:
        """Its own quota, and all that its children lend."""
        return self.nominal + sum(child.total - child.kept for child in self.children)

    @property
    def kept(self) -> Decimal:
        """What it never lends."""
        return _ZERO if self.lending_limit is None else max(_ZERO, self.total - self.lending_limit)

    @cached_property
    def used(self) -> Decimal:
        """Read it only once the tree is whole."""
        shared = (max(_ZERO, child.used - child.kept) for child in self.children)
        return sum((held for _, held in self.holders), _ZERO) + sum(shared)

    def available(self, when_idle: bool = False) -> Decimal:
        used = _ZERO if when_idle else self.used
        if self.parent is None:
            return self.total - used
        above = self.parent.available(when_idle)
        if self.borrowing_limit is not None:
            above = min(above, self.total - max(self.kept, used) + self.borrowing_limit)
        return max(_ZERO, self.kept - used) + above

    @cached_property
    def free(self) -> Decimal:
        return self.available()

    @cached_property
    def ceiling(self) -> Decimal:
        """The most that it can have, with all that it may borrow."""
        return self.available(when_idle=True)

    @cached_property
    def lowest_priority(self) -> float:
        return min((each["spec"].get("priority", 0) for each, _ in self.holders), default=inf)

    def tree(self) -> Iterator[QuotaNode]:
        yield self
        for child in self.children:
            yield from child.tree()

    @property
    def root(self) -> QuotaNode:
        return self.parent.root if self.parent else self


def quotas(owner: Obj | None) -> dict[FlavorResource, tuple[str, Obj]]:
    """Each quota of a ClusterQueue or Cohort, with its path in that object."""
    return {
        (flavor["name"], entry["name"]): (
            f"/spec/resourceGroups/{g}/flavors/{f}/resources/{r}",
            entry,
        )
        for g, group in enumerate(dig(owner, "spec", "resourceGroups", default=[]))
        for f, flavor in enumerate(group["flavors"])
        for r, entry in enumerate(flavor["resources"])
    }


def _holders(snapshot: Snapshot) -> dict[tuple[str, FlavorResource], list[tuple[Obj, Decimal]]]:
    # A ClusterQueue's status has the sums too, but a second late: enough to contradict a map.
    found: dict[tuple[str, FlavorResource], list[tuple[Obj, Decimal]]] = {}
    holding = filter(api.holds_quota, snapshot.all(WORKLOAD))
    for workload in sorted(holding, key=lambda each: each["metadata"]["creationTimestamp"]):
        queue = workload["status"]["admission"]["clusterQueue"]
        for key, held in api.reserved(workload).items():
            found.setdefault((queue, key), []).append((workload, held))
    return found


def quota_tree(snapshot: Snapshot, key: FlavorResource) -> dict[str, QuotaNode]:
    """Each ClusterQueue's node, linked to those of its cohorts."""
    cohorts: dict[str, QuotaNode] = {}

    def opened(called: str, owner: Obj | None, holders: list[tuple[Obj, Decimal]]) -> QuotaNode:
        _, entry = quotas(owner).get(key, ("", {}))
        limits = (entry.get(limit) for limit in ("borrowingLimit", "lendingLimit"))
        borrowing, lending = (None if each is None else quantity(each) for each in limits)
        return QuotaNode(
            called, quantity(entry.get("nominalQuota", 0)), borrowing, lending, holders
        )

    def link(node: QuotaNode, above: str | None) -> None:
        if above and above not in cohorts:
            owner = snapshot.get(COHORT, above)  # a cohort needs no object
            cohorts[above] = opened(above, owner, [])
            link(cohorts[above], dig(owner, "spec", "parentName"))
        if above and cohorts[above].root is not node:  # Kueue refuses a cycle
            node.parent = cohorts[above]
            node.parent.children.append(node)

    found = {}
    for queue in snapshot.all(CLUSTER_QUEUE):
        holders = snapshot.derive(_holders).get((name(queue), key), [])
        found[name(queue)] = opened(name(queue), queue, holders)
        link(found[name(queue)], queue["spec"].get("cohortName") or queue["spec"].get("cohort"))
    return found


def waiting(snapshot: Snapshot) -> dict[str, list[Obj]]:
    """For each ClusterQueue, the active Workloads that wait for its quota."""
    found: dict[str, list[Obj]] = {}
    for workload in snapshot.all(WORKLOAD):
        is_over = is_true(workload, "QuotaReserved") or is_true(workload, "Finished")
        if not is_over and workload["spec"].get("active") is not False:
            for queue in api.queues_of(workload, snapshot)[1:]:
                found.setdefault(name(queue), []).append(workload)
    return found


def cohort_of(queue: Obj, snapshot: Snapshot) -> list[Obj]:
    """The other ClusterQueues under the same root cohort."""
    tree = snapshot.derive(quota_tree, ("", ""))
    root = tree[name(queue)].root
    return [q for q in snapshot.all(CLUSTER_QUEUE) if q is not queue and tree[name(q)].root is root]


def nodes_of(flavor: str, snapshot: Snapshot) -> Names:
    return snapshot.derive(_nodes_of, flavor)


def _nodes_of(snapshot: Snapshot, flavor: str) -> Names:
    stated = dig(snapshot.get(RESOURCE_FLAVOR, flavor), "spec", "nodeLabels")
    return snapshot.derive(Nodes).selected({"nodeSelector": stated})


def _own(key: FlavorResource, queue: Obj, snapshot: Snapshot) -> QuotaNode:
    return snapshot.derive(quota_tree, key)[name(queue)]


def beyond_ceiling(flavor: str, wanted: Resources, queue: Obj, snapshot: Snapshot) -> Decimal:
    """The share of a request that a queue could not have of a flavor, though all else had ended."""
    ceilings = {r: _own((flavor, r), queue, snapshot).ceiling for r in wanted}
    return sum((n / wanted[r] for r, n in shortfall(wanted, ceilings).items()), _ZERO)


def has_some(flavor: str, wanted: Resources, queue: Obj, snapshot: Snapshot) -> bool:
    return all(_own((flavor, resource), queue, snapshot).ceiling for resource in wanted)


def lacking(
    usage: Mapping[FlavorResource, Decimal], workload: Obj, queue: Obj, snapshot: Snapshot
) -> list[Explanation]:
    """The quota that a Workload lacks for this usage now, as one explanation or none."""
    nodes = {key: _own(key, queue, snapshot) for key in usage}
    if not (short := {key: own for key, own in nodes.items() if usage[key] > own.free}):
        return []
    owner, numbers, holders, never = top_owner(workload, snapshot), [], list[Obj](), False
    for key, own in short.items():
        (flavor, resource), asks = key, usage[key]
        called = f"quota {number(resource, own.nominal)}, with borrowing"
        called = "quota" if own.ceiling == own.nominal else called
        source = f"ClusterQueue {own.name}"
        numbers.append(
            figure(source, resource, asks, own.used, own.ceiling, limit_name=called, flavor=flavor)
        )
        ours = snapshot.derive(_holdings, key, own.name, False)
        if asks + ours.of(owner) > own.ceiling:
            never = True
            continue
        if own.used + asks <= own.ceiling:  # so the rest of the cohort has what it lacks
            root, source = own.root, f"Cohort {own.root.name}"
            numbers.append(figure(source, resource, asks, root.used, root.total, flavor=flavor))
        # Only its own queue's Workloads can bring it under its borrowing limit.
        freed = sum((api.reserved(holder).get(key, _ZERO) for holder in holders), _ZERO)
        over_limit = _ZERO if own.borrowing_limit is None else own.used + asks - own.total
        chosen = ours.cheapest(over_limit - (own.borrowing_limit or 0) - freed, owner, holders)
        holders += (holder for holder, _ in chosen)
        missing = asks - own.free - freed - sum(held for _, held in chosen)
        anyone = snapshot.derive(_holdings, key, own.name, True)
        holders += (holder for holder, _ in anyone.cheapest(missing, owner, holders))
    fix, command = _raising(
        {key: usage[key] - own.free for key, own in short.items()}, queue, snapshot
    )
    if never and not fix:
        most = (
            amount(key[1], own.ceiling) for key, own in short.items() if usage[key] > own.ceiling
        )
        fix = f"ask for at most {some(most) or 'fewer replicas'}, or move quota from other queues"
    reason = Reason.QUOTA_TOO_SMALL if never else Reason.QUOTA_IN_USE
    return [Explanation(reason, fix, command, tuple(numbers), () if never else tuple(holders))]


def _holdings(snapshot: Snapshot, key: FlavorResource, queue: str, of_cohort: bool) -> Holdings:
    """What a queue's Workloads hold and, `of_cohort`, those of the queues that use shared quota."""
    own = snapshot.derive(quota_tree, key)[queue]
    others = (each for each in own.root.tree() if of_cohort and each.used > each.kept)
    nodes = [own, *(each for each in others if each is not own)]
    return Holdings((held for node in nodes for held in node.holders), snapshot)


def _raising(
    missing: Mapping[FlavorResource, Decimal], queue: Obj, snapshot: Snapshot
) -> tuple[str | None, str | None]:
    """The fix and the command that raise a quota, unless all quotas would then pass the nodes."""
    for key, more in missing.items():
        flavor, resource = key
        has = snapshot.derive(placement.totals, nodes_of(flavor, snapshot), resource)[0]
        if snapshot.derive(_promised, key) + more > has:
            return None, None
    raised = {key: _own(key, queue, snapshot).nominal + more for key, more in missing.items()}
    paths = quotas(queue)
    patch = [(f"{paths[key][0]}/nominalQuota", number(key[1], n)) for key, n in raised.items()]
    flavors = some(dict.fromkeys(flavor for flavor, _ in raised))
    totals = " and ".join(amount(resource, total) for (_, resource), total in raised.items())
    fix = f"raise the quota of ClusterQueue {name(queue)}, flavor {flavors}, to {totals}"
    # A Workload of another queue in the cohort could borrow the new quota first.
    contested = any(name(other) in snapshot.derive(waiting) for other in cohort_of(queue, snapshot))
    return fix, None if contested else json_patch(queue, patch)


def _promised(snapshot: Snapshot, key: FlavorResource) -> Decimal:
    owners = (*snapshot.all(CLUSTER_QUEUE), *snapshot.all(COHORT))
    entries = (quotas(owner).get(key, ("", {}))[1] for owner in owners)
    return sum((quantity(entry.get("nominalQuota", 0)) for entry in entries), _ZERO)


def no_preemption(
    usage: Mapping[FlavorResource, Decimal], workload: Obj, queue: Obj, snapshot: Snapshot
) -> str | None:
    """The policy of its ClusterQueue that spares Workloads which hold the quota that it lacks."""
    priority, policies = workload["spec"].get("priority", 0), queue["spec"].get("preemption") or {}

    def since(what: str, field: str) -> str:
        policy = f"preemption.{field}: {policies.get(field, 'Never')}"
        return f"it does not {what}, since ClusterQueue {name(queue)} has {policy}"

    for key, asks in usage.items():
        if asks <= (own := _own(key, queue, snapshot)).free:
            continue
        borrowers = [each for each in own.root.tree() if each.holders and each.used > each.nominal]
        reclaims = policies.get("reclaimWithinCohort", "Never")
        lower = any(each.lowest_priority < priority for each in borrowers)
        spares = reclaims == "Never" or (reclaims == "LowerPriority" and not lower)
        if borrowers and own.used + asks <= own.nominal and spares:
            return since("take back the quota that its queue lent", "reclaimWithinCohort")
        if (
            own.lowest_priority < priority
            and policies.get("withinClusterQueue", "Never") == "Never"
        ):
            return since("preempt workloads of lower priority", "withinClusterQueue")
    return None


def queues(snapshot: Snapshot) -> Iterator[Queue]:
    holders = snapshot.derive(_holders)
    for queue in snapshot.all(CLUSTER_QUEUE):
        keys = [*quotas(queue), *(key for owner, key in holders if owner == name(queue))]
        flavors = []
        for key in dict.fromkeys(key for key in keys if key[1] == GPU):
            own = snapshot.derive(quota_tree, key)[name(queue)]
            borrowed = max(_ZERO, own.used - own.nominal)
            flavors.append(Flavor(key[0], float(own.nominal), float(own.used), float(borrowed)))
        yield Queue(
            "kueue",
            name(queue),
            quota=sum(flavor.quota for flavor in flavors),
            used=sum(flavor.used for flavor in flavors),
            borrowed=sum(flavor.borrowed for flavor in flavors),
            flavors=tuple(flavors),
        )
