"""Why KAI has not placed a PodGroup's pods."""

from collections.abc import Iterator
from decimal import Decimal
from difflib import get_close_matches

from gpulab.components import kube_scheduler
from gpulab.components.kai import sharing
from gpulab.components.kai.api import POD_GROUP, QUEUE
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, annotations_of, condition, name, namespace
from gpulab.observe import fit, members, placement
from gpulab.observe.explanation import Explanation, amount, figure, merge_patch
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Refusal, reason_in
from gpulab.support.text import some

#: For each refusal by a queue: the bound in its spec, and what counts against that in its status.
_BOUNDS = {
    "OverLimit": ("limit", "allocated"),
    "NonPreemptibleOverQuota": ("quota", "allocatedNonPreemptible"),
}
#: For each resource, its key in a queue's spec, and its unit there: millicores, and megabytes.
_UNITS = {
    GPU: ("gpu", Decimal(1)),
    "cpu": ("cpu", Decimal("0.001")),
    "memory": ("memory", Decimal(10**6)),
}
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


def refusal(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    own = (pod for pod in gang.pods if annotations_of(pod).get("pod-group-name") == name(group))
    found = members.members(group, own)
    if incomplete := members.incomplete(group, found, gang):
        said = [event for event in snapshot.events(group) if event.get("reason") == "NotReady"]
        return Refusal("kai", incomplete, said[-1]["message"]) if said and found.waiting else None
    # The group's entry can outlast the wait, and then says nothing of a pod that came after it.
    if (pod := next(filter(placement.was_refused, found.waiting), None)) is None:
        return None
    if conditions := dig(group, "status", "schedulingConditions"):
        entries = conditions[-1].get("reasons") or [conditions[-1]]
    else:  # a group that has its minimum has no entry, and only its other pods say why they wait
        text = condition(pod, "PodScheduled").get("message", "")
        entries = [{"reason": text.partition(":")[0], "message": text}]
    message = " ".join(" ".join(entry.get("message", "") for entry in entries).split())
    for entry in entries:
        if entry.get("reason") == "QueueDoesNotExist":
            return Refusal("kai", _no_queue(group, snapshot), message)
        if entry.get("reason") in _BOUNDS:
            return Refusal("kai", _over_bound(entry, group, found.needed, snapshot), message)
    stated = kube_scheduler.stated(reason_in(message, _PHRASES))
    if stated.reason is Reason.NO_SUCH_TOPOLOGY:
        wanted = dig(group, "spec", "topologyConstraint", "topology", default="that it names")
        return Refusal("kai", Explanation(stated.reason, f"create Topology {wanted}"), message)
    level = dig(group, "spec", "topologyConstraint", "requiredTopologyLevel")
    domains = snapshot.derive(fit.domains_of, level) if level and not found.placed else None
    derived = fit.explain(((each, 1) for each in found.needed), snapshot, domains, found.staying)
    if stated.reason is Reason.FRACTIONS:
        stated = sharing.agents_not_ready()
    if sharing.asks_for_fraction(pod) and snapshot.all(NODE):
        # KAI names a node's agent only if the node has room, so a full cluster hides that cause.
        needs_agent = stated.reason is Reason.FRACTIONS or snapshot.derive(sharing.has_agents)
        no_room = sharing.no_room(pod, snapshot, needs_agent=needs_agent)
        no_agent = no_room is not None and no_room.reason is Reason.FRACTIONS
        if derived is None or (no_agent and derived.reason is Reason.NODES_FULL):
            derived = no_room
    return Refusal.of("kai", message, stated, derived)


def _no_queue(group: Obj, snapshot: Snapshot) -> Explanation:
    wanted = group["spec"].get("queue", "")
    if parent := dig(snapshot.get(QUEUE, wanted), "spec", "parentQueue"):
        return Explanation(Reason.NO_SUCH_QUEUE, f"create Queue {parent}, the parent of {wanted}")
    parents = {dig(queue, "spec", "parentQueue") for queue in snapshot.all(QUEUE)}
    leaves = sorted({*map(name, snapshot.all(QUEUE))} - parents)
    fix = f"create Queue {wanted}"
    if others := get_close_matches(wanted, leaves, n=1) or leaves:
        fix = f"name the queue {some(others, 'or')}, or {fix}"
    return Explanation(Reason.NO_SUCH_QUEUE, fix)


def _lineage(queue_name: str | None, snapshot: Snapshot) -> list[Obj]:
    """A queue, then each of its ancestors."""
    found: list[Obj] = []
    while (queue := snapshot.get(QUEUE, queue_name)) and queue not in found:
        found.append(queue)
        queue_name = dig(queue, "spec", "parentQueue")
    return found


def _over_bound(entry: Obj, group: Obj, needed: list[Obj], snapshot: Snapshot) -> Explanation:
    """The first queue of its lineage whose bound it could never meet, or else does not now."""
    bound, counted = _BOUNDS[entry["reason"]]
    asked = resources.total(map(resources.requests, needed))
    if stated := dig(entry, "details", "queueDetails", "podGroupRequestedResources"):
        asked |= resources.parse(stated)  # with its fractions
    found = []
    for queue in _lineage(group["spec"].get("queue"), snapshot):
        for resource, (key, unit) in _UNITS.items():
            limit = Decimal(str(dig(queue, "spec", "resources", key, bound, default=0))) * unit
            used = resources.quantity(dig(queue, "status", counted, resource, default=0))
            if (asks := asked.get(resource)) and 0 <= limit < used + asks:
                never, total = asks > limit, float((used + asks) / unit)
                holding = _holding(queue, snapshot, bound == "quota")
                fix = f"raise the {bound} of Queue {name(queue)} to {amount(resource, used + asks)}"
                found.append(
                    Explanation(
                        Reason.QUOTA_TOO_SMALL if never else Reason.QUOTA_IN_USE,
                        f"{fix}, or give it a preemptible priority" if bound == "quota" else fix,
                        merge_patch(queue, resources={key: {bound: total}}),
                        (
                            figure(
                                f"Queue {name(queue)}",
                                resource,
                                asks,
                                used,
                                limit,
                                limit_name=bound,
                            ),
                        ),
                        ()
                        if never
                        else placement.holders_covering(holding, {resource: used + asks - limit}),
                    )
                )
    never_first = sorted(found, key=lambda each: each.reason is not Reason.QUOTA_TOO_SMALL)
    return next(iter(never_first), Explanation(Reason.QUOTA_IN_USE))


def _holding(
    queue: Obj, snapshot: Snapshot, non_preemptible: bool
) -> Iterator[tuple[Obj, resources.Resources]]:
    """The PodGroups that count against a queue, oldest first."""
    counted = "allocatedNonPreemptible" if non_preemptible else "allocated"
    groups = snapshot.all(POD_GROUP.kind)
    for group in sorted(groups, key=lambda g: (g["metadata"]["creationTimestamp"], namespace(g))):
        held = dig(group, "status", "resourcesStatus", counted)
        if held and queue in _lineage(group["spec"].get("queue"), snapshot):
            yield group, resources.parse(held)
