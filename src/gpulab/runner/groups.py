"""A group of workloads at one moment, and the counts that expectations ask about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpulab.kube.objects import NODE, labels
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State, Workload


@dataclass(frozen=True)
class GroupState:
    """One group at one moment."""

    workloads: Sequence[Workload]
    #: For each of its workloads that was ever evicted, every name of every reason.
    evictions: Mapping[str, Sequence[str]]
    cluster: Snapshot
    #: The node label for each level of the topology.
    levels: Mapping[str, str]

    @property
    def at_rest(self) -> bool:
        return all(workload.at_rest for workload in self.workloads)

    def having(self, state: State) -> list[Workload]:
        return [workload for workload in self.workloads if workload.state is state]

    def count(self, what: str) -> int:
        match what:
            case "pods":
                return sum(len(workload.pods) for workload in self.workloads)
            case "ready":
                return sum(workload.ready for workload in self.workloads)
            case "evicted":
                return len(self.evictions)
        return len(self.having(State(what)))

    def domains(self, workload: Workload, level: str) -> set[str | None]:
        """The nodes, racks or blocks that a workload runs in. None is an unlabelled node."""
        nodes = (self.cluster.get(NODE, name) for name in workload.nodes)
        return {labels(node).get(self.levels[level]) if node else None for node in nodes}

    def spread(self, level: str) -> list[Workload]:
        """The running workloads that are not within one node, rack or block."""
        found = ((running, self.domains(running, level)) for running in self.having(State.RUNNING))
        return [workload for workload, domains in found if len(domains) > 1 or None in domains]
