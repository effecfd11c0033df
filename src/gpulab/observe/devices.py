"""Devices other than whole GPUs: MIG slices, and those that pods claim through DRA."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.kube.objects import NODE, POD, Kind, name, namespace
from gpulab.observe import placement
from gpulab.observe.snapshot import Snapshot

_API = "resource.k8s.io/v1"
DEVICE_CLASS = Kind(_API, "DeviceClass")
RESOURCE_CLAIM = Kind(_API, "ResourceClaim")
RESOURCE_SLICE = Kind(_API, "ResourceSlice")
KINDS = (DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE)


@dataclass(frozen=True)
class Held:
    """Devices of one type that one pod holds."""

    #: The resource of a MIG slice, or the name of a DRA driver.
    device_type: str
    count: int
    #: None for a device that belongs to no one node.
    node: str | None
    #: The pod, or else a claim that is allocated and has none.
    holder: Obj


def offered(snapshot: Snapshot) -> dict[str, dict[str, int]]:
    """For each node, how many devices it has of each type."""
    found = {name(node): gpus.slices_offered(node) for node in snapshot.all(NODE)}
    for (driver, _, _), node in snapshot.derive(_published).items():
        if node in found:
            found[node][driver] = found[node].get(driver, 0) + 1
    return found


def held(snapshot: Snapshot) -> Iterator[Held]:
    for node, pods in snapshot.derive(placement.pods_by_node).items():
        for pod in pods:
            for resource, count in gpus.slices_requested(pod).items():
                yield Held(resource, count, node, pod)
    nodes = snapshot.derive(_published)
    # Claims can share a device, which is still one device.
    claimed = {
        (result["driver"], result["pool"], result["device"]): claim
        for claim in snapshot.all(RESOURCE_CLAIM)
        for result in dig(claim, "status", "allocation", "devices", "results", default=[])
        if not result.get("adminAccess")
    }
    for device, claim in claimed.items():
        users = dig(claim, "status", "reservedFor", default=[])
        found = (snapshot.get(POD, user["name"], namespace(claim)) for user in users)
        yield Held(device[0], 1, nodes.get(device), next(filter(None, found), claim))


def _published(snapshot: Snapshot) -> dict[tuple[str, str, str], str | None]:
    """The node of each DRA device, by its driver, pool and name."""
    return {
        (spec["driver"], spec["pool"]["name"], device["name"]): (
            device.get("nodeName") or spec.get("nodeName")
        )
        for spec in (found["spec"] for found in snapshot.all(RESOURCE_SLICE))
        for device in spec.get("devices") or ()
    }
