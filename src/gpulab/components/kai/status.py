"""Reading KAI, which records its decision on each gang in a PodGroup. Run:ai does the same."""

from collections.abc import Iterator, Sequence

from gpulab.components.kai import reasons
from gpulab.components.kai.api import DEFAULTS, POD_GROUP, QUEUE
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import EVENT, Kind, annotations_of, labels, name
from gpulab.observe.kinds import pod_groups
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Eviction, Gang, Queue, Verdict

_ACTIONS = {"preempt": "preemption"}


def verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    names = DEFAULTS | snapshot.settings.get("kai", {})
    if not any(pod["spec"].get("schedulerName") == names["scheduler_name"] for pod in gang.pods):
        return None
    groups = pod_groups(gang, snapshot, POD_GROUP)
    if not groups:
        return Verdict(queue=labels(gang.pods[0]).get(names["queue_label"]))
    refusals = ((group, reasons.refusal(group, gang, snapshot)) for group in groups)
    group, refusal = next((found for found in refusals if found[1]), (groups[0], None))
    return Verdict(group, group["spec"].get("queue"), refusal)


def as_gangs(group: Obj, pods: Sequence[Obj], snapshot: Snapshot) -> list[Gang]:
    """KAI makes a PodGroup for pods that exist, so one with none is left from a finished job."""
    return POD_GROUP.gangs(group, pods, snapshot) if pods else []


def eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != EVENT or obj.get("reason") != "Evict":
        return None
    if not (action := annotations_of(obj).get("evictor-action-type")):
        return None
    return Eviction(obj["involvedObject"]["uid"], (_ACTIONS.get(action, action), action))


def queues(snapshot: Snapshot) -> Iterator[Queue]:
    for queue in snapshot.all(QUEUE):
        quota = dig(queue, "spec", "resources", "gpu", "quota", default=0)
        used = gpus.amount(dig(queue, "status", "allocated", GPU, default=0))
        if quota < 0:
            yield Queue("kai", name(queue), None, used)
        else:
            yield Queue("kai", name(queue), quota, used, borrowed=max(0, round(used - quota, 5)))
