"""Reading Kueue, which records its decision on each job in a Workload."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import (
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
from gpulab.observe.types import (
    Cause,
    Eviction,
    Gang,
    Observer,
    Queue,
    Refusal,
    Stage,
    Verdict,
    cause_in,
)

_API = "kueue.x-k8s.io/v1beta2"
WORKLOAD = Kind(_API, "Workload")
CLUSTER_QUEUE = Kind(_API, "ClusterQueue")
LOCAL_QUEUE = Kind(_API, "LocalQueue")
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"

_PLACEMENT_FIELDS = ("nodeSelector", "affinity", "tolerations", "resourceClaims")
_PHRASES = (
    ("insufficient unused quota", Cause.QUOTA),
    ("insufficient quota", Cause.QUOTA),
    ("doesn't allow to fit any", Cause.TOPOLOGY),
    ("allows to fit only", Cause.TOPOLOGY),
    ("Exceeded the PodsReady timeout", Cause.NOT_READY),
    ("to be in PodsReady condition", Cause.NOT_READY),
)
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
        # A job that names a queue and has no Workload is waiting for Kueue to notice it.
        return Verdict(queue=queue, withheld=True) if queue and not gang.pods else None
    queue = workload["spec"].get("queueName")
    if is_true(workload, "Admitted") and not is_true(workload, "Evicted"):
        assignments = workload["status"]["admission"]["podSetAssignments"]
        admitted = sum(pods["count"] for pods in assignments)
        done = sum(pods["count"] for pods in workload["status"].get("reclaimablePods", []))
        return Verdict(workload, queue, size=admitted - done)
    refusal = _stated(workload, snapshot) or _inferred(workload, snapshot)
    return Verdict(workload, queue, refusal, withheld=True)


def _workload_of(gang: Gang, snapshot: Snapshot) -> Obj | None:
    # The groups of a LeaderWorkerSet share an owner, so their pods name their Workload.
    for pod in gang.pods:
        if named := (annotations_of(pod) | labels(pod)).get(_PREBUILT):
            return snapshot.get(WORKLOAD, named, namespace(pod))
    for owner in (*gang.pods, gang.root):
        if owned := snapshot.owned_by(owner, WORKLOAD):
            return owned[-1]
    return None


def _queues_of(workload: Obj, snapshot: Snapshot) -> list[Obj]:
    """Its LocalQueue, then its ClusterQueue, as far as they exist."""
    local = snapshot.get(LOCAL_QUEUE, workload["spec"].get("queueName"), namespace(workload))
    cluster = snapshot.get(CLUSTER_QUEUE, dig(local, "spec", "clusterQueue"))
    return [queue for queue in (local, cluster) if queue]


def _stated(workload: Obj, snapshot: Snapshot) -> Refusal | None:
    """The refusal that Kueue wrote on this very Workload, unless it is out of date."""
    reserved = condition(workload, "QuotaReserved")
    if reserved.get("status") == "True" and not is_true(workload, "Evicted"):
        checks = dig(workload, "status", "admissionChecks", default=[])
        waiting = [f"admission check {c['name']} is {c['state']}" for c in checks]
        return Refusal("kueue", Cause.HELD, ", ".join(waiting)) if waiting else None
    if reserved.get("status") != "False":
        return None
    message = reserved["message"]
    queues = _queues_of(workload, snapshot)
    stopped = any(queue["spec"].get("stopPolicy", "None") != "None" for queue in queues)
    if stopped or workload["spec"].get("active") is False:
        return Refusal("kueue", Cause.HELD, message)
    queues_work = len(queues) == 2 and all(is_true(queue, "Active") for queue in queues)
    about_a_queue = "Queue" in message and message.endswith(("is inactive", "doesn't exist"))
    if message.startswith("Preempted to accommodate") or (about_a_queue and queues_work):
        return None  # a stale message: Kueue has not looked at this Workload since
    making_room = "Pending the preemption of" in message
    return Refusal("kueue", cause_in(message, _PHRASES), message, transient=making_room)


def _inferred(workload: Obj, snapshot: Snapshot) -> Refusal | None:
    """Kueue does not look at Workloads identical to a refused one, nor behind a StrictFIFO head."""
    queues = _queues_of(workload, snapshot)
    if len(queues) < 2 or is_true(workload, "QuotaReserved"):
        return None
    refused = snapshot.derive(_refused).get(name(queues[1]), {})
    if found := refused.get(_signature(workload)):
        relation = "identical to"
    elif refused and queues[1]["spec"].get("queueingStrategy") == "StrictFIFO":
        relation, found = "in a StrictFIFO queue behind", next(iter(refused.values()))
    else:
        return None
    other, refusal = found
    return replace(refusal, message=f"{relation} {other}: {refusal.message}", inferred=True)


def _refused(snapshot: Snapshot) -> dict[str, dict[str, tuple[str, Refusal]]]:
    """For each ClusterQueue, in queue order, the first refusal of each Workload signature."""
    found: dict[str, dict[str, tuple[str, Refusal]]] = {}
    for workload in sorted(snapshot.all(WORKLOAD), key=_queue_order):
        queues = _queues_of(workload, snapshot)
        refusal = _stated(workload, snapshot)
        # HELD and NOT_READY apply to one Workload, so they are not inferred for identical ones.
        if len(queues) == 2 and refusal and refusal.cause not in (Cause.HELD, Cause.NOT_READY):
            signatures = found.setdefault(name(queues[1]), {})
            signatures.setdefault(_signature(workload), (name(workload), refusal))
    return found


def _queue_order(workload: Obj) -> tuple[int, str]:
    return -workload["spec"].get("priority", 0), workload["metadata"]["creationTimestamp"]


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


def _eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != WORKLOAD or not is_true(obj, "Evicted"):
        return None
    reasons = [condition(obj, "Evicted")["reason"]]
    if is_true(obj, "Preempted"):
        reasons.append(condition(obj, "Preempted")["reason"])
    plain = [_EVICTIONS[reason] for reason in reasons if reason in _EVICTIONS]
    return Eviction(uid(obj), (*plain, *reasons))


def _queues(snapshot: Snapshot) -> Iterator[Queue]:
    # A ClusterQueue's status has this sum too, but a second late: long enough to contradict a map.
    used: defaultdict[str, float] = defaultdict(float)
    for workload in snapshot.all(WORKLOAD):
        if is_true(workload, "QuotaReserved") and not is_true(workload, "Finished"):
            used[workload["status"]["admission"]["clusterQueue"]] += _reserved(workload["status"])
    for queue in snapshot.all(CLUSTER_QUEUE):
        quota = sum(
            gpus.amount(resource.get("nominalQuota", 0))
            for group in queue["spec"].get("resourceGroups", [])
            for flavor in group["flavors"]
            for resource in flavor["resources"]
            if resource["name"] == GPU
        )
        yield Queue("kueue", name(queue), quota, used[name(queue)])


def _reserved(status: Obj) -> float:
    """The GPUs of a Workload's admission, without those of the pods that it is done with."""
    done = {pods["name"]: pods["count"] for pods in status.get("reclaimablePods", [])}
    return sum(
        gpus.amount(dig(pods, "resourceUsage", GPU, default=0))
        * max(pods["count"] - done.get(pods["name"], 0), 0)
        / pods["count"]
        for pods in status["admission"]["podSetAssignments"]
        if pods["count"]
    )


OBSERVER = Observer(
    (WORKLOAD, CLUSTER_QUEUE, LOCAL_QUEUE),
    _verdict,
    _eviction,
    _queues,
    records=(WORKLOAD,),
    queue_kind=CLUSTER_QUEUE,
    stage=Stage.ADMISSION,
)
