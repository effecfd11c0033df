"""A copy's workloads, under the kinds and names that they have in the cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpulab.capture.copy.stand_ins import stands_for
from gpulab.capture.model import Capture
from gpulab.components import CATALOG
from gpulab.components.registry import in_order, schedulers
from gpulab.kube.client import connect
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State, Workload
from gpulab.runner.idle import IdleState, wait_for_idle
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import LabSpec
from gpulab.targets import target_for


class WorkloadName(NamedTuple):
    namespace: str
    name: str
    kind: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Mismatch:
    workload: WorkloadName
    captured: State
    #: None if the copy does not have it.
    copy: State | None


@dataclass(frozen=True)
class Fidelity:
    workloads: int
    differ: tuple[Mismatch, ...]


def watching(spec: LabSpec) -> Watcher:
    return Watcher(connect(spec.kubeconfig), in_order(spec.components), target_for(spec))


def wait_for_idle_copy(watcher: Watcher, spec: LabSpec, undecided: Sequence[str] = ()) -> IdleState:
    installed = [own for own in schedulers().values() if own.name in spec.components]
    return wait_for_idle(watcher, installed, undecided=undecided)


def workloads_in(cluster: Snapshot) -> dict[WorkloadName, Workload]:
    found = {}
    for workload in CATALOG.user_workloads(cluster):
        root = workload.root
        submitted = cluster.get(root.kind, root.name, root.namespace)
        root, name = (submitted and stands_for(submitted)) or (root, workload.name)
        found[WorkloadName(root.namespace or "", name, str(root.kind))] = workload
    return found


def fidelity(capture: Capture, copied: Mapping[WorkloadName, Workload]) -> Fidelity:
    differ = []
    for captured in capture.workloads:
        name = WorkloadName(captured.namespace, captured.name, str(captured.kind))
        if (state := copied[name].state if name in copied else None) is not captured.state:
            differ.append(Mismatch(name, captured.state, state))
    return Fidelity(len(capture.workloads), tuple(differ))
