"""From a trace's jobs to what they ask of a scheduler."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal

from gpulab.components.jobs import WHOLE_LAB, JobDemand
from gpulab.components.tenancy import IMAGE
from gpulab.documents import Obj
from gpulab.errors import InputError, unknown
from gpulab.hardware.labels import GPU, PRODUCT
from gpulab.replay.trace import Trace, TraceJob


def queue_of(job: TraceJob, trace: Trace, queues: Collection[str] | None) -> str:
    """`queues` are those that take jobs. None stands for the one that holds the whole lab."""
    if queues is None:
        return WHOLE_LAB
    if job.queue is None and len(queues) > 1:
        problem = f"this job names no queue; choose from: {', '.join(sorted(queues))}"
        raise InputError(problem, trace.path, job.line)
    # An object's name is in lower case, and an account's or a partition's need not be.
    queue = next(iter(queues)) if job.queue is None else job.queue.lower()
    if queue not in queues:
        raise InputError(unknown("queue", job.queue or "", queues), trace.path, job.line)
    return queue


def demands(
    trace: Trace, queues: Collection[str] | None, products: Collection[str]
) -> list[JobDemand]:
    """A demand for each job of the trace. `products` are the GPUs that the lab has."""
    ranks = {priority: n for n, priority in enumerate(sorted({j.priority for j in trace.jobs}))}
    return [
        JobDemand(
            name=f"job-{number:07}",
            queue=queue_of(job, trace, queues),
            priority=ranks[job.priority],
            pods=job.pods,
            pod=_pod(job, products),
        )
        for number, job in enumerate(trace.jobs, 1)
    ]


def matching(wanted: Sequence[str], products: Collection[str]) -> list[str]:
    """The products that are meant: `a100` is `NVIDIA-A100-SXM4-80GB`, and `A10` is not."""
    return sorted({found for name in wanted for found in products if _words(name) in _words(found)})


def _words(product: str) -> str:
    return f"-{re.sub('[^a-z0-9]+', '-', product.lower())}-"


def _pod(job: TraceJob, products: Collection[str]) -> Obj:
    amounts = {GPU: Decimal(job.gpus), "cpu": job.cpu, "memory": Decimal(job.memory)}
    requests = {resource: f"{n:f}" for resource, n in amounts.items() if n}
    limits = {GPU: requests[GPU]} if job.gpus else {}
    container = {"name": "work", "image": IMAGE}
    # Clusters add this toleration to every pod that asks for a GPU.
    tolerations = [{"key": GPU, "operator": "Exists"}] if job.gpus else []
    spec: Obj = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "tolerations": tolerations,
        "containers": [container | {"resources": {"requests": requests, "limits": limits}}],
    }
    if job.products:
        values = matching(job.products, products) or ["no-such-product"]
        terms = [{"matchExpressions": [{"key": PRODUCT, "operator": "In", "values": values}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec["affinity"] = {"nodeAffinity": required}
    return spec
