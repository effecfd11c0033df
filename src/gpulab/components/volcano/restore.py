"""How a copy of a cluster gets back the workloads of Volcano."""

from collections.abc import Hashable, Sequence

from gpulab.components.restore import PodRole, Restoring, join_group
from gpulab.components.volcano.api import POD_GROUP, QUEUE
from gpulab.documents import Obj, dig
from gpulab.hardware.resources import quantity
from gpulab.observe.snapshot import Snapshot


def _roles(group: Obj, pods: Sequence[Obj]) -> list[PodRole] | None:
    """Until its PodGroup is enqueued a job has no pods, so its minimum is shared out evenly."""
    if pods:
        return None
    count = group["spec"].get("minMember") or 1
    each = {
        resource: _share(resource, total, count)
        for resource, total in group["spec"].get("minResources", {}).items()
        if resource != "pods" and not resource.startswith(("count/", "requests.", "limits."))
    }
    container = {"name": "main", "resources": {"limits": each}}
    spec = {"schedulerName": "volcano", "containers": [container]}
    return [PodRole("main", count, {"spec": spec}, [])]


def _share(resource: str, total: str, count: int) -> str:
    if resource == "cpu":
        return f"{int(quantity(total) * 1000 / count)}m"
    return str(int(quantity(total) / count))


def _complete(cluster: Snapshot) -> None:
    # The scheduler passes over a queue with no state, and so would see only some of them at first.
    for queue in cluster.all(QUEUE):
        queue["status"] = {"state": dig(queue, "status", "state", default="Open")}


def _rank(group: Obj, runs: bool) -> Hashable:
    """It tries nodes in no fixed order, so any running workload of a queue may be the victim."""
    spec = group["spec"]
    if runs:
        return (spec.get("queue"),)
    return spec.get("queue"), spec.get("priorityClassName"), group["metadata"]["creationTimestamp"]


RESTORING = Restoring(
    oldest="v1.11.0",  # the first with a root queue
    record=POD_GROUP.kind,
    roles=_roles,
    adopt=lambda stand_in, group, _: join_group(stand_in, group, POD_GROUP),
    complete=_complete,
    rank=_rank,
)
