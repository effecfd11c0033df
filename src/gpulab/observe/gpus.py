"""Counting GPUs on pods and nodes."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable

from gpulab.kube.objects import NODE, POD, condition, deleting, ended, is_true, name
from gpulab.model.documents import Obj, dig
from gpulab.model.shape import GPU
from gpulab.observe.snapshot import Snapshot

_SUFFIXES = {"m": 1e-3, "k": 1e3, "M": 1e6, "Ki": 2.0**10, "Mi": 2.0**20}


def amount(quantity: str | float) -> float:
    """A count of GPUs as a number. The API server writes 8000 as "8k"."""
    digits = str(quantity).rstrip("mkMKi")
    return float(digits) * _SUFFIXES.get(str(quantity)[len(digits) :], 1)


def requested(pod: Obj) -> int:
    """The whole GPUs that a pod, or a pod template, asks for."""

    def asked(container: Obj) -> int:
        return int(amount(dig(container, "resources", "limits", GPU, default=0)))

    spec = pod["spec"]
    return max([sum(map(asked, spec["containers"])), *map(asked, spec.get("initContainers", []))])


def allocatable(node: Obj) -> int:
    return int(amount(dig(node, "status", "allocatable", GPU, default=0)))


def why_closed(node: Obj) -> str | None:
    """Why an ordinary pod cannot land on this node, if it cannot."""
    if not is_true(node, "Ready"):
        return "is not Ready"
    if node["spec"].get("unschedulable"):
        return "is cordoned"
    return None


def was_refused(pod: Obj) -> bool:
    """Its scheduler has looked at this pod, and found no place for it."""
    waits = "nodeName" not in pod["spec"] and not ended(pod) and not deleting(pod)
    return waits and condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def would_fit(pods: Iterable[Obj], snapshot: Snapshot) -> bool:
    """Whether the free GPUs, wherever they are, have room for all of these pods."""
    room = list(snapshot.derive(free))
    for wanted in sorted(map(requested, pods), reverse=True):
        if (tightest := bisect_left(room, wanted)) == len(room):
            return False
        insort(room, room.pop(tightest) - wanted)
    return True


def free(snapshot: Snapshot) -> list[int]:
    """The free GPUs of each node that takes pods, fewest first."""
    held = snapshot.derive(holders)
    nodes = (node for node in snapshot.all(NODE) if not why_closed(node))
    return sorted(allocatable(n) - sum(map(requested, held.get(name(n), []))) for n in nodes)


def holders(snapshot: Snapshot) -> dict[str, list[Obj]]:
    """For each node, the pods that hold GPUs on it."""
    held: dict[str, list[Obj]] = {}
    for pod in snapshot.all(POD):
        if pod["spec"].get("nodeName") and not ended(pod) and requested(pod):
            held.setdefault(pod["spec"]["nodeName"], []).append(pod)
    return held
