"""How a copy of a cluster gets back the workloads of KAI."""

from collections.abc import Hashable

from gpulab.components.kai.api import POD_GROUP
from gpulab.components.kai.observe import DEFAULTS
from gpulab.components.restore import Restoring, StandIn, events_about, join_group
from gpulab.documents import Obj
from gpulab.kube.objects import annotations_of, uid
from gpulab.observe.snapshot import Snapshot


def _adopt(stand_in: StandIn, group: Obj, _: Snapshot) -> None:
    """The pod grouper would make a group of its own, by its rules for the stand-in's kind."""
    join_group(stand_in, group, POD_GROUP)
    stand_in.metadata["annotations"]["kai.scheduler/skip-podgrouper"] = "true"


def _rank(group: Obj, _runs: bool) -> Hashable:
    spec = group["spec"]
    return spec.get("queue"), spec.get("priorityClassName"), group["metadata"]["creationTimestamp"]


def _evictors(uids: frozenset[str], cluster: Snapshot) -> list[str]:
    groups = (
        cluster.get(
            POD_GROUP.kind,
            said.get("evictor-pod-group-name"),
            said.get("evictor-pod-group-namespace"),
        )
        for said in map(annotations_of, events_about(uids, cluster))
    )
    return [uid(group) for group in groups if group]


RESTORING = Restoring(
    oldest="v0.10.0",  # the first with an operator
    record=POD_GROUP.kind,
    roles=lambda _group, _pods: None,
    adopt=_adopt,
    rank=_rank,
    scheduler_name=DEFAULTS["scheduler_name"],
    evictors=_evictors,
)
