"""What a Workload says of its job's past."""

from gpulab.components.history import RecordedJob
from gpulab.components.kueue.api import LOCAL_QUEUE, RESOURCE_FLAVOR
from gpulab.components.kueue.timers import TIME_LIMIT
from gpulab.documents import Obj, dig
from gpulab.hardware.labels import GPU, product_of
from gpulab.kube.objects import condition, is_true, namespace
from gpulab.kube.times import moment
from gpulab.observe.snapshot import Snapshot

#: In the order in which a pod's labels are tried. Before v0.17 it has only its LocalQueue.
QUEUE_KEYS = ("kueue.x-k8s.io/cluster-queue-name", "kueue.x-k8s.io/queue-name")


def recorded_job(workload: Obj, cluster: Snapshot) -> RecordedJob:
    def since(type_: str) -> float | None:
        found = condition(workload, type_)
        return moment(found.get("lastTransitionTime")) if found.get("status") == "True" else None

    spec, admission = workload["spec"], dig(workload, "status", "admission", default={})
    assigned = {each["name"]: each for each in admission.get("podSetAssignments", ())}
    counts = (dig(assigned, s["name"], "count", default=s.get("count", 1)) for s in spec["podSets"])
    flavors = (dig(each, "flavors", GPU) for each in assigned.values())
    flavor = cluster.get(RESOURCE_FLAVOR, next(filter(None, flavors), None))
    local = cluster.get(LOCAL_QUEUE, spec.get("queueName"), namespace(workload))
    started, ended = since("Admitted"), since("Finished")
    if condition(workload, "Finished").get("reason") == "OwnerNotFound":
        ended = None  # its job was deleted, and it is about to go too
    is_deactivated = spec.get("active") is False and is_true(workload, "Evicted")
    if is_deactivated and ended is None:
        ended = since("Evicted")
        # Its admission is gone, but it ran for as long as it may.
        if ended and "MaximumExecutionTime" in condition(workload, "Evicted").get("reason", ""):
            started = started or ended - spec.get(TIME_LIMIT, 0)
    return RecordedJob(
        queue=admission.get("clusterQueue") or dig(local, "spec", "clusterQueue"),
        priority=spec.get("priority", 0),
        pods=[(s["template"], count) for s, count in zip(spec["podSets"], counts, strict=True)],
        product=product_of(dig(flavor, "spec", "nodeLabels", default={})),
        started=started,
        ended=ended,
        failed=is_deactivated or condition(workload, "Finished").get("reason") == "Failed",
    )
