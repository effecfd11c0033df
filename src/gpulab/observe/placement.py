"""Where pods are placed, and what that leaves free."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware import gpus, resources
from gpulab.hardware.resources import Resources
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, POD, condition, deleting, ended, name
from gpulab.observe.snapshot import Snapshot


def was_refused(pod: Obj) -> bool:
    """Its scheduler has looked at this pod, and found no place for it."""
    waits = "nodeName" not in pod["spec"] and not ended(pod) and not deleting(pod)
    return waits and condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def would_fit(pods: Iterable[Obj], snapshot: Snapshot) -> bool:
    """Whether the nodes, wherever they are, have room for all of these pods.

    The pod with the most GPUs goes first, each to the node with the fewest that it fits.
    """
    left = list(snapshot.derive(rooms))
    for wanted in sorted(map(resources.requests, pods), key=_gpus, reverse=True):
        enough = range(bisect_left(left, _gpus(wanted), key=_gpus), len(left))
        tightest = next((at for at in enough if resources.fits(wanted, left[at])), None)
        if tightest is None:
            return False
        insort(left, resources.minus(left.pop(tightest), wanted), key=_gpus)
    return True


def rooms(snapshot: Snapshot) -> list[Resources]:
    """What is free on each node that takes pods, the one with the fewest GPUs first."""
    nodes = (node for node in snapshot.all(NODE) if not gpus.why_closed(node))
    left = (resources.minus(resources.allocatable(n), taken(n, snapshot)) for n in nodes)
    return sorted(left, key=_gpus)


def free(snapshot: Snapshot) -> list[int]:
    """The free GPUs of each node that takes pods, fewest first."""
    return [int(_gpus(room)) for room in snapshot.derive(rooms)]


def taken(node: Obj, snapshot: Snapshot) -> Resources:
    """The requests of a node's pods."""
    return resources.total(map(resources.requests, snapshot.derive(bound).get(name(node), ())))


def bound(snapshot: Snapshot) -> dict[str, list[Obj]]:
    """For each node, its pods that have not ended."""
    found: dict[str, list[Obj]] = {}
    for pod in snapshot.all(POD):
        if pod["spec"].get("nodeName") and not ended(pod):
            found.setdefault(pod["spec"]["nodeName"], []).append(pod)
    return found


def _gpus(amounts: Resources) -> Decimal:
    return max(amounts.get(GPU, Decimal(0)), Decimal(0))
