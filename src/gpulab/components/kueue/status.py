"""Reading Kueue, which records its decision on each job in a Workload."""

from collections.abc import Sequence

from gpulab.components import kube_scheduler
from gpulab.components.kueue import api, flavors, order
from gpulab.components.kueue.api import (
    PRIORITY_LABEL,
    QUEUE_LABEL,
    WORKLOAD,
    WORKLOAD_PRIORITY_CLASS,
)
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import (
    DEPLOYMENT,
    POD,
    STATEFUL_SET,
    Kind,
    annotations_of,
    condition,
    deleting,
    is_true,
    labels,
    name,
    namespace,
    owners,
    phase,
    pod_specs,
    uid,
)
from gpulab.observe import claims, members, placement
from gpulab.observe.explanation import Explanation
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Charge, Eviction, Gang, Peers, Refusal, Request, Verdict

_PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
_POD_GROUP = "kueue.x-k8s.io/pod-group-name"
_GROUP_SIZE = "kueue.x-k8s.io/pod-group-total-count"
#: Equal for the pods of a group that ask for the same.
_ROLE = "kueue.x-k8s.io/role-hash"
_GATE = {"name": "kueue.x-k8s.io/admission"}
_EVICTIONS = {
    "InClusterQueue": "preemption",
    "InCohortReclamation": "reclaim",
    "InCohortReclaimWhileBorrowing": "reclaim",
    "InCohortFairSharing": "reclaim",
    "PodsReadyTimeout": "not-ready",
}


def verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    workload = _workload_of(gang, snapshot)
    if workload is None:
        return _without_workload(gang, snapshot)
    queue = workload["spec"].get("queueName")
    # Each pod of a plain pod group is a gang here, and has only its share of their Workload.
    shared = len(gang.pods) == gang.size == 1 and _POD_GROUP in _labels_and_annotations(
        gang.pods[0]
    )
    charges = _charges(workload, gpus.requested(gang.pods[0]) if shared else None)
    if is_true(workload, "Admitted") and not is_true(workload, "Evicted"):
        assignments = workload["status"]["admission"]["podSetAssignments"]
        admitted = sum(pods["count"] for pods in assignments)
        done = sum(pods["count"] for pods in workload["status"].get("reclaimablePods", []))
        size, requests = None if shared else admitted - done, _unmade_pods(gang, snapshot)
        return Verdict(
            workload,
            queue,
            size=size,
            charges=charges,
            requests=requests,
            retries=_retries(workload, gang, snapshot),
            peers=_peers(gang.pods[0], snapshot) if shared else None,
        )
    refusal, requests = order.refusal(workload, snapshot)
    return Verdict(
        workload,
        queue,
        refusal,
        requests=requests,
        withheld=True,
        charges=charges,
        templates=() if shared else api.templates(workload),
        competes_in=next(map(name, api.queues_of(workload, snapshot)[1:]), None),
        priority=workload["spec"].get("priority", 0),
    )


def _peers(pod: Obj, snapshot: Snapshot) -> Peers | None:
    if owners(pod) or not placement.was_refused(pod):
        return None
    return snapshot.derive(_members, namespace(pod), _labels_and_annotations(pod)[_POD_GROUP])


def _members(snapshot: Snapshot, space: str | None, group: str) -> Peers:
    pods = snapshot.derive(_pod_groups)[space, group]
    sorts: dict[tuple[object, ...], list[Obj]] = {}
    for pod in filter(placement.is_unplaced, pods):
        volumes = pod["spec"].get("volumes", ())
        claimed = (dig(volume, "persistentVolumeClaim", "claimName") for volume in volumes)
        sorts.setdefault((annotations_of(pod).get(_ROLE, uid(pod)), *claimed), []).append(pod)
    placed = frozenset(uid(pod) for pod in pods if "nodeName" in pod["spec"] and not deleting(pod))
    return Peers(placed, [(alike[0], len(alike)) for alike in sorts.values()])


def _retries(workload: Obj, gang: Gang, snapshot: Snapshot) -> list[Request]:
    """The other flavors that an admitted Workload could get, if some of its pods have no node."""
    if not any(map(placement.was_refused, gang.pods)):
        return []
    admission = workload["status"]["admission"]
    queue = snapshot.get(api.CLUSTER_QUEUE, admission["clusterQueue"])
    given = {flavor for flavor, _ in api.reserved(workload)}
    found = flavors.requests(workload, queue, snapshot) if queue else []
    others = (each for each in found if each.checks_nodes or set(each.flavors) != given)
    return [each for each in others if flavors.could_be_admitted(each, snapshot)]


def _unmade_pods(gang: Gang, snapshot: Snapshot) -> list[Request]:
    """What an admitted job's pods would ask of kube-scheduler, if the API server refuses them."""
    pods = [(api.without_gates(pod), n) for pod, n in kube_scheduler.unmade_pods(gang, snapshot)]
    waiting = any(map(placement.is_unplaced, gang.pods))  # then their scheduler speaks for them
    if not pods or waiting or kube_scheduler.unseen_by_scheduler(pod for pod, _ in pods):
        return []
    return [Request(pods)]


def _labels_and_annotations(pod: Obj) -> dict[str, str]:
    return annotations_of(pod) | labels(pod)


def _charges(workload: Obj, most: int | None) -> tuple[Charge, ...]:
    if not api.holds_quota(workload):
        return ()
    queue = workload["status"]["admission"]["clusterQueue"]
    return tuple(
        Charge("kueue", queue, flavor, float(held) if most is None else min(float(held), most))
        for (flavor, resource), held in api.reserved(workload).items()
        if resource == GPU
    )


def as_gangs(workload: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    size = sum(count for _, count in api.templates(workload))
    failed = dig(condition(workload, "Finished"), "reason") == "Failed"
    return [Gang(workload, name(workload), pods, size, is_true(workload, "Finished"), failed)]


def _workload_of(gang: Gang, snapshot: Snapshot) -> Obj | None:
    # The groups of a LeaderWorkerSet share an owner, so their pods name their Workload.
    for pod in gang.pods:
        if named := _labels_and_annotations(pod).get(_PREBUILT):
            return snapshot.get(WORKLOAD, named, namespace(pod))
    for owner in (*gang.pods, gang.root):
        if owned := snapshot.owned_by(owner, WORKLOAD):
            return owned[-1]
    return None


def eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != WORKLOAD or not is_true(obj, "Evicted"):
        return None
    reasons = [condition(obj, "Evicted")["reason"]]
    if is_true(obj, "Preempted"):
        reasons.append(condition(obj, "Preempted")["reason"])
    plain = [_EVICTIONS[reason] for reason in reasons if reason in _EVICTIONS]
    return Eviction(uid(obj), (*plain, *reasons))


def _without_workload(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    """A job that names a queue and has no Workload waits for Kueue to make one.

    Of a Deployment or a StatefulSet, Kueue queues the pods.
    """
    gated = [pod for pod in gang.pods if _GATE in pod["spec"].get("schedulingGates", ())]
    if not gated and (gang.pods or Kind.of(gang.root) in (DEPLOYMENT, STATEFUL_SET)):
        return None
    queued = gated[0] if gated else gang.root
    if not (queue := labels(queued).get(QUEUE_LABEL)):
        return None
    why = _missing_class(queued, snapshot) or _incomplete_group(queued, snapshot)
    if why is None:
        return None if gated else Verdict(queue=queue, withheld=True)
    said = [e.get("message", "") for e in snapshot.events(queued) if e.get("type") == "Warning"]
    refusal = Refusal("kueue", why, said[-1] if said else "it has made no Workload", inferred=True)
    return Verdict(queue=queue, refusal=refusal, withheld=True)


def _missing_class(queued: Obj, snapshot: Snapshot) -> Explanation | None:
    """Kueue makes no Workload without a priority. Its own class takes the place of the pods'."""
    if called := labels(queued).get(PRIORITY_LABEL):
        return claims.missing(WORKLOAD_PRIORITY_CLASS, called, None, snapshot)
    called = next(filter(None, (spec.get("priorityClassName") for spec in pod_specs(queued))), None)
    return claims.missing(PRIORITY_CLASS, called, None, snapshot) if called else None


def _incomplete_group(pod: Obj, snapshot: Snapshot) -> Explanation | None:
    """A group of plain pods that has too few, and no controller that would make more."""
    marks = _labels_and_annotations(pod)
    group, size = marks.get(_POD_GROUP), marks.get(_GROUP_SIZE, "")
    if not group or not size.isdecimal() or owners(pod):
        return None
    count = len(snapshot.derive(_pod_groups).get((namespace(pod), group), ()))
    return members.too_few(f"group {group}", count, int(size)) if count < int(size) else None


def _pod_groups(snapshot: Snapshot) -> dict[tuple[str | None, str], list[Obj]]:
    """The pods of each group that have not failed, by its namespace and name."""
    found: dict[tuple[str | None, str], list[Obj]] = {}
    for pod in snapshot.all(POD):
        if (group := _labels_and_annotations(pod).get(_POD_GROUP)) and phase(pod) != "Failed":
            found.setdefault((namespace(pod), group), []).append(pod)
    return found
