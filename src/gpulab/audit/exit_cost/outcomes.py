"""Reading an object's result from its pods and events. Pure functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gpulab.audit.exit_cost.pod_sets import size
from gpulab.documents import Obj, dig
from gpulab.hardware.gpus import requested
from gpulab.kube.objects import JOB, STATEFUL_SET, Kind, condition, is_true, phase

_NO_ROOM = ("Insufficient nvidia.com/gpu", "Too many pods", "free ports")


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
