"""Who holds each GPU, MIG slice and claimed device."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.kube.objects import NODE, POD, name, namespace, uid
from gpulab.observe import placement
from gpulab.observe.devices import DEVICE_CLASS as DEVICE_CLASS
from gpulab.observe.devices import RESOURCE_CLAIM as RESOURCE_CLAIM
from gpulab.observe.devices import RESOURCE_SLICE as RESOURCE_SLICE
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import SharedGpu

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


def offered_devices(snapshot: Snapshot) -> dict[str, dict[str, int]]:
    """For each node, how many devices it has of each type."""
    found = {name(node): gpus.slices_offered(node) for node in snapshot.all(NODE)}
    for (driver, _, _), node in snapshot.derive(_published).items():
        if node in found:
            found[node][driver] = found[node].get(driver, 0) + 1
    return found


def held_devices(snapshot: Snapshot) -> Iterator[Held]:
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


@dataclass(frozen=True)
class NodeUse:
    #: Each pod that has whole GPUs to itself, and how many.
    whole: list[tuple[Obj, int]] = field(default_factory=list)
    shared: list[SharedGpu] = field(default_factory=list)
    others: list[Held] = field(default_factory=list)

    @property
    def gpus(self) -> int:
        return sum(count for _, count in self.whole) + len(self.shared)


class Usage:
    def __init__(self, snapshot: Snapshot, shared: Iterable[SharedGpu]) -> None:
        self._nodes: defaultdict[str | None, NodeUse] = defaultdict(NodeUse)
        self._portions: defaultdict[str, list[float]] = defaultdict(list)
        self._devices: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._reservations: set[str] = set()
        for gpu in shared:
            self._nodes[gpu.node].shared.append(gpu)
            for share in gpu.shares:
                self._portions[uid(share.pod)].append(share.portion)
            if gpu.reservation:
                self._reservations.add(uid(gpu.reservation))
        for node, pods in snapshot.derive(placement.pods_by_node).items():
            for pod in pods:
                if (count := gpus.requested(pod)) and not self.is_reservation(pod):
                    self._nodes[node].whole.append((pod, count))
        for held in held_devices(snapshot):
            self._nodes[held.node].others.append(held)
            self._devices[uid(held.holder)][held.device_type] += held.count

    def of_node(self, name: str) -> NodeUse:
        return self._nodes[name]

    def is_reservation(self, pod: Obj) -> bool:
        """Whether the pod only keeps a GPU for other pods to share."""
        return uid(pod) in self._reservations

    def portions(self, pods: Iterable[Obj]) -> list[float]:
        """Each part of a shared GPU that these pods hold."""
        return [portion for pod in pods for portion in self._portions.get(uid(pod), ())]

    def devices(self, pods: Iterable[Obj]) -> Counter[str]:
        """The MIG slices and DRA devices that these pods hold, by type."""
        return sum((self._devices[uid(p)] for p in pods if uid(p) in self._devices), Counter())
