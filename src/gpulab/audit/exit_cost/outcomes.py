"""What became of an object in the lab. Objects in, an outcome out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gpulab.audit.exit_cost.portable import size
from gpulab.kube.objects import JOB, STATEFUL_SET, Kind, condition, is_true, phase
from gpulab.model.documents import Obj, dig

_NO_ROOM = ("Insufficient nvidia.com/gpu", "Too many pods", "free ports")


class End(Enum):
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
    #: Nothing can be said.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Outcome:
    end: End
    words: str
    #: The lab had no room for some of its pods.
    cramped: bool = False


def outcome(root: Obj, pods: Sequence[Obj], events: Sequence[Obj], last: bool) -> Outcome | None:
    """None while something is under way, unless this is the `last` look."""
    wanted = max(size(root), len(pods))
    if not wanted:
        return Outcome(End.UNKNOWN, "it asks for no pods")
    running = sum(phase(pod) == "Running" for pod in pods)
    waits = [wait for pod in pods if (wait := _wait(pod))]
    # A StatefulSet makes no more pods while one waits.
    all_made = len(pods) == wanted or (bool(waits) and Kind.of(root) == STATEFUL_SET)
    if pods and (last or (all_made and running + len(waits) == len(pods))):
        if running:
            cramped = any(wait.cramped for wait in waits)
            return Outcome(End.RAN, f"{running} of {wanted} pods ran", cramped)
        if waits:
            return waits[0]
    if not pods and (stopped := _podless(root, events)):
        return stopped
    return Outcome(End.UNKNOWN, "it neither ran nor was refused in time") if last else None


def _wait(pod: Obj) -> Outcome | None:
    spec, scheduled = pod["spec"], condition(pod, "PodScheduled")
    if spec.get("nodeName"):
        return None
    if scheduled.get("reason") == "SchedulingGated":
        gates = ", ".join(gate["name"] for gate in spec.get("schedulingGates", []))
        return Outcome(End.GATED, f"nothing lifts the scheduling gate {gates}")
    if scheduled.get("reason") == "Unschedulable":
        words = scheduled["message"].split(" no new claims")[0].split(" preemption:")[0]
        return Outcome(End.UNSCHEDULABLE, words, any(phrase in words for phrase in _NO_ROOM))
    if not scheduled and spec["schedulerName"] != "default-scheduler":
        words = f"nothing answers to {spec['schedulerName']}: Pending, while a later pod ran"
        return Outcome(End.UNANSWERED, words)
    return None


def _podless(root: Obj, events: Sequence[Obj]) -> Outcome | None:
    for event in events:
        if event.get("reason") == "FailedCreate":
            return Outcome(End.REFUSED, event["message"])
    if Kind.of(root) != JOB:
        return None
    if is_true(root, "Suspended"):
        return Outcome(End.SUSPENDED, "it stays suspended: nothing admits it")
    manager = dig(root, "spec", "managedBy", default="kubernetes.io/job-controller")
    if manager != "kubernetes.io/job-controller":
        return Outcome(End.UNMANAGED, f"nothing answers to {manager}: no pod was made")
    return None
