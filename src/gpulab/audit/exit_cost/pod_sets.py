"""A workload's pod templates: what is submitted to try each, and how to read the result.

The lab has no operators. So for a kind such as PyTorchJob, each template is tried as a plain Job.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gpulab.audit.exit_cost.sources import Keys
from gpulab.components.operators import APP_WRAPPER, JOB_SET, LEADER_WORKER_SET, RAY_JOB, TRAIN_JOB
from gpulab.components.tenancy import plain_pod
from gpulab.documents import Obj, dig
from gpulab.hardware.gpus import requested
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import (
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
    condition,
    is_true,
    phase,
)

#: The kinds that Kubernetes runs by itself, and the path to the pod template of each.
BUILT_IN: dict[Kind, tuple[str, ...]] = {
    POD: (),
    CRON_JOB: ("spec", "jobTemplate", "spec", "template"),
    **dict.fromkeys((JOB, DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET), ("spec", "template")),
}
#: The API groups of operators that make pods from the templates in their objects.
_OPERATORS = {
    "kubeflow.org",
    *(kind.group for kind in (APP_WRAPPER, JOB_SET, LEADER_WORKER_SET, RAY_JOB, TRAIN_JOB)),
}

_NO_ROOM = ("Insufficient nvidia.com/gpu", "Too many pods", "free ports")


@dataclass(frozen=True)
class PodSet:
    #: Its role in the workload, such as `Worker`.
    name: str
    #: The path to its template.
    keys: Keys
    template: Obj
    count: int

    @property
    def spec_keys(self) -> Keys:
        return (*self.keys, "spec")


def needs_operator(obj: Obj) -> bool:
    return Kind.of(obj).group in _OPERATORS


def is_workload(obj: Obj) -> bool:
    """Whether the object makes pods, though the audit may be unable to try it."""
    named = obj["kind"].endswith(("Job", "Workload"))
    return named or Kind.of(obj) in BUILT_IN or any(_templates(obj.get("spec"), ("spec",), "", 1))


def pod_sets(obj: Obj) -> list[PodSet]:
    """Empty for an object that the audit cannot run."""
    if (keys := BUILT_IN.get(Kind.of(obj))) is not None:
        return [PodSet("", keys, mapping(obj, *keys), size(_as_built_in(obj)))]
    if Kind.of(obj) == TRAIN_JOB:
        return [_trainer(obj)]
    return list(_templates(obj.get("spec"), ("spec",), "", 1)) if needs_operator(obj) else []


def _templates(found: object, keys: Keys, role: str, count: int) -> Iterator[PodSet]:
    """`role` and `count` come from the mappings above `found`."""
    if isinstance(found, list):
        for index, item in enumerate(found):
            yield from _templates(item, (*keys, index), role, count)
    elif isinstance(found, dict) and isinstance(dig(found, "spec", "containers"), list):
        yield PodSet(role, keys, found, max(count, 1))  # a group scaled to zero can grow
    elif isinstance(found, dict):
        count *= size(found, at=()) * _count(found, "numOfHosts")
        label = found.get("name") or found.get("groupName")
        for key, child in found.items():
            copies = 1
            if key == "workerTemplate":  # the size of a LeaderWorkerSet's group includes its leader
                copies = _count(found, "size") - int("leaderTemplate" in found)
            below = str(label or role) if key in ("spec", "template") else key
            yield from _templates(child, (*keys, key), below, count * copies)


def _trainer(train_job: Obj) -> PodSet:
    """A plain pod with a TrainJob's GPUs, since the real template is in its runtime."""
    trainer = mapping(train_job, "spec", "trainer")
    resources = mapping(trainer, "resourcesPerNode")
    gpus = dig(resources, "limits", GPU, default=dig(resources, "requests", GPU, default=0))
    return PodSet("", ("spec", "trainer"), plain_pod("node", gpus), _count(trainer, "numNodes"))


def run_keys(obj: Obj) -> tuple[str, ...]:
    """The path to the mapping that has its `suspend` and `managedBy`."""
    if Kind.of(obj) == CRON_JOB:
        return ("spec", "jobTemplate", "spec")
    return ("spec", "runPolicy") if mapping(obj, "spec", "runPolicy") else ("spec",)


def submitted(obj: Obj) -> list[Obj]:
    """What to create for each pod set of a workload."""
    if not needs_operator(obj):
        return [_as_built_in(obj)]
    run = mapping(obj, *run_keys(obj))
    waits: Obj = {key: run[key] for key in ("suspend", "managedBy") if key in run}
    return [_stand_in(pod_set, waits) for pod_set in pod_sets(obj)]


def _as_built_in(obj: Obj) -> Obj:
    """The object itself or, for a CronJob, the Job that it would make."""
    template = mapping(obj, "spec", "jobTemplate")
    if Kind.of(obj) != CRON_JOB or not template:
        return obj
    return template | _job(obj["metadata"] | mapping(template, "metadata"))


def _stand_in(pod_set: PodSet, waits: Obj) -> Obj:
    template = {
        "metadata": mapping(pod_set.template, "metadata"),
        "spec": pod_set.template["spec"] | {"restartPolicy": "Never"},
    }
    counts = {"parallelism": pod_set.count, "completions": pod_set.count}
    return _job({"name": "stand-in"}) | {"spec": {**counts, **waits, "template": template}}


def _job(metadata: Obj) -> Obj:
    return {"apiVersion": JOB.api_version, "kind": JOB.name, "metadata": metadata}


def how_tried(obj: Obj) -> str | None:
    """What stood in for a workload, and what was left out. None if it was run itself."""
    if not needs_operator(obj):
        return None
    if Kind.of(obj) == TRAIN_JOB:
        return "tried as a Job of its nodes and GPUs, without its operator or its runtime"
    roles = ", ".join(dict.fromkeys(pod_set.name for pod_set in pod_sets(obj) if pod_set.name))
    templates = f"each pod template ({roles})" if roles else "its pod template"
    return f"tried as a Job for {templates}, without its operator"


def size(workload: Obj, at: tuple[str, ...] = ("spec",)) -> int:
    """How many pods a workload wants at once. For a DaemonSet, one will do."""
    spec = mapping(workload, *at)
    wanted = _count(spec, "replicas", default=_count(spec, "parallelism"))
    return min(wanted, _count(spec, "completions", default=wanted))


def _count(spec: Obj, key: str, default: int = 1) -> int:
    found = spec.get(key)
    return found if isinstance(found, int) else default


def gpus(workload: Obj) -> int:
    """The GPUs that a workload of a built-in kind asks for."""
    (pod_set,) = pod_sets(workload)
    containers = mappings(mapping(pod_set.template, "spec"), "containers")
    limits = (str(dig(container, "resources", "limits", GPU)) for container in containers)
    return pod_set.count * sum(int(limit) for limit in limits if limit.isdecimal())


def mapping(obj: Obj, *keys: str) -> Obj:
    found = dig(obj, *keys)
    return found if isinstance(found, dict) else {}


def mappings(obj: Obj, key: str) -> list[Obj]:
    found = obj.get(key)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


class TrialOutcome(Enum):
    RAN = auto()
    #: By the API server: the object itself, or the pods that its controller made.
    REFUSED = auto()
    SUSPENDED = auto()
    GATED = auto()
    #: Its pods name a scheduler, and none has looked at them.
    UNANSWERED = auto()
    #: It is a Job that names a controller, and none has looked at it.
    UNMANAGED = auto()
    UNSCHEDULABLE = auto()
    #: There is no evidence either way.
    UNKNOWN = auto()


@dataclass(frozen=True)
class TrialResult:
    end: TrialOutcome
    #: Why it did not run.
    message: str
    #: The lab had no room for some of its pods.
    no_room: bool = False
    running: int = 0
    wanted: int = 0
    #: Of the pods that ran.
    without_gpu: int = 0


def outcome(
    root: Obj, pods: Sequence[Obj], events: Sequence[Obj], last: bool
) -> TrialResult | None:
    """The trial's result, or None while it is under way, unless this is the `last` look."""
    wanted = max(size(root), len(pods))
    if not wanted:
        return TrialResult(TrialOutcome.UNKNOWN, "it asks for no pods")
    running = [pod for pod in pods if phase(pod) == "Running"]
    waits = [wait for pod in pods if (wait := _why_pending(pod))]
    # A StatefulSet makes no more pods while one waits.
    all_made = len(pods) == wanted or (bool(waits) and Kind.of(root) == STATEFUL_SET)
    if pods and (last or (all_made and len(running) + len(waits) == len(pods))):
        if running:
            no_room = any(wait.no_room for wait in waits)
            bare = sum(not requested(pod) for pod in running)
            return TrialResult(
                TrialOutcome.RAN, "", no_room, len(running), wanted, without_gpu=bare
            )
        if waits:
            return waits[0]
    if not pods and (stopped := _why_no_pods(root, events)):
        return stopped
    return (
        TrialResult(TrialOutcome.UNKNOWN, "it neither ran nor was refused in time")
        if last
        else None
    )


def _why_pending(pod: Obj) -> TrialResult | None:
    spec, scheduled = pod["spec"], condition(pod, "PodScheduled")
    if spec.get("nodeName"):
        return None
    if scheduled.get("reason") == "SchedulingGated":
        gates = ", ".join(gate["name"] for gate in spec.get("schedulingGates", []))
        return TrialResult(TrialOutcome.GATED, f"nothing lifts the scheduling gate {gates}")
    if scheduled.get("reason") == "Unschedulable":
        message = scheduled["message"].split(" no new claims")[0].split(" preemption:")[0]
        return TrialResult(
            TrialOutcome.UNSCHEDULABLE, message, no_room=any(s in message for s in _NO_ROOM)
        )
    if not scheduled and spec["schedulerName"] != "default-scheduler":
        message = f"nothing answers to {spec['schedulerName']}: Pending, while a later pod ran"
        return TrialResult(TrialOutcome.UNANSWERED, message)
    return None


def _why_no_pods(root: Obj, events: Sequence[Obj]) -> TrialResult | None:
    for event in events:
        if event.get("reason") == "FailedCreate":
            return TrialResult(TrialOutcome.REFUSED, event["message"])
    if Kind.of(root) != JOB:
        return None
    if is_true(root, "Suspended"):
        return TrialResult(TrialOutcome.SUSPENDED, "it stays suspended: nothing admits it")
    manager = dig(root, "spec", "managedBy", default="kubernetes.io/job-controller")
    if manager != "kubernetes.io/job-controller":
        return TrialResult(TrialOutcome.UNMANAGED, f"nothing answers to {manager}: no pod was made")
    return None
