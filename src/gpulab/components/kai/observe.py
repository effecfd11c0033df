"""Reading KAI, which records its decision on each gang in a PodGroup. Run:ai does the same."""

from collections.abc import Iterator

from gpulab.components.kai.sharing import asks_for_fraction, has_room, shared_gpus
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import EVENT, Kind, annotations_of, condition, labels, name
from gpulab.observe import placement
from gpulab.observe.kinds import pod_group, pod_groups
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Eviction, Gang, Observer, Queue, Refusal, Verdict, cause_in

QUEUE = Kind("scheduling.run.ai/v2", "Queue")
POD_GROUP = pod_group(Kind("scheduling.run.ai/v2alpha2", "PodGroup"), "pod-group-name")

#: The settings of this observer, as KAI has them. Run:ai goes by other names.
DEFAULTS = {"scheduler_name": "kai-scheduler", "queue_label": "kai.scheduler/queue"}

_REASONS = {"OverLimit": Cause.QUOTA, "NonPreemptibleOverQuota": Cause.QUOTA}
_PHRASES = (
    ("topology", Cause.TOPOLOGY),
    ("didn't have enough resources", Cause.CAPACITY),
    ("Resources were found for", Cause.CAPACITY),
    ("didn't match", Cause.TOPOLOGY),
    ("no nodes with enough resources", Cause.CAPACITY),
)
#: All that KAI says when a request for GPU memory fits no GPU.
_NO_REASON = "Unable to schedule pod"
_ACTIONS = {"preempt": "preemption"}


def _verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    names = DEFAULTS | snapshot.settings.get("kai", {})
    if not any(pod["spec"].get("schedulerName") == names["scheduler_name"] for pod in gang.pods):
        return None
    groups = pod_groups(gang, snapshot, POD_GROUP)
    if not groups:
        return Verdict(queue=labels(gang.pods[0]).get(names["queue_label"]))
    refused = ((group, refusal) for group in groups if (refusal := _refusal(group, gang, snapshot)))
    group, refusal = next(refused, (groups[0], None))
    return Verdict(group, group["spec"].get("queue"), refusal)


def _refusal(group: Obj, gang: Gang, snapshot: Snapshot) -> Refusal | None:
    # The group's entry can outlast the wait, and then says nothing of a pod that came after it.
    if (pod := next(filter(placement.was_refused, gang.pods), None)) is None:
        return None
    if conditions := dig(group, "status", "schedulingConditions"):
        reasons = conditions[-1].get("reasons") or [conditions[-1]]
    else:  # a group that has its minimum has no entry, and only its other pods say why they wait
        said = condition(pod, "PodScheduled").get("message", "")
        reasons = [{"reason": said.partition(":")[0], "message": said}]
    message = " ".join(" ".join(entry.get("message", "") for entry in reasons).split())
    stated = (_REASONS[entry["reason"]] for entry in reasons if entry.get("reason") in _REASONS)
    cause = next(stated, None) or cause_in(message, _PHRASES)
    unstated = cause is Cause.UNEXPLAINED and _NO_REASON in message
    if unstated and asks_for_fraction(pod) and not has_room(pod, snapshot):
        return Refusal("kai", Cause.CAPACITY, message, inferred=True)
    return Refusal("kai", cause, message)


def _eviction(obj: Obj) -> Eviction | None:
    if Kind.of(obj) != EVENT or obj.get("reason") != "Evict":
        return None
    if not (action := annotations_of(obj).get("evictor-action-type")):
        return None
    return Eviction(obj["involvedObject"]["uid"], (_ACTIONS.get(action, action), action))


def _queues(snapshot: Snapshot) -> Iterator[Queue]:
    for queue in snapshot.all(QUEUE):
        quota = dig(queue, "spec", "resources", "gpu", "quota", default=0)
        used = gpus.amount(dig(queue, "status", "allocated", GPU, default=0))
        yield Queue("kai", name(queue), None if quota < 0 else quota, used)


OBSERVER = Observer(
    (POD_GROUP.kind, QUEUE), _verdict, _eviction, _queues, queue_kind=QUEUE, shared_gpus=shared_gpus
)
