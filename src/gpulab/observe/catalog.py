"""The workload kinds and observers with which a cluster is read. Components supply both."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from gpulab.documents import Obj
from gpulab.hardware import gpus
from gpulab.kube.objects import EVENT, NODE, Kind, name, namespace, uid
from gpulab.observe import claims, creation, usage
from gpulab.observe.kinds import Kinds, family, gangs
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Eviction, Gang, Observer
from gpulab.observe.usage import Usage
from gpulab.observe.workloads import Workload, judge

#: The kinds that a pod can name, or that limit a namespace's pods.
NAMED_BY_PODS = (*creation.KINDS, *claims.KINDS)


@dataclass(frozen=True)
class _GangKey:
    """Equal for gangs that are equal in every field. A gang's objects cannot be hashed."""

    gang: Gang

    def __hash__(self) -> int:
        return hash((uid(self.gang.root), self.gang.name))


@dataclass(frozen=True, eq=False)
class Catalog:
    kinds: Kinds
    #: In the order in which a workload meets their schedulers.
    observers: Sequence[Observer]
    #: Where the cluster's own pods run.
    system_namespaces: Collection[str]
    #: The observers whose queues the reader has no right to see.
    queues_hidden: Sequence[Observer] = ()
    #: If set, only the refusals of these workloads, and of the others in their queues, are
    #: worked out. The rest are as their schedulers gave them.
    focus: Callable[[Workload], bool] | None = None

    @property
    def subjects(self) -> list[Kind]:
        """The kinds of nodes, workloads and queues, and of what is said about them."""
        read = (kind for observer in self.observers for kind in observer.kinds)
        return list(dict.fromkeys([NODE, EVENT, *family(self.kinds), *usage.KINDS, *read]))

    @property
    def watched(self) -> list[Kind]:
        """Every kind that an observation reads."""
        return list(dict.fromkeys([*self.subjects, *NAMED_BY_PODS]))

    def workloads(self, snapshot: Snapshot) -> list[Workload]:
        return snapshot.derive(self._judge_all)

    def usage(self, snapshot: Snapshot) -> Usage:
        return snapshot.derive(self._usage)

    def user_workloads(self, snapshot: Snapshot) -> list[Workload]:
        """Every workload, except reservation pods and those in system namespaces with no GPU."""
        usage = self.usage(snapshot)

        def is_users(workload: Workload) -> bool:
            pods = workload.pods
            if workload.root.namespace not in self.system_namespaces:
                return not any(map(usage.is_reservation, pods))
            holds = any(map(gpus.requested, pods)) or usage.portions(pods) or usage.devices(pods)
            return bool(holds) or any(workload.asks)

        return list(filter(is_users, self.workloads(snapshot)))

    def evictions(self, obj: Obj) -> list[Eviction]:
        return [found for observer in self.observers if (found := observer.eviction(obj))]

    def _judge_all(self, snapshot: Snapshot) -> list[Workload]:
        keys = list(map(_GangKey, gangs(snapshot, self.kinds, self.observers)))
        found = [snapshot.derive(self._judge, key, self.focus is None) for key in keys]
        if self.focus is None:
            return found
        queues = {workload.queue_key for workload in found if self.focus(workload)} - {None}
        return [
            snapshot.derive(self._judge, key, True)
            if self.focus(workload) or workload.queue_key in queues
            else workload
            for key, workload in zip(keys, found, strict=True)
        ]

    def _judge(self, snapshot: Snapshot, key: _GangKey, in_full: bool) -> Workload:
        root = key.gang.root
        # Read only so that this judgment is forgotten once its object has changed or gone.
        snapshot.get(Kind.of(root), name(root), namespace(root))
        return judge(key.gang, snapshot, self.observers, in_full=in_full)

    def _usage(self, snapshot: Snapshot) -> Usage:
        return Usage(
            snapshot, (gpu for each in self.observers for gpu in each.shared_gpus(snapshot))
        )
