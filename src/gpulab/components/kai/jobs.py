"""How a replay hands jobs to KAI."""

from collections.abc import Mapping

from gpulab.components.jobs import NAMESPACE, WHOLE_LAB, Fed, JobDemand, Replaying
from gpulab.components.kai.api import POD_GROUP, QUEUE
from gpulab.components.kai.observe import DEFAULTS
from gpulab.components.kai.rest import GROUP_KEY, KaiBarrier
from gpulab.components.pod_groups import GroupSubmitter
from gpulab.components.tenancy import manifest
from gpulab.documents import Obj, dig


class KaiSubmitter(GroupSubmitter):
    group_kind, group_key, scheduler_name = POD_GROUP.kind, GROUP_KEY, DEFAULTS["scheduler_name"]

    def __init__(self, cluster: Fed) -> None:
        super().__init__(cluster, KaiBarrier(cluster, NAMESPACE))

    def _group_spec(self, demand: JobDemand) -> Obj:
        # Or the hundredth priority and those above it would be held to their queue's quota.
        return {"preemptibility": "preemptible"}


def _whole_lab(_: Mapping[str, object]) -> list[Obj]:
    unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    resources = dict.fromkeys(("gpu", "cpu", "memory"), unbounded)
    return [manifest(QUEUE, WHOLE_LAB, {"resources": resources})]


_ARGUMENTS = {"schedule-period": "20ms", "qps": "1000", "burst": "2000", "v": "1"}
REPLAYING = Replaying(
    submitter=KaiSubmitter,
    watched=(),
    groups=(QUEUE.group, "kai.scheduler"),
    queue_kind=QUEUE,
    parent=lambda queue: dig(queue, "spec", "parentQueue"),
    whole_lab=_whole_lab,
    values={"shardSpec": {"args": _ARGUMENTS}},
    timers=("usage history", "minimum run times", "time budgets of the search for victims"),
)
