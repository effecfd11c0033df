"""How a replay hands jobs to Volcano."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpulab.components.jobs import NAMESPACE, WHOLE_LAB, Fed, JobDemand, Replaying
from gpulab.components.pod_groups import GroupSubmitter
from gpulab.components.tenancy import manifest
from gpulab.components.volcano.api import POD_GROUP, QUEUE
from gpulab.components.volcano.rest import GROUP_KEY, SCHEDULER_NAME, VolcanoBarrier
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.labels import GPU
from gpulab.kube.objects import new

_MORE_THAN_ALL = {GPU: "1G", "cpu": "1G", "memory": "1E", "pods": "1G"}


class VolcanoSubmitter(GroupSubmitter):
    group_kind, group_key, scheduler_name = POD_GROUP.kind, GROUP_KEY, SCHEDULER_NAME

    def __init__(self, cluster: Fed) -> None:
        self._markers = VolcanoBarrier(cluster, NAMESPACE)
        super().__init__(cluster, self._markers)

    @contextmanager
    def _queues_held(self) -> Iterator[None]:
        """Fill the queues, or `enqueue` would give the first GPUs that are freed to a small job."""
        queues = sorted({demand.queue for demand in self._jobs.values()})
        fillers = [self._group(f"filler-{number}") for number in range(len(queues))]
        for filler, queue in zip(fillers, queues, strict=True):
            spec = {"queue": queue, "minMember": 1, "minResources": _MORE_THAN_ALL}
            self.kube.create(new(filler, spec=spec, status={"phase": "Inqueue"}))
        self._markers.await_groups()
        yield
        self._markers.cross()
        for filler in fillers:
            self.kube.delete(filler)
        self._markers.await_groups()

    def _group_spec(self, demand: JobDemand) -> Obj:
        # As for a Volcano Job. Without it, `enqueue` lets every group in.
        each = resources.requests({"spec": demand.pod})
        return {"minResources": {name: f"{n * demand.pods:f}" for name, n in each.items()}}


REPLAYING = Replaying(
    submitter=VolcanoSubmitter,
    watched=(),
    groups=("volcano.sh",),
    queue_kind=QUEUE,
    parent=lambda queue: dig(queue, "spec", "parent"),
    whole_lab=lambda _: [manifest(QUEUE, WHOLE_LAB, {"weight": 1})],
    values={
        "custom": {
            "scheduler_schedule_period": "20ms",
            "scheduler_log_level": 1,
            "controller_log_level": 1,
            "admission_log_level": 1,
        }
    },
    timers=("the plugins sla, tdm and cdp",),
)
