"""The arithmetic of Kueue's quotas: what a ClusterQueue has, uses and may borrow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from gpulab.components.kueue import api
from gpulab.components.kueue.api import CLUSTER_QUEUE, COHORT, WORKLOAD, FlavorResource
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import quantity
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import name
from gpulab.observe import placement
from gpulab.observe.explanation import Explanation, amount, figure, json_patch, number
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Flavor, Queue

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


def lacking(
    workload: Obj, queue: Obj, flavors: list[str], snapshot: Snapshot
) -> Explanation | None:
    """The quota that it lacks in whichever of these flavors comes nearest. None if one has enough.

    With no `flavors`, all of the queue's are tried.
    """
    asked, worst = api.asked(workload), list[Explanation]()
    for group in queue["spec"].get("resourceGroups", []):
        wanted = {r: asked[r] for r in group["coveredResources"] if asked.get(r)}
        tried = [f["name"] for f in group["flavors"] if not flavors or f["name"] in flavors]
        found = [_in_flavor(wanted, queue, flavor, snapshot) for flavor in tried]
        if found and all(found):
            worst.append(min(filter(None, found), key=_never))
    return max(worst, key=_never, default=None)


def _never(found: Explanation) -> bool:
    return found.reason is Reason.QUOTA_TOO_SMALL


def _in_flavor(
    wanted: dict[str, Decimal], queue: Obj, flavor: str, snapshot: Snapshot
) -> Explanation | None:
    every = {r: snapshot.derive(quota_tree, (flavor, r))[name(queue)] for r in wanted}
    if not (short := {r: each for r, each in every.items() if wanted[r] > each.available()}):
        return None
    never = any(wanted[r] > each.available(when_idle=True) for r, each in short.items())
    numbers, holders, raised = [], list[Obj](), {}
    for resource, own in short.items():
        asks, ceiling = wanted[resource], own.available(when_idle=True)
        called = (
            "quota"
            if ceiling == own.nominal
            else f"quota {number(resource, own.nominal)}, with borrowing"
        )
        source = f"ClusterQueue {own.name}"
        numbers.append(
            figure(source, resource, asks, own.used, ceiling, limit_name=called, flavor=flavor)
        )
        missing, rivals = asks - own.available(), [own]
        if not never and own.used + asks <= ceiling:  # so the rest of the cohort has what it lacks
            root = own.root
            source = f"Cohort {root.name}"
            numbers.append(figure(source, resource, asks, root.used, root.total, flavor=flavor))
            others = sorted(root.tree(), key=lambda each: each.nominal - each.used)
            rivals += (each for each in others if each is not own)
        holding = ((holder, {resource: held}) for each in rivals for holder, held in each.holders)
        holders += placement.holders_covering(holding, {resource: missing})
        raised[resource] = own.nominal + missing
    paths = quotas(queue)
    patch = [(f"{paths[flavor, r][0]}/nominalQuota", number(r, n)) for r, n in raised.items()]
    totals = " and ".join(amount(resource, total) for resource, total in raised.items())
    return Explanation(
        Reason.QUOTA_TOO_SMALL if never else Reason.QUOTA_IN_USE,
        f"raise the quota of ClusterQueue {name(queue)}, flavor {flavor}, to {totals}",
        json_patch(queue, patch),
        tuple(numbers),
        () if never else tuple(holders),
    )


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
