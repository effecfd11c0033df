"""Where pods are placed, and what that leaves free."""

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


def holders_covering(holding: Iterable[tuple[Obj, Resources]], short: Resources) -> tuple[Obj, ...]:
    """The first of these holders that, between them, hold what is short."""
    chosen, freed = [], dict[str, Decimal]()
    for holder, held in holding:
        if not (missing := resources.shortfall(short, freed)):
            break
        if any(map(held.get, missing)):
            chosen.append(holder)
            freed = resources.total([freed, held])
    return tuple(chosen)


def _free_resources(snapshot: Snapshot) -> list[Resources]:
    """What is free on each node that takes pods, the one with the fewest GPUs first."""
    nodes = (node for node in snapshot.all(NODE) if not gpus.why_unschedulable(node))
    left = (resources.minus(resources.allocatable(n), taken(n, snapshot)) for n in nodes)
    return sorted(left, key=_gpus)


def free_gpus(snapshot: Snapshot) -> list[int]:
    """The free GPUs of each node that takes pods, fewest first."""
    return [int(_gpus(room)) for room in snapshot.derive(_free_resources)]


def taken(node: Obj, snapshot: Snapshot) -> Resources:
    """The requests of a node's pods."""
    return resources.total(
        map(resources.requests, snapshot.derive(pods_by_node).get(name(node), ()))
    )


def pods_by_node(snapshot: Snapshot) -> dict[str, list[Obj]]:
    """For each node, its pods that have not ended."""
    found: dict[str, list[Obj]] = {}
    for pod in snapshot.all(POD):
        if pod["spec"].get("nodeName") and not ended(pod):
            found.setdefault(pod["spec"]["nodeName"], []).append(pod)
    return found


def _gpus(amounts: Resources) -> Decimal:
    return max(amounts.get(GPU, Decimal(0)), Decimal(0))
