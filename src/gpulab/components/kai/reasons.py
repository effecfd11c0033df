"""Why KAI has not placed a PodGroup's pods."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from gpulab.components import kube_scheduler
from gpulab.components.kai import quota, sharing
from gpulab.components.kai.api import CONFIG, POD_GROUP, QUEUE, TOPOLOGY
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.kube.objects import NODE, POD, annotations_of, condition, labels, name, namespace
from gpulab.observe import claims, fit, members, placement, unevaluated
from gpulab.observe.explanation import Explanation
from gpulab.observe.holders import top_owner
from gpulab.observe.nodes import Nodes
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Domains, Gang, NodeRule, Refusal, Request
from gpulab.support.text import some

_OVER_QUOTA = "NonPreemptibleOverQuota"
_BY_QUEUE = ("OverLimit", _OVER_QUOTA)
_UNBINDABLE = (
    "its claim needs a volume that exists, which KAI's chart gives its binder no right to bind"
)
_SUB_GROUP = "kai.scheduler/subgroup-name"
_NODE_POOL = "kai.scheduler/node-pool"
# "no nodes with enough resources" heads every message about nodes, so it says nothing.
_PHRASES = (
    ("Requested topology ", Reason.NO_SUCH_TOPOLOGY),
    ("couldn't be satisfied for", Reason.NO_DOMAIN),
    ("node-group(s) didn't", Reason.NO_DOMAIN),
    ("can allocate only", Reason.NO_DOMAIN),
    ("not ready for fractional GPU scheduling", Reason.FRACTIONS),
    ("is topped at", Reason.TOO_LARGE),
    ("No node in the ", Reason.TOO_LARGE),
    *kube_scheduler.AFTER_RESOURCES,
    ("didn't have enough", Reason.NODES_FULL),
    ("not enough resources in", Reason.NODES_FULL),
    *kube_scheduler.PHRASES,
)
_WORD = r"[\w./-]*\w"
_VOCABULARY = unevaluated.vocabulary(
    r"Node-Pool '[^']*':",
    r"PodSchedulingErrors:",
    r"Resources were not found for pod \S+ due to",
    r"Resources were found for \d+ pods while \d+ are required for gang scheduling",
    r"Resources were found for \d+ pods from all sub-groups while sub-group \S+ requires \d+ pods "
    r"for gang scheduling",
    r"Additional pods cannot be scheduled (?:in this sub-group )?due to",
    r"no nodes with enough resources were found",
    r"Not enough resources (?:for the workload|due to pod overhead resources)",
    r"Scheduling conditions were not met for pod \S+:",
    r"(?:MaxNodePoolResources|VolumeBinding|NodeAffinity|PodAffinity):",
    rf"The pod \S+ requires (?:{_WORD}: [\d.]*\d\w*(?: \(\w+\))?(?:, )?)+",
    rf"No node in the \S+ node-pool has {_WORD} resources",
    rf"Max {_WORD} resources available in a single node in the \S+ node-pool is topped at "
    r"[\d.]*\d(?: cores| GB)?",
    rf"node(?:-group)?\(s\) didn't have enough (?:resources|of mig profile): "
    rf"(?:GPU memory|CPU cores|{_WORD})",
    r"node-group \S+ can allocate only \d+ of \d+ required pods",
    r"topology \S+, requirement \S+ couldn't be satisfied for job <[^>]*>(?:, subgroup [\w.-]+)?",
    r"not enough resources in (?:the cluster|\S+) to allocate the job",
    r"node (?:is unschedulable|has \w+ condition)",
    r"node is not a gpu node or the gpu memory count on the node was not synced yet, "
    r"task: <[^>]*>, node: <[^>]*>",
    *kube_scheduler.EVALUATED,
)
_GROUP_FIELDS = {
    "topologyConstraint": unevaluated.known("topology requiredTopologyLevel preferredTopologyLevel")
} | unevaluated.known(
    "minMember queue priorityClassName preemptibility markUnschedulable schedulingBackoff "
    "preemptionDelay stalenessGracePeriod subGroups"
)


def refusal(group: Obj, gang: Gang, snapshot: Snapshot) -> tuple[Refusal, Request] | None:
    key = POD_GROUP.group_key or ""
    own = (pod for pod in gang.pods if annotations_of(pod).get(key) == name(group))
    parts = {each["name"]: each.get("minMember", 0) for each in group["spec"].get("subGroups", ())}
    found = members.members(group, own, _SUB_GROUP, parts)
    if incomplete := members.incomplete(group, key, found, gang):
        said = [event for event in snapshot.events(group) if event.get("reason") == "NotReady"]
        if not said or not found.waiting:
            return None
        request = request_of(group, [(pod, 1) for pod in found.waiting], gang, snapshot)
        return Refusal("kai", incomplete, said[-1]["message"]), request
    # The group's entry can outlast the wait, and then says nothing of a pod that came after it.
    pod = next(filter(placement.was_refused, found.waiting), None)
    if pod is None or found.count < found.minimum:
        return None
    if conditions := dig(group, "status", "schedulingConditions"):
        entries = conditions[-1].get("reasons") or [conditions[-1]]
    else:  # a group that has its minimum has no entry, and only its other pods say why they wait
        text = condition(pod, "PodScheduled").get("message", "")
        entries = [{"reason": text.partition(":")[0], "message": text}]
    message = " ".join(" ".join(entry.get("message", "") for entry in entries).split())
    by_queue: Obj = next((entry for entry in entries if entry.get("reason") in _BY_QUEUE), {})
    needed = [(each, 1) for each in found.needed]
    request = request_of(group, needed, gang, snapshot, by_queue, is_placed=bool(found.placed))
    if any(entry.get("reason") == "QueueDoesNotExist" for entry in entries):
        return Refusal("kai", _no_queue(group, snapshot), message), request
    if by_queue:
        # A queue's status trails its pods, so it may not show the cause yet.
        why = Explanation(Reason.QUOTA_IN_USE)
        bounds = request.bounds or (why.doubted("its queue's status shows room for it"),)
        return Refusal("kai", why, message, stated_only=True), replace(request, bounds=bounds)
    stated = kube_scheduler.at_nodes("kai", message, found.needed, snapshot, _PHRASES, _VOCABULARY)
    if stated.reason is Reason.NO_SUCH_TOPOLOGY:
        wanted = dig(group, "spec", "topologyConstraint", "topology", default="that it names")
        why = Explanation(stated.reason, f"create Topology {wanted}")
        return Refusal("kai", why, message), request
    return _with_fractions(stated, request, pod, snapshot)


def _with_fractions(
    stated: Refusal, request: Request, pod: Obj, snapshot: Snapshot
) -> tuple[Refusal, Request]:
    no_agent = stated.reason is Reason.FRACTIONS
    found = sharing.agents_not_ready() if no_agent else None
    if sharing.asks_for_fraction(pod) and snapshot.all(NODE):
        # KAI names a node's agent only if the node has room, so a full cluster hides that cause.
        needs_agent = no_agent or snapshot.derive(sharing.has_agents)
        found = sharing.no_room(pod, snapshot, needs_agent=needs_agent) or found
        if sum(count for _, count in request.pods) > 1:
            together = "how the fractions of its pods fit together"
            request = replace(request, unevaluated=(*request.unevaluated, together))
    if found and found.reason is Reason.FRACTIONS:
        return Refusal("kai", found, stated.message, inferred=not no_agent), request
    if not found:
        return stated, request
    # That is all KAI says of a request by memory which fits no GPU.
    unknown = tuple(words for words in stated.unevaluated if words != '"Unable to schedule pod"')
    return replace(stated, unevaluated=unknown), replace(request, bounds=(found, *request.bounds))


def request_of(
    group: Obj,
    pods: Sequence[tuple[Obj, int]],
    gang: Gang,
    snapshot: Snapshot,
    stated: Obj | None = None,
    is_placed: bool = False,
) -> Request:
    """What KAI asks of these pods of a PodGroup. `stated` is its queue's refusal, if any."""
    spec = group["spec"]
    asked: Resources = resources.total(
        {resource: n * count for resource, n in resources.requests(pod).items()}
        for pod, count in pods
    )
    if counted := dig(stated, "details", "queueDetails", "podGroupRequestedResources"):
        asked = {**asked, **resources.parse(counted)}  # with its fractions
    preemptible = dig(stated, "reason") != _OVER_QUOTA and quota.is_preemptible(group, snapshot)
    owner = top_owner(gang.root, snapshot)
    bounds = list(quota.bounds(spec.get("queue"), asked, preemptible, owner, snapshot))
    unknown = [f"the PodGroup's field {path}" for path in unevaluated.fields(spec, _GROUP_FIELDS)]
    if not _are_plain(spec.get("subGroups") or ()):
        unknown.append("the PodGroup's subGroups")
    if not snapshot.get(QUEUE, spec.get("queue")):
        unknown.append(f"Queue {spec.get('queue')}, which was not read")
    domains = _domains(spec.get("topologyConstraint") or {}, gang, is_placed, snapshot)
    if dig(spec, "topologyConstraint", "requiredTopologyLevel") and not domains:
        unknown.append(f"the topology level {spec['topologyConstraint']['requiredTopologyLevel']}")
    bounds = [*filter(None, [_parent_queue(group, snapshot)]), *bounds]
    unbound = claims.any_awaits_binding((pod for pod, _ in pods), namespace(gang.root), snapshot)
    if snapshot.derive(_is_failing_to_bind):
        bounds = [replace(each, command=None) for each in bounds]
    return Request(
        pods,
        domains,
        _node_pool(group, snapshot),
        tuple(sorted(bounds, key=lambda each: each.prospect is not Outlook.NEVER)),
        unevaluated=tuple(unknown),
        doubt=_UNBINDABLE if unbound else None,
        no_preemption=quota.no_preemption(group, snapshot),
    )


def _is_failing_to_bind(snapshot: Snapshot) -> bool:
    """KAI keeps room for a pod while it tries to bind it, and the pod does not show where."""
    waiting = filter(placement.is_unplaced, snapshot.all(POD))
    return any(condition(pod, "PodBound").get("status") == "False" for pod in waiting)


def _are_plain(sub_groups: Sequence[Obj]) -> bool:
    """Whether sub-groups state only their minimums, and no topology or choice among them."""
    plain: Obj = {"topologyConstraint": {}} | unevaluated.known("name parent minMember")
    return not any(unevaluated.fields(list(sub_groups), plain))


def _domains(constraint: Obj, gang: Gang, is_placed: bool, snapshot: Snapshot) -> Domains | None:
    """None also if the level is not known. From v0.17 on, it may be given by an alias."""
    level, topology = constraint.get("requiredTopologyLevel") or "", constraint.get("topology")
    levels = dig(snapshot.get(TOPOLOGY, topology), "spec", "levels", default=[])
    label = next((each["nodeLabel"] for each in levels if each.get("alias") == level), level)
    every = tuple(each["nodeLabel"] for each in levels)
    if not level or not (label in every or snapshot.derive(Nodes).labelled(label)):
        return None
    found = snapshot.derive(fit.domains_of, label, every)
    used = {pod["spec"].get("nodeName") for pod in gang.pods} if is_placed else None
    return replace(found, nodes=tuple(d for d in found.nodes if used is None or d & used))


def _node_pool(group: Obj, snapshot: Snapshot) -> NodeRule | None:
    """Each shard of the scheduler sees only the nodes and PodGroups with one value of a label."""
    keys = (dig(config, "spec", "global", "nodePoolLabelKey") for config in snapshot.all(CONFIG))
    key, nodes = next(filter(None, keys), _NODE_POOL), snapshot.derive(Nodes)
    pool, pools = labels(group).get(key), nodes.domains(key)
    if not pool and not pools:
        return None
    allowed = nodes.labelled(key, [pool]) if pool else nodes.all - nodes.labelled(key)
    others = some(sorted(pools.keys() - {pool}), "or")
    fix = f"label it {key}={others}" if others else f"drop its label {key}"
    return NodeRule(Reason.QUEUE_NODES, allowed, fix)


def _no_queue(group: Obj, snapshot: Snapshot) -> Explanation:
    wanted = group["spec"].get("queue", "")
    if parent := dig(snapshot.get(QUEUE, wanted), "spec", "parentQueue"):
        return Explanation(Reason.NO_SUCH_QUEUE, f"create Queue {parent}, the parent of {wanted}")
    leaves = sorted({*map(name, snapshot.all(QUEUE))} - snapshot.derive(quota.children).keys())
    fix = f"create Queue {wanted}"
    if others := get_close_matches(wanted, leaves, n=1) or leaves:
        fix = f"name the queue {some(others, 'or')}, or {fix}"
    return Explanation(Reason.NO_SUCH_QUEUE, fix)


def _parent_queue(group: Obj, snapshot: Snapshot) -> Explanation | None:
    """KAI passes over a queue that has children, and says only that it cannot schedule the pod."""
    queue = group["spec"].get("queue")
    below = snapshot.derive(quota.children).get(queue) if queue else None
    return members.parent_queue(queue, map(name, below)) if below else None
