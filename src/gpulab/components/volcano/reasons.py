"""Why Volcano has not placed a PodGroup's pods, in a queue or in its tree of HyperNodes."""

import re
from dataclasses import replace

from gpulab.components import kube_scheduler
from gpulab.components.volcano import quota
from gpulab.components.volcano.api import HYPER_NODE, POD_GROUP, QUEUE, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.kube.objects import (
    NODE,
    POD,
    Kind,
    annotations_of,
    condition,
    labels,
    name,
    namespace,
)
from gpulab.observe import claims, exclusions, fit, members, placement, selectors, unevaluated
from gpulab.observe.explanation import Explanation
from gpulab.observe.holders import top_owner
from gpulab.observe.members import Members
from gpulab.observe.nodes import Nodes
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Domains, Gang, NodeRule, Refusal, Request, reason_in

#: Why a PodGroup is kept Pending, and so gets no pods.
_NOT_ENQUEUED = (
    ("queue resource quota insufficient", Reason.QUOTA_IN_USE),
    ("resource quota insufficient, requested", Reason.RESOURCE_QUOTA),
    ("resource in cluster is overused", Reason.NODES_FULL),
)
_PIPELINED = re.compile(r"assigned to (\S+), once resource is released")
_GROUP_KEY = POD_GROUP.group_key or ""
_UNBOUND = "its claim needs a volume that exists, and Volcano may leave such a pod unplaced"
_TASK = "volcano.sh/task-spec"
_NODE_GROUP = "volcano.sh/nodegroup-name"
#: A message has these words once Volcano has looked at the nodes.
_TALLY = "nodes are unavailable"
_PHRASES = (
    *kube_scheduler.AFTER_RESOURCES,
    ("node group", Reason.QUEUE_NODES),
    *kube_scheduler.PHRASES,
)
_STATUS = "(?:Pending|Allocated|Pipelined|Binding|Bound|Running|Releasing|Succeeded|Failed)"
_VOCABULARY = unevaluated.vocabulary(
    r"pod group is (?:not )?ready",
    rf"(?:{_STATUS}|minAvailable|Unschedulable|Schedulable)(?=[,;:.]|$)",
    r"Origin reason is(?: [\w.-]+)?:",
    r"In hyperNode \S+:",
    r"Pod \S+ can possibly be assigned to \S+, once (?:resource is released and )?minAvailable "
    r"is satisfied",
    r"Task \S+ with role spec \S* has already predicated failed, skip",
    r"node\(s\) (?:pod number exceeded|resource fit failed)",
    r"node (?:group affinity not specified|group label not found"
    r"|does not satisfy the node group affinity)",
    *kube_scheduler.EVALUATED,
)
_GROUP_FIELDS = {
    "networkTopology": unevaluated.known("mode highestTierAllowed highestTierName")
} | unevaluated.known("minMember minTaskMember queue priorityClassName minResources")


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
        metadata: Obj = (task["template"].get("metadata") or {}) | {"namespace": namespace(root)}
        added = {"volcano.sh/job-name": name(root), _TASK: task.get("name", "")}
        metadata["labels"] = (metadata.get("labels") or {}) | added
        found.append((task["template"] | {"metadata": metadata}, count))
        left -= count
    return found


def refusal(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    return _not_enqueued(group, snapshot) or _not_placed(group, gang, snapshot)


def _not_enqueued(group: Obj, snapshot: Snapshot) -> Refusal | None:
    """With the scheduler down a PodGroup is Pending too, so only its event counts."""
    if dig(group, "status", "phase") != "Pending":
        return None
    events = (each for each in snapshot.events(group) if each.get("reason") == "Unschedulable")
    messages = [event.get("message", "") for event in events]
    if messages and (why := _closed(group, snapshot) or _parent_queue(group, snapshot)):
        return Refusal("volcano", why, messages[-1], inferred=True)
    for message in reversed(messages):
        if (said := reason_in(message, _NOT_ENQUEUED)) is Reason.RESOURCE_QUOTA:
            fix = f"raise the ResourceQuota of namespace {namespace(group)}"
            return Refusal("volcano", Explanation(said, fix).doubted(), message)
        if said is not Reason.UNEXPLAINED:
            # Its words for a queue's capability and for the cluster's size are the same.
            return Refusal("volcano", Explanation(said), message, stated_only=True)
    stalled = snapshot.derive(_stalled) if messages else None
    return Refusal("volcano", stalled, messages[-1], inferred=True) if stalled else None


def _not_placed(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    # Of a gang that does not fit, only the first pod that found no room is marked as refused.
    found = _members(group, gang)
    if not (refused := [pod for pod in found.waiting if placement.was_refused(pod)]):
        return None
    texts = [condition(pod, "PodScheduled").get("message", "") for pod in refused]
    message = next((text for text in texts if _TALLY in text), texts[0])
    why = _closed(group, snapshot) or members.incomplete(group, _GROUP_KEY, found, gang)
    if not why and _TALLY not in message:
        why = _parent_queue(group, snapshot) or snapshot.derive(_stalled)
    if why:
        return Refusal("volcano", why, message, inferred=True)
    if found.count < found.minimum:
        return None  # its other pods are still to come
    stated = kube_scheduler.at_nodes(
        "volcano", message, found.needed, snapshot, _PHRASES, _VOCABULARY
    )
    promised = list(filter(None, map(promised_node, refused)))
    fits = promised and not fit.explain(request(group, gang, snapshot), snapshot).obstacle
    passing = bool(fits) or any(placement.is_making_room(node, snapshot) for node in promised)
    return replace(stated, transient=passing)


def _members(group: Obj, gang: Gang) -> Members:
    """The tasks' own minimums count only where they add up to no more than the group's."""
    of_tasks = group["spec"].get("minTaskMember") or {}
    counts = sum(of_tasks.values()) <= group["spec"].get("minMember", 1)
    return members.members(group, gang.pods, _TASK, of_tasks if counts else {})


def promised_node(pod: Obj) -> str | None:
    """Where Volcano would put a pod after evictions. It also says so of those that it gave up."""
    found = _PIPELINED.search(condition(pod, "PodScheduled").get("message", ""))
    return found[1] if found else None


def request(group: Obj, gang: Gang, snapshot: Snapshot) -> Request:
    """What Volcano asks of the pods that a PodGroup needs next, or else of those it would have."""
    found, spec = _members(group, gang), group["spec"]
    pods = [(pod, 1) for pod in found.needed]
    if found.count < found.minimum and not found.placed:
        pods = templates(gang.root) or pods
    asked: Resources = resources.total(
        {resource: n * count for resource, n in resources.requests(pod).items()}
        for pod, count in pods
    )
    if enqueueing := dig(group, "status", "phase") == "Pending":
        asked = {**asked, **quota.minimum_resources(group)}
    bounds = [*quota.bounds(group, asked, top_owner(gang.root, snapshot), snapshot, enqueueing)]
    bounds += filter(None, [None if pods else exclusions.unknown_resource(asked, snapshot)])
    unknown = [f"the PodGroup's field {path}" for path in unevaluated.fields(spec, _GROUP_FIELDS)]
    if not pods:
        unknown.append("its pods, which do not exist yet")
    if len(spec.get("minTaskMember") or ()) > 1 and not gang.pods and found.minimum < gang.size:
        unknown.append("the PodGroup's minTaskMember")
    if not quota.lineage(group, snapshot):
        unknown.append(f"Queue {spec.get('queue')}, which was not read")
    unbound = claims.any_awaits_binding((pod for pod, _ in pods), namespace(group), snapshot)
    return Request(
        pods,
        None if found.placed else required_domains(group, snapshot),
        _node_groups(group, snapshot),
        tuple(bounds),
        unevaluated=tuple(unknown),
        doubt=_UNBOUND if unbound else None,
        no_preemption=quota.no_preemption(group, snapshot),
    )


def _closed(group: Obj, snapshot: Snapshot) -> Explanation | None:
    queue = snapshot.get(QUEUE, group["spec"].get("queue"))
    if queue is None or dig(queue, "status", "state") not in ("Closed", "Closing"):
        return None
    command = f"vcctl queue operate --action open --name {name(queue)}"
    return Explanation(Reason.QUEUE_STOPPED, f"open Queue {name(queue)}", command)


def _parent_queue(group: Obj, snapshot: Snapshot) -> Explanation | None:
    """For a PodGroup that Volcano has passed over. With no hierarchy, it tries any queue's."""
    queue = group["spec"].get("queue")
    below = snapshot.derive(quota.children).get(queue)
    if not below or snapshot.derive(_said_of_any_pod, _TALLY):
        return None
    return members.parent_queue(queue, below)


def _stalled(snapshot: Snapshot) -> Explanation | None:
    """While a PodGroup is in a queue that has children, the capacity plugin places none at all."""
    for group in snapshot.all(POD_GROUP.kind):
        if dig(group, "status", "phase") != "Completed" and _parent_queue(group, snapshot):
            other = f"PodGroup {namespace(group)}/{name(group)}"
            note = f"Volcano places nothing while {other} is in a queue that has children"
            fix, notes = f"move {other} to another queue", (note,)
            return Explanation(Reason.PARENT_QUEUE, fix, None, (), (group,), Outlook.TURN, notes)
    return None


def _said_of_any_pod(snapshot: Snapshot, words: str) -> bool:
    """Volcano writes its refusals again in each cycle, so they show how it is configured now."""
    pods = (pod for pod in snapshot.all(POD) if _GROUP_KEY in annotations_of(pod))
    refused = filter(placement.was_refused, pods)
    return any(words in condition(pod, "PodScheduled").get("message", "") for pod in refused)


def _node_groups(group: Obj, snapshot: Snapshot) -> NodeRule | None:
    """The nodes that the nodegroup plugin gives a queue. Only a refusal shows that it is on."""
    stated = (dig(queue, "spec", "affinity") for queue in quota.lineage(group, snapshot))
    affinity, nodes = next(filter(None, stated), None), snapshot.derive(Nodes)
    is_on = snapshot.derive(_said_of_any_pod, "node group")
    if not affinity and not is_on:
        return None

    def named(rule: str, *strengths: str) -> set[str]:
        keys = (f"{strength}DuringSchedulingIgnoredDuringExecution" for strength in strengths)
        return {each for key in keys for each in dig(affinity, rule, key, default=[])}

    groups = named("nodeGroupAffinity", "required", "preferred")
    groups -= named("nodeGroupAntiAffinity", "required")
    groups |= named("nodeGroupAntiAffinity", "preferred")
    allowed = nodes.labelled(_NODE_GROUP, groups)
    if not affinity:  # it has the nodes with no group, unless the plugin is strict
        ungrouped = nodes.all - nodes.labelled(_NODE_GROUP)
        allowed = allowed if snapshot.derive(_is_strict) else ungrouped
    fix = f"add a node group that it fits to the affinity of Queue {group['spec'].get('queue')}"
    doubt = None if is_on else "gpulab cannot see whether Volcano's nodegroup plugin is on"
    return NodeRule(Reason.QUEUE_NODES, allowed, fix, doubt)


def _is_strict(snapshot: Snapshot) -> bool:
    """Whether the nodegroup plugin has refused a node with no group to a queue with no affinity."""
    for pod in filter(placement.was_refused, snapshot.all(POD)):
        if "node group label not found" in condition(pod, "PodScheduled").get("message", ""):
            group = snapshot.get(
                POD_GROUP.kind, annotations_of(pod).get(_GROUP_KEY), namespace(pod)
            )
            queues = quota.lineage(group, snapshot) if group else []
            if queues and not any(dig(queue, "spec", "affinity") for queue in queues):
                return True
    return False
