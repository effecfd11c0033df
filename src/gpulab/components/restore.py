"""How a copy of a cluster gets back the workloads of one scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpulab.documents import Obj
from gpulab.kube.objects import name
from gpulab.observe.kinds import WorkloadKind
from gpulab.observe.snapshot import Snapshot


@dataclass(frozen=True)
class PodRole:
    """The pods of a workload that share one template."""

    name: str
    count: int
    template: Obj
    #: The pods of this role that exist.
    pods: list[Obj]


@dataclass(frozen=True)
class StandIn:
    """What takes the place of a workload whose operator the copy does not run."""

    #: The metadata of the object that is submitted.
    metadata: Obj
    #: That object's spec, without its pod templates.
    spec: Obj
    roles: Sequence[PodRole]
    records: Sequence[Obj]


def editable_metadata(obj: Obj, key: str) -> dict[str, str]:
    """The `labels` or the `annotations` of an object or a template, to change."""
    found: dict[str, str] = obj.setdefault("metadata", {}).setdefault(key, {})
    return found


def events_about(uids: frozenset[str], cluster: Snapshot) -> list[Obj]:
    return [event for key in uids for event in cluster.events({"metadata": {"uid": key}})]


def join_group(stand_in: StandIn, group: Obj, row: WorkloadKind) -> None:
    """Put the pods that a stand-in makes into the captured PodGroup."""
    for role in stand_in.roles:
        editable_metadata(role.template, "annotations").setdefault(str(row.group_key), name(group))
