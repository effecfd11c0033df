"""What the API server does to a pod as it is created: what it adds, and why it may refuse it."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.kube.fields import LIMIT_RANGE, PRIORITY_CLASS, RESOURCE_QUOTA, RUNTIME_CLASS
from gpulab.kube.objects import (
    JOB,
    NAMESPACE,
    POD,
    REPLICA_SET,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    Kind,
    annotations_of,
    condition,
    ended,
    namespace,
    owners,
    pod_specs,
    tolerates,
)
from gpulab.observe import autoscalers, limit_ranges, resource_quota
from gpulab.observe.claims import missing
from gpulab.observe.explanation import Explanation, no_such_object
from gpulab.observe.nodes import Nodes
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang, Refusal

KINDS = (NAMESPACE, PRIORITY_CLASS, RUNTIME_CLASS, SERVICE_ACCOUNT, LIMIT_RANGE, RESOURCE_QUOTA)

#: For each kind that a pod can name: its field, and the API server's words when it is missing.
_NAMED = {
    PRIORITY_CLASS: (
        "priorityClassName",
        re.compile(r"no PriorityClass with name (\S+) was found"),
    ),
    RUNTIME_CLASS: ("runtimeClassName", re.compile(r'RuntimeClass \\?"([^"\\]+)\\?" not found')),
    SERVICE_ACCOUNT: (
        "serviceAccountName",
        re.compile(r'serviceaccount \\?"(?!default\\?")([^"\\]+)\\?" not found'),
    ),
}
_BY_LIMIT_RANGE = re.compile(
    r"(?:imum \S+ usage|limit to request ratio) per (?:Container|Pod)"
    r"|must be less than or equal to \S+ limit"
)
#: The annotations of a namespace that give its pods a node selector.
NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
OPENSHIFT_NODE_SELECTOR = "openshift.io/node-selector"
_DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"


def as_created(template: Obj, space: str | None, snapshot: Snapshot) -> Obj:
    """The pod that the API server would make of a template."""
    spec = limit_ranges.with_defaults(template["spec"], space, snapshot)
    selector, tolerations = spec.get("nodeSelector") or {}, [*(spec.get("tolerations") or ())]
    if runtime := snapshot.get(RUNTIME_CLASS, spec.get("runtimeClassName")):
        selector = dig(runtime, "scheduling", "nodeSelector", default={}) | selector
        tolerations += dig(runtime, "scheduling", "tolerations", default=[])
        spec["overhead"] = dig(runtime, "overhead", "podFixed")
    stated = annotations_of(snapshot.get(NAMESPACE, space) or {"metadata": {}})
    for key in (NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR):
        selector = dict(re.findall(r"([^\s,=]+)\s*=\s*([^\s,]*)", stated.get(key, ""))) | selector
    with suppress(ValueError, TypeError):  # the API server would refuse every pod
        tolerations += map(dict, json.loads(stated.get(_DEFAULT_TOLERATIONS, "[]")))
    tolerations += (
        toleration(resource)
        for resource in _tainted_resources(spec, snapshot)
        if snapshot.derive(adds_toleration, resource) is not False
    )
    metadata = (template.get("metadata") or {}) | {"namespace": space}
    spec |= {"nodeSelector": selector, "tolerations": tolerations}
    return {"metadata": metadata, "spec": spec}


def toleration(resource: str) -> Obj:
    return {"key": resource, "operator": "Exists", "effect": "NoSchedule"}


def _tainted_resources(spec: Obj, snapshot: Snapshot) -> list[str]:
    """The extended resources of a pod that are also the key of a taint which keeps it away."""
    nodes = snapshot.derive(Nodes)
    keys = {taint["key"] for taints, _ in nodes.barriers(spec, nodes.all) for taint in taints}
    return [r for r in resources.requests({"spec": spec}) if "/" in r and r in keys] if keys else []


def unevaluated(template: Obj, snapshot: Snapshot) -> Iterator[str]:
    for resource in _tainted_resources(template["spec"], snapshot):
        if snapshot.derive(adds_toleration, resource) is None:
            yield f"whether the cluster gives new pods a toleration of the taint {resource}"


def adds_toleration(snapshot: Snapshot, resource: str) -> bool | None:
    """Whether the plugin ExtendedResourceToleration runs, as on GKE, EKS and AKS. Pods show it."""
    added, is_possible = toleration(resource), snapshot.derive(autoscalers.is_in_a_cloud)
    for pod in (pod for pod in snapshot.all(POD) if resource in resources.requests(pod)):
        if added not in (pod["spec"].get("tolerations") or ()):
            return False
        is_possible = True
        for owner in owners(pod):
            specs = pod_specs(snapshot.get(Kind.of(owner), owner["name"], namespace(pod)))
            if any(not tolerates(spec, added) for spec in specs):
                return True
    return None if is_possible else False


def obstacles(
    pods: Sequence[tuple[Obj, int]], gang: Gang, snapshot: Snapshot, ending: Collection[str]
) -> Iterator[Explanation]:
    """Why the API server would refuse these pods, each as `as_created` gives it.

    `ending` are the UIDs of the workloads that an earlier gate waits for.
    """
    for pod, _ in pods:
        for kind, (field, _words) in _NAMED.items():
            # A namespace gets its default service account by itself.
            if (called := pod["spec"].get(field)) and (kind, called) != (
                SERVICE_ACCOUNT,
                "default",
            ):
                yield from filter(None, [_missing(kind, called, gang, snapshot)])
        yield from filter(None, [limit_ranges.violation(pod, snapshot)])
    yield from resource_quota.obstacles(pods, gang, snapshot, ending)


def _missing(kind: Kind, called: str, gang: Gang, snapshot: Snapshot) -> Explanation | None:
    return missing(
        kind, called, namespace(gang.root) if kind == SERVICE_ACCOUNT else None, snapshot
    )


def refusal(gang: Gang, snapshot: Snapshot) -> tuple[Refusal, Obj] | None:
    """The API server's refusal of a pod that a gang lacks, and the object that was to make it."""
    if (count := missing_pods(gang)) <= 0:
        return None
    for maker, message in _attempts(gang.root, snapshot):
        found = resource_quota.refusal(message, gang, count, snapshot)
        if found := found or _other_refusal(message, gang, snapshot):
            return found, maker
    return None


def missing_pods(gang: Gang) -> int:
    return gang.size - sum(not ended(pod) for pod in gang.pods)


def _attempts(root: Obj, snapshot: Snapshot) -> Iterator[tuple[Obj, str]]:
    yield root, condition(root, "ReplicaFailure").get("message", "")
    owned = (snapshot.owned_by(root, kind) for kind in (JOB, STATEFUL_SET, REPLICA_SET))
    for maker in (root, *(each for found in owned for each in found)):
        if dig(maker, "spec", "replicas") != 0:
            yield maker, resource_quota.last_attempt(maker, snapshot)


def _other_refusal(message: str, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    """None also if the refusal is out of date: the controller tries again by itself."""
    for kind, (_field, words) in _NAMED.items():
        if found := words.search(message):
            why = _missing(kind, found[1], gang, snapshot)
            why = why if snapshot.has_read(kind) else no_such_object(kind.name, found[1])
            return Refusal("kube-apiserver", why, message) if why else None
    ranges = snapshot.in_namespace(LIMIT_RANGE, namespace(gang.root))
    if _BY_LIMIT_RANGE.search(message) and (ranges or not snapshot.has_read(LIMIT_RANGE)):
        why = Explanation(Reason.LIMIT_RANGE, "ask for what the namespace's LimitRange allows")
        return Refusal("kube-apiserver", why, message)
    return None


def template_of(maker: Obj) -> Obj | None:
    """The one pod template of a Job, a Deployment or the like."""
    template: Obj | None = dig(maker, "spec", "template")
    return template if dig(template, "spec", "containers") else None
