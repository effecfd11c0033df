"""Reading Volcano, which reports on each gang in a PodGroup's conditions and events."""

from collections.abc import Iterator

from gpulab.components.volcano import reasons
from gpulab.components.volcano.api import POD_GROUP, QUEUE, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import EVENT, Kind, annotations_of, name
from gpulab.observe import creation
from gpulab.observe.kinds import WorkloadKind, one_gang, pod_groups
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Eviction, Gang, Queue, Verdict

_QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
_ACTIONS = {"preempt": "preemption", "gangpreempt": "preemption", "gangreclaim": "reclaim"}


def _job_size(job: Obj) -> int:
    wanted = sum(task.get("replicas", 0) for task in job["spec"]["tasks"])
    return int(wanted - dig(job, "status", "succeeded", default=0))


def verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    groups = pod_groups(gang, snapshot, POD_GROUP)
    if not groups:
        named = (annotations_of(pod).get(_QUEUE_ANNOTATION) for pod in gang.pods)
        queue = next(filter(None, named), None)
        return Verdict(queue=queue, note=_ignored(queue, snapshot)) if queue else None
    group = groups[-1]
    queue = group["spec"].get("queue")
    priority_class = snapshot.get(PRIORITY_CLASS, group["spec"].get("priorityClassName"))
    refusal = reasons.refusal(group, gang, snapshot)
    waits = refusal or creation.refusal(gang, snapshot)
    return Verdict(
        group,
        queue,
        refusal,
        requests=[reasons.request(group, gang, snapshot)] if waits else (),
        templates=() if gang.pods else reasons.templates(gang.root),
        priority=dig(priority_class, "value", default=0),
        note=_ignored(queue, snapshot),
    )


def _ignored(queue: str, snapshot: Snapshot) -> str | None:
    """Volcano writes nothing about a workload whose queue it cannot use."""
    if found := snapshot.get(QUEUE, queue):
        state = dig(found, "status", "state", default="Open")
        return None if state == "Open" else f"its Queue {queue} is {state}"
    return f"Volcano ignores it, since there is no Queue {queue}" if snapshot.all(QUEUE) else None


def eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != EVENT or obj.get("reason") != "Evict":
        return None
    message: str = obj.get("message", "")
    on_group = dig(obj, "involvedObject", "apiVersion") == POD_GROUP.kind.api_version
    if not on_group and not message.startswith("Pod is evicted, because of "):
        return None
    action = message.rpartition(" ")[2]
    return Eviction(obj["involvedObject"]["uid"], (_ACTIONS.get(action, action), action))


def queues(snapshot: Snapshot) -> Iterator[Queue]:
    for queue in snapshot.all(QUEUE):
        spec = queue.get("spec", {})
        quota = dig(spec, "deserved", GPU) or dig(spec, "capability", GPU)
        used = gpus.amount(dig(queue, "status", "allocated", GPU, default=0))
        if name(queue) != "root":  # the sum of the others
            quota = quota and gpus.amount(quota)
            yield Queue("volcano", name(queue), quota, used, max(0, used - (quota or used)))


_ENDINGS = ("Completed", "Failed", "Terminated", "Aborted")
JOB_KIND = WorkloadKind(VOLCANO_JOB, one_gang(_job_size, *_ENDINGS))
