"""Reading Volcano, which reports on each gang in a PodGroup's conditions and events."""

from collections.abc import Iterator

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import EVENT, Kind, condition, ended, name
from gpulab.observe import placement, unlisted
from gpulab.observe.kinds import WorkloadKind, one_gang, pod_group, pod_groups
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Eviction, Gang, Observer, Queue, Refusal, Verdict

QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue")
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
POD_GROUP = pod_group(Kind(QUEUE.api_version, "PodGroup"), "scheduling.k8s.io/group-name")

#: Why a PodGroup is kept Pending, and so gets no pods.
_NOT_ENQUEUED = (
    ("queue resource quota insufficient", Cause.QUOTA),
    ("resource in cluster is overused", Cause.CAPACITY),
)
_ACTIONS = {"preempt": "preemption"}


def _job_size(job: Obj) -> int:
    wanted = sum(task.get("replicas", 0) for task in job["spec"]["tasks"])
    return int(wanted - dig(job, "status", "succeeded", default=0))


def _verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    groups = pod_groups(gang, snapshot, POD_GROUP)
    if not groups:
        return None
    group = groups[-1]
    refusal = _not_enqueued(group, snapshot) or _not_placed(group, gang, snapshot)
    return Verdict(group, group["spec"].get("queue"), refusal)


def _not_enqueued(group: Obj, snapshot: Snapshot) -> Refusal | None:
    """With the scheduler down a PodGroup is Pending too, so only its event counts."""
    if dig(group, "status", "phase") == "Pending":
        for event in reversed(snapshot.events(group)):
            for phrase, cause in _NOT_ENQUEUED:
                if phrase in event.get("message", ""):
                    refusal = Refusal("volcano", cause, event["message"])
                    asked = group["spec"].get("minResources", {})
                    return unlisted.corrected(refusal, _of_nodes(asked), snapshot)
    return None


def _of_nodes(minimum: Obj) -> list[str]:
    """A PodGroup's minimum also has the names by which a ResourceQuota counts its pods."""
    return [key for key in minimum if not key.startswith(("count/", "requests.", "limits."))]


def _not_placed(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    """Volcano never says "topology", and only logs that a queue has had its share."""
    refused = [pod for pod in gang.pods if placement.was_refused(pod)]
    if not refused:
        return None
    # Of a gang that does not fit, only the first pod that found no room is marked as refused.
    alive = [pod for pod in gang.pods if not ended(pod)]
    waiting = [pod for pod in alive if "nodeName" not in pod["spec"]]
    needed = waiting[: max(1, group["spec"].get("minMember", 1) - len(alive) + len(waiting))]
    if not placement.would_fit(needed, snapshot):
        cause = Cause.CAPACITY
    elif _over_capability(group, needed, snapshot):
        cause = Cause.QUOTA
    elif dig(group, "spec", "networkTopology", "mode") == "hard":
        cause = Cause.TOPOLOGY
    else:
        texts = (condition(pod, "PodScheduled").get("message", "") for pod in refused)
        cause = Cause.UNEXPLAINED if any("nodes are" in text for text in texts) else Cause.QUOTA
    message = condition(refused[0], "PodScheduled").get("message", "")
    making_room = "once resource is released" in message
    return Refusal("volcano", cause, message, inferred=True, transient=making_room)


def _over_capability(group: Obj, needed: list[Obj], snapshot: Snapshot) -> bool:
    queue = snapshot.get(QUEUE, group["spec"].get("queue"))
    used = gpus.amount(dig(queue, "status", "allocated", GPU, default=0))
    most = dig(queue, "spec", "capability", GPU)
    return most is not None and used + sum(map(gpus.requested, needed)) > gpus.amount(most)


def _eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != EVENT or obj.get("reason") != "Evict":
        return None
    message: str = obj.get("message", "")
    on_group = dig(obj, "involvedObject", "apiVersion") == POD_GROUP.kind.api_version
    if not on_group and not message.startswith("Pod is evicted, because of "):
        return None
    action = message.rpartition(" ")[2]
    return Eviction(obj["involvedObject"]["uid"], (_ACTIONS.get(action, action), action))


def _queues(snapshot: Snapshot) -> Iterator[Queue]:
    for queue in snapshot.all(QUEUE):
        spec = queue.get("spec", {})
        quota = dig(spec, "deserved", GPU) or dig(spec, "capability", GPU)
        used = gpus.amount(dig(queue, "status", "allocated", GPU, default=0))
        if name(queue) != "root":  # the sum of the others
            yield Queue("volcano", name(queue), quota and gpus.amount(quota), used)


JOB_KIND = WorkloadKind(VOLCANO_JOB, one_gang(_job_size, "Completed", "Failed", "Terminated"))
OBSERVER = Observer((POD_GROUP.kind, QUEUE), _verdict, _eviction, _queues, queue_kind=QUEUE)
