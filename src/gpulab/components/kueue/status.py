"""Reading Kueue, which records its decision on each job in a Workload."""

import json
from collections.abc import Sequence
from dataclasses import replace

from gpulab.components.kueue import api, quota, reasons
from gpulab.components.kueue.api import (
    QUEUE_LABEL,
    WORKLOAD,
)
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import (
    DEPLOYMENT,
    STATEFUL_SET,
    Kind,
    annotations_of,
    condition,
    is_true,
    labels,
    name,
    namespace,
    uid,
)
from gpulab.observe.explanation import Explanation, merge_patch
from gpulab.observe.reasons import Cause, Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Charge, Eviction, Gang, Refusal, Verdict

_PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
_POD_GROUP = "kueue.x-k8s.io/pod-group-name"
_EVICTIONS = {
    "InClusterQueue": "preemption",
    "InCohortReclamation": "reclaim",
    "InCohortReclaimWhileBorrowing": "reclaim",
    "InCohortFairSharing": "reclaim",
    "PodsReadyTimeout": "not-ready",
}

_PLACEMENT_FIELDS = ("nodeSelector", "affinity", "tolerations", "resourceClaims")


def verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    workload = _workload_of(gang, snapshot)
    if workload is None:
        queue = labels(gang.root).get(QUEUE_LABEL)
        # A job that names a queue and has no Workload is waiting for Kueue to notice it. Of a
        # Deployment or StatefulSet, Kueue queues the pods.
        waits = queue and not gang.pods and Kind.of(gang.root) not in (DEPLOYMENT, STATEFUL_SET)
        return Verdict(queue=queue, withheld=True) if waits else None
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
        return Verdict(workload, queue, size=None if shared else admitted - done, charges=charges)
    return Verdict(
        workload,
        queue,
        _refusal(workload, snapshot),
        withheld=True,
        charges=charges,
        templates=() if shared else api.templates(workload),
        competes_in=next(map(name, api.queues_of(workload, snapshot)[1:]), None),
        priority=workload["spec"].get("priority", 0),
    )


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


def _refusal(workload: Obj, snapshot: Snapshot) -> Refusal | None:
    """Kueue's refusal or, for a Workload that Kueue skips, that of the one which it tried.

    Kueue skips copies of a refused Workload, and all behind a StrictFIFO head. A Workload that
    lost a cycle keeps that message for good if a copy of it is refused first.
    """
    own = reasons.stated(workload, snapshot)
    if own and not reasons.lost_a_cycle(own):
        return own
    other = _inferred(workload, snapshot)
    return other if other and not other.transient else own or other


def _inferred(workload: Obj, snapshot: Snapshot) -> Refusal | None:
    queues = api.queues_of(workload, snapshot)
    if len(queues) < 2 or is_true(workload, "QuotaReserved"):
        return None
    refused = snapshot.derive(_refused).get(name(queues[1]), {})
    if found := refused.get(_signature(workload)):
        other, refusal = found
        return replace(
            refusal, message=f"identical to {name(other)}: {refusal.message}", inferred=True
        )
    if not refused or not api.is_strict(queues[1]):
        return None
    head, refusal = next(iter(refused.values()))
    why = (
        reasons.not_covered(workload, queues[1], snapshot)
        or quota.lacking(workload, queues[1], [], snapshot)
        or _behind(head, refusal, queues[1])
    )
    message = f"in a StrictFIFO queue behind {name(head)}: {refusal.message}"
    return replace(refusal, why=why, message=message, inferred=True)


def _behind(head: Obj, refusal: Refusal, queue: Obj) -> Explanation:
    return Explanation(
        Reason.BEHIND_HEAD,
        f"let ClusterQueue {name(queue)} pass over a workload that does not fit",
        merge_patch(queue, queueingStrategy="BestEffortFIFO"),
        holders=(head,),
        outlook=Outlook.NEVER if refusal.outlook is Outlook.NEVER else None,
    )


def _refused(snapshot: Snapshot) -> dict[str, dict[str, tuple[Obj, Refusal]]]:
    """For each ClusterQueue, in queue order, the refusal that holds for each signature."""
    found: dict[str, dict[str, tuple[Obj, Refusal]]] = {}
    waiting = (each for each in snapshot.all(api.WORKLOAD) if not is_true(each, "Finished"))
    for workload in sorted(waiting, key=api.queue_order):
        queues = api.queues_of(workload, snapshot)
        refusal = reasons.stated(workload, snapshot)
        if len(queues) == 2 and refusal and _applies_to_others(refusal):
            signatures = found.setdefault(name(queues[1]), {})
            first = signatures.get(signature := _signature(workload))
            if not first or (reasons.lost_a_cycle(first[1]) and not api.is_strict(queues[1])):
                signatures[signature] = workload, refusal
    return found


def _applies_to_others(refusal: Refusal) -> bool:
    of_one = refusal.cause in (Cause.HELD, Cause.NOT_READY)
    return not of_one and refusal.reason is not Reason.NAMESPACE_NOT_ALLOWED


def _signature(workload: Obj) -> str:
    """What makes two Workloads the same to Kueue's scheduler."""
    pod_sets = []
    for pod_set in workload["spec"]["podSets"]:
        pod = pod_set["template"]["spec"]
        containers = (*pod.get("initContainers", []), *pod["containers"])
        pod_sets.append(
            [pod_set.get(key) for key in ("count", "minCount", "topologyRequest")]
            + [pod.get(key) for key in _PLACEMENT_FIELDS]
            + [container.get("resources") for container in containers]
        )
    return json.dumps([workload["spec"].get("priority", 0), pod_sets], sort_keys=True)
