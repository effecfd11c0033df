"""The ways in which Kueue could admit a Workload: the flavors for each pod set, and their nodes."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice, product

from gpulab.components import kube_scheduler
from gpulab.components.kueue import api, quota
from gpulab.components.kueue.api import RESOURCE_FLAVOR, TOPOLOGY, FlavorResource
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import Resources
from gpulab.kube.objects import name, namespace, tolerates
from gpulab.observe import fit, neighbours, selectors, unevaluated
from gpulab.observe.explanation import Explanation
from gpulab.observe.nodes import Names, Nodes
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Domains, NodeRule, Request
from gpulab.support.text import some

_MOST_ASSIGNMENTS = 32
_ASKS_FOR_TOPOLOGY = ("required", "preferred", "unconstrained", "podSetSliceRequiredTopology")
_TOPOLOGY_REQUEST = unevaluated.known(
    "required preferred unconstrained podIndexLabel subGroupIndexLabel subGroupCount "
    "podSetGroupName"
)
_WORKLOAD_FIELDS = {
    "podSets": {"topologyRequest": _TOPOLOGY_REQUEST}
    | unevaluated.known("name template count minCount")
} | unevaluated.known(
    "queueName priority priorityClassName priorityClassSource priorityClassRef active "
    "maximumExecutionTimeSeconds"
)
_BLIND = "Kueue picks its nodes with no regard to its volumes, host ports or pod affinity"


@dataclass(frozen=True)
class _Part:
    """What one pod set asks of one resource group. It takes one flavor for all of that."""

    pod_set: int
    wanted: Resources
    flavor: Obj


def requests(workload: Obj, queue: Obj, snapshot: Snapshot) -> list[Request]:
    """Each assignment of flavors that the quota could ever allow, or else the nearest one."""
    pod_sets = workload["spec"]["podSets"]
    whole = [each.get("count", 1) for each in pod_sets]
    least = [each.get("minCount") or count for each, count in zip(pod_sets, whole, strict=True)]
    found = _requests(workload, queue, least, snapshot)
    if least != whole and any(map(_is_possible, found)):
        # Under partial admission it may also be admitted with more pods than the nodes take.
        def at(more: int) -> list[Request]:
            counts = [min(low + more, high) for low, high in zip(least, whole, strict=True)]
            return list(filter(_is_possible, _requests(workload, queue, counts, snapshot)))

        extras = range(max(high - low for low, high in zip(least, whole, strict=True)) + 1)
        found += at(bisect_left(extras, True, key=lambda more: not at(more)) - 1)
    fields = unevaluated.fields(workload["spec"], _WORKLOAD_FIELDS)
    unknown = (
        *(f"the Workload's field {path}" for path in fields),
        *kube_scheduler.unseen_by_scheduler(each["template"] for each in pod_sets),
    )
    return [replace(each, unevaluated=(*each.unevaluated, *unknown)) for each in found]


def _is_possible(request: Request) -> bool:
    return all(bound.prospect is not Outlook.NEVER for bound in request.bounds)


def could_be_admitted(request: Request, snapshot: Snapshot) -> bool:
    """Whether Kueue would admit it in an empty cluster, whatever then becomes of its pods."""
    if not request.checks_nodes or not _is_possible(request):
        return _is_possible(request)
    seen = [(_as_kueue_sees(pod), count) for pod, count in request.pods]
    obstacle = fit.explain(replace(request, pods=seen), snapshot).obstacle
    return obstacle is None or obstacle.prospect is not Outlook.NEVER


def _as_kueue_sees(pod: Obj) -> Obj:
    affinity = {"nodeAffinity": dig(pod, "spec", "affinity", "nodeAffinity")}
    containers = [container | {"ports": []} for container in pod["spec"]["containers"]]
    return pod | {
        "spec": pod["spec"] | {"affinity": affinity, "volumes": [], "containers": containers}
    }


def _requests(
    workload: Obj, queue: Obj, counts: Sequence[int], snapshot: Snapshot
) -> list[Request]:
    options = []
    for index, asked in enumerate(api.asked_by_pod_set(workload, counts)):
        pod_set = workload["spec"]["podSets"][index]
        for group in queue["spec"].get("resourceGroups", []):
            if not (wanted := {r: asked[r] for r in group["coveredResources"] if asked.get(r)}):
                continue
            named = [each["name"] for each in group["flavors"]]
            parts = [_Part(index, wanted, _flavor(flavor, snapshot)) for flavor in named]
            usable, refused = _usable(parts, pod_set, workload, queue, snapshot)
            if refused:
                unplaced = _request((), workload, queue, counts, snapshot)
                return [replace(unplaced, bounds=(refused,), checks_nodes=True)]
            options.append(usable)
    chosen = list(islice(product(*options), _MOST_ASSIGNMENTS + 1))
    found = [_request(parts, workload, queue, counts, snapshot) for parts in chosen]
    if len(chosen) > _MOST_ASSIGNMENTS:
        found = [replace(each, unevaluated=("every assignment of its flavors",)) for each in found]
    return list(filter(_is_possible, found)) or found[:1]


def _flavor(called: str, snapshot: Snapshot) -> Obj:
    found = snapshot.get(RESOURCE_FLAVOR, called) or {"metadata": {"name": called}}
    return found if "spec" in found else found | {"spec": {}}


def _usable(
    parts: Sequence[_Part], pod_set: Obj, workload: Obj, queue: Obj, snapshot: Snapshot
) -> tuple[list[_Part], Explanation | None]:
    """The flavors that a pod set could ever get, or else the nearest, or else why none suits it."""

    def beyond(part: _Part) -> Decimal:
        return quota.beyond_ceiling(name(part.flavor), part.wanted, queue, snapshot)

    def has_hardware(part: _Part) -> bool:
        nodes = snapshot.derive(Nodes)
        equipped = nodes.equipped(r for r in part.wanted if r in nodes.offering)
        return not equipped.isdisjoint(quota.nodes_of(name(part.flavor), snapshot))

    mismatches = [_mismatch(pod_set, part.flavor, queue, snapshot) for part in parts]
    suited = [part for part, found in zip(parts, mismatches, strict=True) if not found]
    if possible := [part for part in suited if not beyond(part)]:
        return possible, None
    # A flavor with no quota of something, such as a CPU flavor for GPUs, is not the one meant.
    meant = [
        (part, found)
        for part, found in zip(parts, mismatches, strict=True)
        if quota.has_some(name(part.flavor), part.wanted, queue, snapshot)
    ] or list(zip(parts, mismatches, strict=True))
    if near := [part for part, found in meant if not found]:
        return [min(near, key=lambda part: (not has_hardware(part), beyond(part)))], None
    refusals = [found for _, found in meant if found]
    first = min(refusals, key=lambda found: found.reason is Reason.SELECTOR)
    if first.reason is Reason.SELECTOR:
        offered = (part.flavor["spec"].get("nodeLabels", {}).items() for part, _ in meant)
        texts = dict.fromkeys(f"{key}={value}" for labels in offered for key, value in labels)
        first = replace(
            first, fix=f"its queue's flavors have other labels: select {some(texts, 'or')}"
        )
    return [], first


def _mismatch(pod_set: Obj, flavor: Obj, queue: Obj, snapshot: Snapshot) -> Explanation | None:
    """Why Kueue does not give a flavor to a pod set, whatever its quota."""
    pod, spec = pod_set["template"]["spec"], flavor["spec"]
    if not _selects(pod, spec.get("nodeLabels", {})):
        return Explanation(Reason.SELECTOR)
    tolerant = {"tolerations": [*pod.get("tolerations", []), *spec.get("tolerations", [])]}
    if taints := [t for t in spec.get("nodeTaints", []) if not tolerates(tolerant, t)]:
        texts = some(map(selectors.taint_text, taints))
        return Explanation(
            Reason.TAINT, f"tolerate the taint {texts}, which flavor {name(flavor)} has"
        )
    asked = pod_set.get("topologyRequest") or {}
    level, levels = asked.get("required") or asked.get("preferred"), _levels(flavor, snapshot)
    if any(map(asked.get, _ASKS_FOR_TOPOLOGY)):
        if not spec.get("topologyName") or (level and levels and level not in levels):
            fix = "require only a level of the Topology that one of its queue's flavors names"
            return Explanation(Reason.NO_SUCH_TOPOLOGY, fix)
    elif spec.get("topologyName"):
        every = (_flavor(called, snapshot) for called, _ in quota.quotas(queue))
        if not all(each["spec"].get("topologyName") for each in every):
            fix = f"ask for a topology, as flavor {name(flavor)} requires"
            return Explanation(Reason.NO_SUCH_TOPOLOGY, fix)
    return None


def _selects(pod: Obj, offered: dict[str, str]) -> bool:
    """Of a pod's selector and node affinity, Kueue reads only the keys that a flavor has."""
    if any(offered.get(key, value) != value for key, value in pod.get("nodeSelector", {}).items()):
        return False
    terms = dig(pod, "affinity", "nodeAffinity", selectors.REQUIRED, "nodeSelectorTerms") or [{}]
    return any(
        all(
            selectors.holds(rule, offered[rule["key"]])
            for rule in term.get("matchExpressions", ())
            if rule["key"] in offered
        )
        for term in terms
    )


def _levels(flavor: Obj, snapshot: Snapshot) -> tuple[str, ...]:
    topology = snapshot.get(TOPOLOGY, flavor["spec"].get("topologyName"))
    return tuple(each["nodeLabel"] for each in dig(topology, "spec", "levels", default=[]))


def _request(
    parts: Sequence[_Part], workload: Obj, queue: Obj, counts: Sequence[int], snapshot: Snapshot
) -> Request:
    usage: dict[FlavorResource, Decimal] = {}
    for part in parts:
        for resource, n in part.wanted.items():
            key = name(part.flavor), resource
            usage[key] = usage.get(key, 0) + n
    flavors = {name(part.flavor): part.flavor for part in parts}
    levels = next(filter(None, (_levels(flavor, snapshot) for flavor in flavors.values())), ())
    pod_sets, pods = workload["spec"]["podSets"], []
    for index, (pod_set, count) in enumerate(zip(pod_sets, counts, strict=True)):
        given = [part.flavor for part in parts if part.pod_set == index]
        pods.append((_admitted(pod_set["template"], given, workload, snapshot), count))
    request = Request(
        pods,
        queue_nodes=_without_nodes(flavors, levels, snapshot),
        bounds=tuple(quota.lacking(usage, workload, queue, snapshot)),
        flavors=tuple(flavors),
        checks_nodes=any(flavor["spec"].get("topologyName") for flavor in flavors.values()),
        unevaluated=tuple(_checks(flavors, queue)),
        no_preemption=quota.no_preemption(usage, workload, queue, snapshot),
    )
    return _in_topology(request, pod_sets, levels, snapshot) if request.checks_nodes else request


def _admitted(template: Obj, flavors: Sequence[Obj], workload: Obj, snapshot: Snapshot) -> Obj:
    """A template with what its flavors add. A flavor that has no nodes is a rule by itself."""
    spec = api.without_gates(template)["spec"]
    for flavor in flavors:
        if quota.nodes_of(name(flavor), snapshot):
            spec["nodeSelector"] = flavor["spec"].get("nodeLabels", {}) | spec.get(
                "nodeSelector", {}
            )
        spec["tolerations"] = [*spec.get("tolerations", []), *flavor["spec"].get("tolerations", [])]
    metadata = {"namespace": namespace(workload), "labels": dig(template, "metadata", "labels")}
    return {"metadata": metadata, "spec": spec}


def _without_nodes(
    flavors: dict[str, Obj], levels: Sequence[str], snapshot: Snapshot
) -> NodeRule | None:
    nodes = snapshot.derive(Nodes)
    for flavor in flavors:
        if not (allowed := quota.nodes_of(flavor, snapshot)):
            fix = f"no node has the nodeLabels of ResourceFlavor {flavor}: correct them"
            return NodeRule(Reason.QUEUE_NODES, allowed, fix)
    if (labelled := snapshot.derive(_with_labels, tuple(levels))) != nodes.all:
        fix = "give the flavor's nodes the label of each level of its Topology"
        return NodeRule(Reason.QUEUE_NODES, labelled, fix)
    return None


def _with_labels(snapshot: Snapshot, keys: tuple[str, ...]) -> Names:
    nodes = snapshot.derive(Nodes)
    return nodes.all.intersection(*map(nodes.labelled, keys))


def _checks(flavors: dict[str, Obj], queue: Obj) -> Iterator[str]:
    spec = queue["spec"]
    rules = dig(spec, "admissionChecksStrategy", "admissionChecks", default=[])
    for rule in (*rules, *({"name": called} for called in spec.get("admissionChecks", ()))):
        if not rule.get("onFlavors") or not flavors.keys().isdisjoint(rule["onFlavors"]):
            yield f"admission check {rule['name']}"


def _in_topology(
    request: Request, pod_sets: Sequence[Obj], levels: tuple[str, ...], snapshot: Snapshot
) -> Request:
    """Each pod set, or group of pod sets, that requires a level needs a domain of its own."""
    groups: dict[tuple[object, Domains], list[tuple[Obj, int]]] = {}
    for index, (pod_set, pods) in enumerate(zip(pod_sets, request.pods, strict=True)):
        asked = pod_set.get("topologyRequest") or {}
        if level := asked.get("required"):
            domains = snapshot.derive(fit.domains_of, level, levels)
            groups.setdefault((asked.get("podSetGroupName") or index, domains), []).append(pods)
    if _may_be_misplaced(request, snapshot):
        request = replace(request, doubt=_BLIND)
    for (_, domains), members in groups.items():
        if len(members) == len(pod_sets):
            return replace(request, domains=domains)
        alone = Request(members, domains, request.queue_nodes)
        if found := fit.explain(alone, snapshot).obstacle:
            request = replace(request, bounds=(*request.bounds, found))
    return request


def _may_be_misplaced(request: Request, snapshot: Snapshot) -> bool:
    """Whether Kueue could pick nodes on which its pods never run, though others would do."""
    pods = [pod for pod, _ in request.pods]
    several = sum(count for _, count in request.pods) > 1
    if several and any(any(neighbours.separations(a, b, snapshot)) for a in pods for b in pods):
        return True
    real = fit.explain(request, snapshot)
    seen = replace(request, pods=[(_as_kueue_sees(pod), count) for pod, count in request.pods])
    return bool(real.doubt) or real.nodes != fit.explain(seen, snapshot).nodes
