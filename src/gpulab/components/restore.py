"""How a copy of a cluster gets back the workloads of one scheduler.

The objects that these functions change are the copy's own, and are not yet in its cluster.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, name
from gpulab.observe.kinds import WorkloadKind
from gpulab.observe.snapshot import Snapshot


@dataclass(frozen=True)
class PodRole:
    """Those pods of a workload that have one template."""

    name: str
    count: int
    template: Obj
    #: Those that exist.
    pods: list[Obj]


@dataclass(frozen=True)
class StandIn:
    """What takes the place of a workload whose operator the copy does not run."""

    #: Of the object that is submitted.
    metadata: Obj
    #: Of that object too, without its pod templates.
    spec: Obj
    roles: Sequence[PodRole]
    records: Sequence[Obj]


@dataclass(frozen=True)
class Restoring:
    #: The first version that can run a copy.
    oldest: str
    #: The kind in which it keeps its decision on a workload.
    record: Kind
    #: The roles that a record describes, given the workload's pods. None to go by the pods.
    roles: Callable[[Obj, Sequence[Obj]], list[PodRole] | None]
    #: Makes it take a stand-in for the workload of a record, given the cluster's other objects.
    adopt: Callable[[StandIn, Obj, Snapshot], None]
    #: Of two records with an equal rank, it may start either first or, if they run, evict either.
    rank: Callable[[Obj, bool], Hashable]
    #: The name by which pods ask for it in a lab, if a cluster may have given it another.
    scheduler_name: str | None = None
    #: Adds what its controllers expect of the objects, and a capture leaves out.
    complete: Callable[[Snapshot], None] = lambda _: None
    #: The UIDs of those for which it evicted a workload, given that workload's own UIDs.
    evictors: Callable[[frozenset[str], Snapshot], list[str]] = lambda _uids, _cluster: []
    #: Helm values without which it would not manage stand-ins, given its configuration.
    values: Callable[[Obj], Obj] = lambda _: {}
    #: The objects to create, in this order, only once it has read all the others.
    created_last: Callable[[Snapshot], list[Obj]] = lambda _: []
    #: Why it has not read them all, if it has not.
    still_reading: Callable[[Kube], str | None] = lambda _: None


def marks(obj: Obj, key: str) -> dict[str, str]:
    """The `labels` or the `annotations` of an object or a template, to change."""
    found: dict[str, str] = obj.setdefault("metadata", {}).setdefault(key, {})
    return found


def events_about(uids: frozenset[str], cluster: Snapshot) -> list[Obj]:
    return [event for key in uids for event in cluster.events({"metadata": {"uid": key}})]


def join_group(stand_in: StandIn, group: Obj, row: WorkloadKind) -> None:
    """Put the pods that a stand-in makes into the captured PodGroup."""
    for role in stand_in.roles:
        marks(role.template, "annotations").setdefault(str(row.group_key), name(group))
