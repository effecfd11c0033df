"""Who holds each GPU and device. A GPU that pods share counts once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpulab.documents import Obj
from gpulab.hardware import gpus
from gpulab.kube.objects import uid
from gpulab.observe import devices, placement
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import SharedGpu


@dataclass(frozen=True)
class NodeUse:
    #: Each pod that has whole GPUs to itself, and how many.
    whole: list[tuple[Obj, int]] = field(default_factory=list)
    shared: list[SharedGpu] = field(default_factory=list)
    others: list[devices.Held] = field(default_factory=list)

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
        for held in devices.held(snapshot):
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
