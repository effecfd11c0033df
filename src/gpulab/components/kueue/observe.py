"""Reading Kueue, which records its decision on each job in a Workload."""

from collections.abc import Sequence

from gpulab.components.kueue import api, quota, unevaluated
from gpulab.components.kueue.api import (
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    QUEUE_LABEL,
    RESOURCE_FLAVOR,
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
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Charge, Eviction, Gang, Observer, Stage, Verdict

_PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
_POD_GROUP = "kueue.x-k8s.io/pod-group-name"
_EVICTIONS = {
    "InClusterQueue": "preemption",
    "InCohortReclamation": "reclaim",
    "InCohortReclaimWhileBorrowing": "reclaim",
    "InCohortFairSharing": "reclaim",
    "PodsReadyTimeout": "not-ready",
}


def _verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    workload = _workload_of(gang, snapshot)
    if workload is None:
        queue = labels(gang.root).get(QUEUE_LABEL)
        # A job that names a queue and has no Workload is waiting for Kueue to notice it. Of a
        # Deployment or StatefulSet, Kueue queues the pods.
        waits = queue and not gang.pods and Kind.of(gang.root) not in (DEPLOYMENT, STATEFUL_SET)
        return Verdict(queue=queue, withheld=True) if waits else None
    queue = workload["spec"].get("queueName")
    # Each pod of a plain pod group is a gang here, and has only its share of their Workload.
    shared = len(gang.pods) == gang.size == 1 and _POD_GROUP in _marks(gang.pods[0])
    charges = _charges(workload, gpus.requested(gang.pods[0]) if shared else None)
    if is_true(workload, "Admitted") and not is_true(workload, "Evicted"):
        assignments = workload["status"]["admission"]["podSetAssignments"]
        admitted = sum(pods["count"] for pods in assignments)
        done = sum(pods["count"] for pods in workload["status"].get("reclaimablePods", []))
        return Verdict(workload, queue, size=None if shared else admitted - done, charges=charges)
    return Verdict(
        workload,
        queue,
        unevaluated.stated_or_inferred(workload, snapshot),
        withheld=True,
        charges=charges,
        templates=() if shared else api.templates(workload),
        competes_in=next(map(name, api.queues_of(workload, snapshot)[1:]), None),
        priority=workload["spec"].get("priority", 0),
    )


def _marks(pod: Obj) -> dict[str, str]:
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


def _as_gang(workload: Obj, pods: Sequence[Obj], _: Snapshot) -> list[Gang]:
    size = sum(count for _, count in api.templates(workload))
    failed = dig(condition(workload, "Finished"), "reason") == "Failed"
    return [Gang(workload, name(workload), pods, size, is_true(workload, "Finished"), failed)]


def _workload_of(gang: Gang, snapshot: Snapshot) -> Obj | None:
    # The groups of a LeaderWorkerSet share an owner, so their pods name their Workload.
    for pod in gang.pods:
        if named := _marks(pod).get(_PREBUILT):
            return snapshot.get(WORKLOAD, named, namespace(pod))
    for owner in (*gang.pods, gang.root):
        if owned := snapshot.owned_by(owner, WORKLOAD):
            return owned[-1]
    return None


def _eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != WORKLOAD or not is_true(obj, "Evicted"):
        return None
    reasons = [condition(obj, "Evicted")["reason"]]
    if is_true(obj, "Preempted"):
        reasons.append(condition(obj, "Preempted")["reason"])
    plain = [_EVICTIONS[reason] for reason in reasons if reason in _EVICTIONS]
    return Eviction(uid(obj), (*plain, *reasons))


OBSERVER = Observer(
    (WORKLOAD, CLUSTER_QUEUE, LOCAL_QUEUE, COHORT, RESOURCE_FLAVOR),
    _verdict,
    _eviction,
    quota.queues,
    records=(WORKLOAD,),
    queue_kind=CLUSTER_QUEUE,
    stage=Stage.ADMISSION,
    record_gangs={WORKLOAD: _as_gang},
    older_versions={api.API: api.OLDER_API},
)
