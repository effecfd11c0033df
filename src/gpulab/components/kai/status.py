"""Reading KAI, which records its decision on each gang in a PodGroup. Run:ai does the same."""

from collections.abc import Iterator, Sequence

from gpulab.components.kai import reasons
from gpulab.components.kai.api import DEFAULTS, POD_GROUP, QUEUE
from gpulab.components.kai.quota import counted
from gpulab.documents import Obj, dig
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import EVENT, JOB, Kind, annotations_of, labels, name
from gpulab.observe import creation
from gpulab.observe.kinds import pod_groups
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Eviction, Gang, Queue, Verdict

_ACTIONS = {"preempt": "preemption"}
_TOPOLOGY_ANNOTATIONS = {
    "topology": "topology",
    "requiredTopologyLevel": "topology-required-placement",
}


def verdict(gang: Gang, snapshot: Snapshot) -> Verdict | None:
    names = DEFAULTS | snapshot.settings.get("kai", {})
    if not any(pod["spec"].get("schedulerName") == names["scheduler_name"] for pod in gang.pods):
        return _before_its_pods(gang, names, snapshot)
    groups = pod_groups(gang, snapshot, POD_GROUP)
    if not groups:
        return Verdict(queue=labels(gang.pods[0]).get(names["queue_label"]))
    for group in groups:
        if found := reasons.refusal(group, gang, snapshot):
            return Verdict(group, group["spec"].get("queue"), found[0], requests=[found[1]])
    unmade = _before_its_pods(gang, names, snapshot) or Verdict()
    return Verdict(groups[0], groups[0]["spec"].get("queue"), requests=unmade.requests)


def _before_its_pods(gang: Gang, names: Obj, snapshot: Snapshot) -> Verdict | None:
    """What KAI will ask of a gang's pods, if the API server has refused some."""
    template = creation.template_of(gang.root)
    if not template or template["spec"].get("schedulerName") != names["scheduler_name"]:
        return None
    if not creation.refusal(gang, snapshot):
        return None
    marks = dig(template, "metadata", "labels", default={}) | labels(gang.root)
    of_kind = "train" if Kind.of(gang.root) == JOB else "inference"
    stated = marks.get("priorityClassName") or template["spec"].get("priorityClassName")
    constraint = {
        field: annotations_of(gang.root).get(f"kai.scheduler/{key}")
        for field, key in _TOPOLOGY_ANNOTATIONS.items()
    }
    spec = {
        "queue": marks.get(names["queue_label"], "default-queue"),
        "priorityClassName": stated or of_kind,
        "preemptibility": marks.get("kai.scheduler/preemptibility"),
        "topologyConstraint": constraint,
    }
    pods = [(template, creation.missing_pods(gang))]
    group = {"metadata": {"labels": marks}, "spec": spec}
    return Verdict(requests=[reasons.request_of(group, pods, gang, snapshot)])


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
        used = float(counted(dig(queue, "status", "allocated"), GPU))
        if quota < 0:
            yield Queue("kai", name(queue), None, used)
        else:
            yield Queue("kai", name(queue), quota, used, borrowed=max(0, round(used - quota, 5)))
