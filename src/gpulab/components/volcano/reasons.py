"""Why Volcano has not placed a PodGroup's pods, in a queue or in its tree of HyperNodes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from gpulab.components import kube_scheduler
from gpulab.components.volcano.api import HYPER_NODE, POD_GROUP, QUEUE, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.kube.objects import (
    NODE,
    Kind,
    annotations_of,
    condition,
    deleting,
    is_true,
    labels,
    name,
    namespace,
)
from gpulab.observe import exclusions, fit, members, placement, selectors
from gpulab.observe.explanation import Explanation, amount, figure, merge_patch, number
from gpulab.observe.fit import Domains
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Refusal, reason_in

#: Why a PodGroup is kept Pending, and so gets no pods.
_NOT_ENQUEUED = (
    ("queue resource quota insufficient", Reason.QUOTA_IN_USE),
    ("resource quota insufficient, requested", Reason.RESOURCE_QUOTA),
    ("resource in cluster is overused", Reason.NODES_FULL),
)
_PIPELINED = re.compile(r"assigned to (\S+), once resource is released")
_ZERO = Decimal(0)


def required_domains(group: Obj, snapshot: Snapshot) -> Domains | None:
    """Where a PodGroup with a hard network topology may go."""
    wanted = group["spec"].get("networkTopology") or {}
    tiers = {h["spec"].get("tierName"): h["spec"]["tier"] for h in snapshot.all(HYPER_NODE)}
    tier = wanted.get("highestTierAllowed") or tiers.get(wanted.get("highestTierName", ""))
    # Above the highest HyperNode, Volcano adds one of its own with every node.
    if wanted.get("mode", "hard") != "hard" or not tier or tier > max(tiers.values(), default=0):
        return None
    return snapshot.derive(_domains, tier)


def _domains(snapshot: Snapshot, tier: int) -> Domains:
    low_enough = (each for each in snapshot.all(HYPER_NODE) if each["spec"]["tier"] <= tier)
    return Domains(f"tier {tier}", tuple(_nodes(each, snapshot) for each in low_enough))


def _nodes(hyper_node: Obj, snapshot: Snapshot) -> frozenset[str]:
    found: set[str] = set()
    for member in hyper_node["spec"].get("members") or ():
        selector = member["selector"]
        if member["type"] == "Node":
            found.update(name(node) for node in snapshot.all(NODE) if _picks(selector, node))
            continue
        child = snapshot.get(HYPER_NODE, dig(selector, "exactMatch", "name"))
        if child and child["spec"]["tier"] < hyper_node["spec"]["tier"]:
            found |= _nodes(child, snapshot)
    return frozenset(found)


def _picks(selector: Obj, node: Obj) -> bool:
    if pattern := dig(selector, "regexMatch", "pattern"):
        try:
            return bool(re.search(pattern, name(node)))
        except re.error:  # Go's syntax is not quite Python's
            return False
    by_name: bool = dig(selector, "exactMatch", "name") == name(node)
    return by_name or selectors.selects(selector.get("labelMatch"), labels(node))


def templates(root: Obj) -> list[tuple[Obj, int]]:
    """The pods that a Volcano Job needs in order to start."""
    if Kind.of(root) != VOLCANO_JOB:
        return []
    found, left = [], root["spec"].get("minAvailable", 1)
    for task in root["spec"]["tasks"]:
        count = min(left, task.get("replicas", 0))
        metadata = (task["template"].get("metadata") or {}) | {"namespace": namespace(root)}
        found.append((task["template"] | {"metadata": metadata}, count))
        left -= count
    return found


def refusal(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    return _not_enqueued(group, gang, snapshot) or _not_placed(group, gang, snapshot)


def _not_enqueued(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    """With the scheduler down a PodGroup is Pending too, so only its event counts."""
    if dig(group, "status", "phase") != "Pending":
        return None
    events = (each for each in snapshot.events(group) if each.get("reason") == "Unschedulable")
    messages = [event.get("message", "") for event in events]
    if messages and (closed := _closed(group, snapshot)):
        return Refusal("volcano", closed, messages[-1], inferred=True)
    for message in reversed(messages):
        if (said := reason_in(message, _NOT_ENQUEUED)) is Reason.RESOURCE_QUOTA:
            fix = f"raise the ResourceQuota of namespace {namespace(group)}"
            return Refusal("volcano", Explanation(said, fix), message)
        if said is not Reason.UNEXPLAINED:
            asked = _of_nodes(group["spec"].get("minResources", {}))
            waiting = [(pod, 1) for pod in members.members(group, gang.pods).needed]
            by_nodes = exclusions.unknown_resource(asked, snapshot) or fit.explain(
                waiting or templates(gang.root), snapshot, required_domains(group, snapshot)
            )
            # Its words for a queue's capability and for the cluster's size are the same.
            by_queue = _over_capability(group, asked, snapshot, enqueueing=True)
            derived = _decisive(by_queue, by_nodes)
            refusal = Refusal.of("volcano", message, Explanation(said), derived)
            return replace(refusal, inferred=refusal.cause is not said.family)
    return None


def _of_nodes(minimum: Obj) -> Resources:
    """A PodGroup's minimum also has the names by which a ResourceQuota counts its pods."""
    prefixes = ("count/", "requests.", "limits.")
    return resources.parse({key: n for key, n in minimum.items() if not key.startswith(prefixes)})


def _not_placed(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    # Of a gang that does not fit, only the first pod that found no room is marked as refused.
    found = members.members(group, gang.pods)
    if not (refused := [pod for pod in found.waiting if placement.was_refused(pod)]):
        return None
    texts = [condition(pod, "PodScheduled").get("message", "") for pod in refused]
    message = next((text for text in texts if "nodes are" in text), texts[0])
    if why := _closed(group, snapshot) or members.incomplete(group, found, gang):
        return Refusal("volcano", why, message, inferred=True)
    if found.count < found.minimum:
        return None  # its other pods are still to come
    domains = None if found.placed else required_domains(group, snapshot)
    by_nodes = fit.explain(((pod, 1) for pod in found.needed), snapshot, domains, found.staying)
    asked = resources.total(map(resources.requests, found.needed))
    derived = _decisive(by_nodes, _over_capability(group, asked, snapshot, enqueueing=False))
    stated = kube_scheduler.stated(reason_in(message, kube_scheduler.PHRASES))
    promised = filter(None, map(promised_node, refused))
    passing = any(derived is None or is_making_room(node, snapshot) for node in promised)
    return Refusal.of("volcano", message, stated, derived, passing)


def promised_node(pod: Obj) -> str | None:
    """Where Volcano would put a pod after evictions. It also says so of those that it gave up."""
    found = _PIPELINED.search(condition(pod, "PodScheduled").get("message", ""))
    return found[1] if found else None


def is_making_room(node: str | None, snapshot: Snapshot) -> bool:
    there = snapshot.derive(placement.pods_by_node).get(node or "", ())
    return any(deleting(pod) or is_true(pod, "DisruptionTarget") for pod in there)


def _decisive(*found: Explanation | None) -> Explanation | None:
    """The first that waiting will not end, or else the first."""

    def passes(each: Explanation) -> bool:
        return (each.outlook or each.reason.outlook) is Outlook.TURN

    return min(filter(None, found), key=passes, default=None)


def _lineage(group: Obj, snapshot: Snapshot) -> list[Obj]:
    """A PodGroup's queue, then each of the queue's ancestors below the root."""
    found, called = list[Obj](), group["spec"].get("queue")
    while called != "root" and (queue := snapshot.get(QUEUE, called)) and queue not in found:
        found.append(queue)
        called = dig(queue, "spec", "parent")
    return found


def _closed(group: Obj, snapshot: Snapshot) -> Explanation | None:
    queue = snapshot.get(QUEUE, group["spec"].get("queue"))
    if queue is None or dig(queue, "status", "state") not in ("Closed", "Closing"):
        return None
    command = f"vcctl queue operate --action open --name {name(queue)}"
    return Explanation(Reason.QUEUE_STOPPED, f"open Queue {name(queue)}", command)


def _over_capability(
    group: Obj, asked: Resources, snapshot: Snapshot, enqueueing: bool
) -> Explanation | None:
    found = []
    for queue in _lineage(group, snapshot):
        holding = snapshot.derive(_holding, name(queue), enqueueing)
        taken = resources.total(held for _, held in holding)
        capability = resources.parse(dig(queue, "spec", "capability", default={}))
        for resource, asks in asked.items():
            used, left = taken.get(resource, _ZERO), _unguaranteed(queue, resource, snapshot)
            bounds = [each for each in (capability.get(resource), left) if each is not None]
            if not bounds or used + asks <= (limit := min(bounds)):
                continue
            total = used + asks
            if limit == capability.get(resource):
                called = "capability"
                fix = f"raise the capability of Queue {name(queue)} to {amount(resource, total)}"
                command = merge_patch(queue, capability={resource: number(resource, total)})
            else:
                called, command = "the other queues' guarantees leave", None
                fix = f"lower the other queues' guarantees by {amount(resource, total - limit)}"
            numbers = (
                figure(f"Queue {name(queue)}", resource, asks, used, limit, limit_name=called),
            )
            if asks > limit:
                found.append(Explanation(Reason.QUOTA_TOO_SMALL, fix, command, numbers))
            else:
                holders = placement.holders_covering(holding, {resource: total - limit})
                found.append(Explanation(Reason.QUOTA_IN_USE, fix, command, numbers, holders))
    return _decisive(*found)


def _unguaranteed(queue: Obj, resource: str, snapshot: Snapshot) -> Decimal | None:
    """What the guarantees of its siblings leave of the cluster, if they have any."""

    def parent(each: Obj) -> str:
        return str(dig(each, "spec", "parent") or "root")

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


def _holding(snapshot: Snapshot, queue: str, enqueueing: bool) -> Sequence[tuple[Obj, Resources]]:
    """What counts against a queue: placed pods and, to enqueue, the enqueued groups' minimums."""
    groups = [
        group
        for group in snapshot.all(POD_GROUP.kind)
        if queue in map(name, _lineage(group, snapshot))
    ]
    groups.sort(key=lambda group: group["metadata"]["creationTimestamp"])
    placed = snapshot.derive(_placed_by_group)

    def held() -> Iterator[tuple[Obj, Resources]]:
        for group in groups:
            if pods := placed.get((namespace(group), name(group))):
                yield group, resources.total(map(resources.requests, pods))
            elif enqueueing and dig(group, "status", "phase") == "Inqueue":
                yield group, _of_nodes(group["spec"].get("minResources", {}))

    return list(held())


def _placed_by_group(snapshot: Snapshot) -> dict[tuple[str | None, str], list[Obj]]:
    found: dict[tuple[str | None, str], list[Obj]] = {}
    for pods in snapshot.derive(placement.pods_by_node).values():
        for pod in pods:
            if group := annotations_of(pod).get(POD_GROUP.group_key or ""):
                found.setdefault((namespace(pod), group), []).append(pod)
    return found
