"""Volcano's queues and jobs, for the audits."""

from collections.abc import Mapping

from gpulab.components.tenancy import QueueLimits, Tenancy, manifest, pod_spec
from gpulab.components.volcano.api import QUEUE, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import GPU
from gpulab.observe.snapshot import Snapshot


def _weighted(weights: Mapping[str, int], gpus: int) -> list[Obj]:
    """The capacity plugin reads `deserved`, and proportion reads `weight`."""
    total = sum(weights.values())
    return [
        manifest(QUEUE, name, {"weight": weight, "deserved": {GPU: gpus * weight // total}})
        for name, weight in weights.items()
    ]


def _job(name: str, queue: str, gpus: int) -> Obj:
    tasks = [{"name": "work", "replicas": 1, "template": {"spec": pod_spec(gpus)}}]
    again = {"maxRetry": 100, "policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
    return manifest(VOLCANO_JOB, name, {"queue": queue, "tasks": tasks, **again})


def _limits(cluster: Snapshot, tenant: str, _: str) -> QueueLimits | None:
    if (queue := cluster.get(QUEUE, tenant)) is None:
        return None
    most = dig(queue, "spec", "capability", GPU)
    weight = dig(queue, "spec", "deserved", GPU) or dig(queue, "spec", "weight", default=1)
    return QueueLimits(f"Queue {tenant}: capability", most and amount(most), amount(weight))


TENANCY = Tenancy(
    capped=lambda names, gpus: [manifest(QUEUE, n, {"capability": {GPU: gpus}}) for n in names],
    weighted=_weighted,
    job=_job,
    limits=_limits,
)
