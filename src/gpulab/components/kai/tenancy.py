"""KAI's queues and jobs, for the audits."""

from gpulab.components.kai.api import QUEUE
from gpulab.components.kai.observe import DEFAULTS
from gpulab.components.tenancy import QueueLimits, Tenancy, manifest, pod_spec
from gpulab.documents import Obj, dig
from gpulab.kube.objects import DEPLOYMENT, JOB
from gpulab.observe.snapshot import Snapshot


def _queue(name: str, quota: int = 0, limit: int = -1, weight: int = 1) -> Obj:
    unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    gpu = {"quota": quota, "limit": limit, "overQuotaWeight": weight}
    return manifest(QUEUE, name, {"resources": {"gpu": gpu, "cpu": unbounded, "memory": unbounded}})


def _job(name: str, queue: str, gpus: int) -> Obj:
    template = {
        "metadata": {"labels": {DEFAULTS["queue_label"]: queue}},
        "spec": pod_spec(gpus, schedulerName=DEFAULTS["scheduler_name"]),
    }
    return manifest(JOB, name, {"template": template})


def _deployment(name: str, queue: str, gpus: int) -> Obj:
    """A Job replaces an evicted pod after 10 s, then 20, then 40. This does so at once."""
    template = _job(name, queue, gpus)["spec"]["template"]
    template["metadata"]["labels"]["job"] = name
    template["spec"] |= {"restartPolicy": "Always", "priorityClassName": "train"}
    spec = {"selector": {"matchLabels": {"job": name}}, "template": template}
    return manifest(DEPLOYMENT, name, spec)


def _limits(cluster: Snapshot, tenant: str, _: str) -> QueueLimits | None:
    if (queue := cluster.get(QUEUE, tenant)) is None:
        return None
    gpu = dig(queue, "spec", "resources", "gpu", default={})
    limit, where = gpu.get("limit", 0), f"Queue {tenant}: resources.gpu.limit"
    return QueueLimits(where, None if limit < 0 else limit, gpu.get("overQuotaWeight", 0))


TENANCY = Tenancy(
    capped=lambda names, gpus: [_queue(name, quota=gpus, limit=gpus) for name in names],
    weighted=lambda weights, _: [_queue(name, weight=weight) for name, weight in weights.items()],
    job=_job,
    limits=_limits,
    job_without_backoff=_deployment,
    operator_deployment="kai-operator",
)
