"""Where pods are placed, and which GPUs that leaves free."""

from bisect import bisect_left, insort
from collections.abc import Iterable

from gpulab.documents import Obj
from gpulab.hardware import gpus
from gpulab.kube.objects import NODE, POD, condition, deleting, ended, name
from gpulab.observe.snapshot import Snapshot


def was_refused(pod: Obj) -> bool:
    """Its scheduler has looked at this pod, and found no place for it."""
    waits = "nodeName" not in pod["spec"] and not ended(pod) and not deleting(pod)
    return waits and condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def would_fit(pods: Iterable[Obj], snapshot: Snapshot) -> bool:
    """Whether the free GPUs, wherever they are, have room for all of these pods."""
    room = list(snapshot.derive(free))
    for wanted in sorted(map(gpus.requested, pods), reverse=True):
        if (tightest := bisect_left(room, wanted)) == len(room):
            return False
        insort(room, room.pop(tightest) - wanted)
    return True


def free(snapshot: Snapshot) -> list[int]:
    """The free GPUs of each node that takes pods, fewest first."""
    held = snapshot.derive(holders)
    nodes = (node for node in snapshot.all(NODE) if not gpus.why_closed(node))
    return sorted(
        gpus.allocatable(n) - sum(map(gpus.requested, held.get(name(n), []))) for n in nodes
    )


def holders(snapshot: Snapshot) -> dict[str, list[Obj]]:
    """For each node, the pods that hold GPUs on it."""
    held: dict[str, list[Obj]] = {}
    for pod in snapshot.all(POD):
        if pod["spec"].get("nodeName") and not ended(pod) and gpus.requested(pod):
            held.setdefault(pod["spec"]["nodeName"], []).append(pod)
    return held
