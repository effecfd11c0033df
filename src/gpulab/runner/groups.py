"""A group of workloads at one moment, and the counts that expectations ask about."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.kube.objects import NODE, Ref, labels, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import State, Workload


@dataclass(frozen=True)
class GroupState:
    """The workloads of one group, at one moment."""

    workloads: Sequence[Workload]
    #: The reasons for the evictions of each workload that was ever evicted.
    evictions: Mapping[str, Sequence[str]]
    cluster: Snapshot
    #: The node label for each level of the topology.
    levels: Mapping[str, str]
    #: Objects that are gone, though the scenario did not delete them and none was evicted.
    missing: Sequence[Ref] = ()
    #: The group has never had a workload, as with a Deployment of zero replicas.
    empty: bool = False

    @property
    def whole(self) -> bool:
        """Whether the group has had workloads and lost none, so that a zero count has meaning."""
        return not self.missing and not self.empty

    @property
    def is_steady(self) -> bool:
        return all(workload.is_steady for workload in self.workloads)

    def having(self, state: State) -> list[Workload]:
        return [workload for workload in self.workloads if workload.state is state]

    def count(self, what: str) -> int:
        match what:
            case "pods":
                return sum(len(workload.pods) for workload in self.workloads)
            case "ready":
                return sum(workload.ready for workload in self.workloads)
            case "failed":
                return sum(workload.failed for workload in self.workloads)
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


class Groups:
    """Remembers a run's workloads and their evictions, since their objects may be deleted."""

    def __init__(self, levels: Mapping[str, str]) -> None:
        self._levels = levels
        self._evicted: dict[str, dict[str, None]] = {}
        self._related_uids: dict[tuple[Ref, str], set[str]] = {}
        self._uids: dict[Ref, str] = {}
        self._deleted: set[Ref] = set()

    def note_evictions(self, obj: Obj) -> None:
        for eviction in CATALOG.evictions(obj):
            self._evicted.setdefault(eviction.subject, {}).update(dict.fromkeys(eviction.reasons))

    def note_deleted(self, roots: Iterable[Ref]) -> None:
        """Record that the scenario itself deleted these workloads."""
        self._deleted.update(roots)

    def evictions(self, uids: Collection[str]) -> list[str]:
        """Every reason for which an eviction was ever reported on one of these UIDs."""
        known = sorted(subject for subject in uids if subject in self._evicted)
        return list(dict.fromkeys(r for subject in known for r in list(self._evicted[subject])))

    def state(self, roots: Collection[Ref], cluster: Snapshot) -> GroupState:
        members = [workload for workload in CATALOG.workloads(cluster) if workload.root in roots]
        # Remembered, since an eviction may delete the object on which it was reported.
        for member in members:
            self._related_uids.setdefault((member.root, member.name), set()).update(
                member.related_uids
            )
        ever = [(name, uids) for (root, name), uids in self._related_uids.items() if root in roots]
        evicted = {name: reasons for name, uids in ever if (reasons := self.evictions(uids))}
        # To evict a bare pod is to delete it.
        excused = {subject for name, uids in ever if name in evicted for subject in uids}
        missing = []
        for root in roots:
            if found := cluster.get(root.kind, root.name, root.namespace):
                self._uids[root] = uid(found)
            elif root not in self._deleted and self._uids.get(root) not in excused:
                missing.append(root)
        missing.sort(key=str)
        return GroupState(members, evicted, cluster, self._levels, missing, empty=not ever)
