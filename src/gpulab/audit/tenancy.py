"""How each scheduler is given tenants and their jobs, and where it keeps a tenant's ceiling."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpulab.kube.objects import DEPLOYMENT, JOB, POD, Kind
from gpulab.model.documents import Obj, dig
from gpulab.model.errors import InputError, unknown
from gpulab.model.shape import GPU
from gpulab.observe import kai, kueue, volcano
from gpulab.observe.gpus import amount
from gpulab.observe.kinds import VOLCANO_JOB
from gpulab.observe.snapshot import Snapshot

IMAGE = "busybox:1.37"


@dataclass(frozen=True)
class Terms:
    """A tenant's queue as its scheduler has it."""

    #: The object and the field that hold the ceiling.
    where: str
    #: The most GPUs that it may use; None where nothing bounds it.
    ceiling: float | None
    weight: float


@dataclass(frozen=True)
class Tenancy:
    #: Queues for these tenants, each capped at this many GPUs.
    capped: Callable[[list[str], int], list[Obj]]
    #: Queues that share this many GPUs by these weights.
    weighted: Callable[[Mapping[str, int], int], list[Obj]]
    #: A job of one pod, from its name, queue and GPUs.
    job: Callable[[str, str, int], Obj]
    #: From a tenant's name and its namespace. None if there is no such queue.
    terms: Callable[[Snapshot, str, str], Terms | None]
    #: The same, where an evicted `job` would stay away for a back-off of its own making.
    prompt_job: Callable[[str, str, int], Obj] | None = None
    #: The Deployment that restarts the others when they are stopped.
    keeper: str | None = None
    #: The Helm values without which weights mean nothing.
    sharing_values: Obj = field(default_factory=dict)


def _object(kind: Kind, name: str, spec: Obj, **metadata: Obj) -> Obj:
    head = {"apiVersion": kind.api_version, "kind": kind.name}
    return head | {"metadata": {"name": name, **metadata}, "spec": spec}


def _pod_spec(gpus: int, **more: str) -> Obj:
    container = {"name": "work", "image": IMAGE, "command": ["sleep", "86400"]}
    # Volcano counts only requests when it decides whether a job may queue.
    containers = [container | {"resources": {"requests": {GPU: gpus}, "limits": {GPU: gpus}}}]
    quick = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    return {**quick, **more, "containers": containers}


def plain_pod(name: str, gpus: int) -> Obj:
    return _object(POD, name, _pod_spec(gpus))


_FLAVOR = "gpulab-audit"


def _kueue_queues(specs: Mapping[str, tuple[int, Obj]]) -> list[Obj]:
    objects = [_object(Kind(kueue.WORKLOAD.api_version, "ResourceFlavor"), _FLAVOR, {})]
    for name, (quota, more) in specs.items():
        flavors = [{"name": _FLAVOR, "resources": [{"name": GPU, "nominalQuota": quota}]}]
        groups = [{"coveredResources": [GPU], "flavors": flavors}]
        spec = {"namespaceSelector": {}, "resourceGroups": groups, **more}
        objects.append(_object(kueue.CLUSTER_QUEUE, name, spec))
        objects.append(_object(kueue.LOCAL_QUEUE, name, {"clusterQueue": name}))
    return objects


def _kueue_weighted(weights: Mapping[str, int], gpus: int) -> list[Obj]:
    shared = {"cohortName": _FLAVOR, "preemption": {"reclaimWithinCohort": "Any"}}
    tenants = {name: (0, shared | {"fairSharing": {"weight": w}}) for name, w in weights.items()}
    return _kueue_queues({"audit-pool": (gpus, shared), **tenants})


def _kueue_job(name: str, queue: str, gpus: int) -> Obj:
    spec = {"template": {"spec": _pod_spec(gpus)}}
    return _object(JOB, name, spec, labels={kueue.QUEUE_LABEL: queue})


def _kueue_terms(cluster: Snapshot, tenant: str, namespace: str) -> Terms | None:
    name = dig(cluster.get(kueue.LOCAL_QUEUE, tenant, namespace), "spec", "clusterQueue")
    if (queue := cluster.get(kueue.CLUSTER_QUEUE, name)) is None:
        return None
    spec = queue["spec"]
    flavors = (flavor for group in spec.get("resourceGroups", []) for flavor in group["flavors"])
    quotas = [each for flavor in flavors for each in flavor["resources"] if each["name"] == GPU]
    borrowed = [each.get("borrowingLimit") if "cohortName" in spec else 0 for each in quotas]
    amounts = [*(each["nominalQuota"] for each in quotas), *borrowed]
    ceiling = None if None in amounts else sum(map(amount, amounts))
    where = f"ClusterQueue {name}: nominalQuota" + " + borrowingLimit" * ("cohortName" in spec)
    return Terms(where, ceiling, amount(dig(spec, "fairSharing", "weight", default=1)))


def _kai_queue(name: str, quota: int, limit: int, weight: int) -> Obj:
    unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    gpu = {"quota": quota, "limit": limit, "overQuotaWeight": weight}
    return _object(
        kai.QUEUE, name, {"resources": {"gpu": gpu, "cpu": unbounded, "memory": unbounded}}
    )


def _kai_job(name: str, queue: str, gpus: int) -> Obj:
    template = {
        "metadata": {"labels": {kai.DEFAULTS["queue_label"]: queue}},
        "spec": _pod_spec(gpus, schedulerName=kai.DEFAULTS["scheduler_name"]),
    }
    return _object(JOB, name, {"template": template})


def _kai_deployment(name: str, queue: str, gpus: int) -> Obj:
    """A Job replaces an evicted pod after 10 s, then 20, then 40. This does so at once."""
    template = _kai_job(name, queue, gpus)["spec"]["template"]
    template["metadata"]["labels"]["job"] = name
    template["spec"] |= {"restartPolicy": "Always", "priorityClassName": "train"}
    spec = {"selector": {"matchLabels": {"job": name}}, "template": template}
    return _object(DEPLOYMENT, name, spec)


def _kai_terms(cluster: Snapshot, tenant: str, _: str) -> Terms | None:
    if (queue := cluster.get(kai.QUEUE, tenant)) is None:
        return None
    gpu = dig(queue, "spec", "resources", "gpu", default={})
    limit, where = gpu.get("limit", 0), f"Queue {tenant}: resources.gpu.limit"
    return Terms(where, None if limit < 0 else limit, gpu.get("overQuotaWeight", 0))


def _volcano_weighted(weights: Mapping[str, int], gpus: int) -> list[Obj]:
    """The capacity plugin reads `deserved`, and proportion reads `weight`."""
    total = sum(weights.values())
    return [
        _object(volcano.QUEUE, name, {"weight": each, "deserved": {GPU: gpus * each // total}})
        for name, each in weights.items()
    ]


def _volcano_job(name: str, queue: str, gpus: int) -> Obj:
    tasks = [{"name": "work", "replicas": 1, "template": {"spec": _pod_spec(gpus)}}]
    again = {"maxRetry": 100, "policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
    return _object(VOLCANO_JOB, name, {"queue": queue, "tasks": tasks, **again})


def _volcano_terms(cluster: Snapshot, tenant: str, _: str) -> Terms | None:
    if (queue := cluster.get(volcano.QUEUE, tenant)) is None:
        return None
    most = dig(queue, "spec", "capability", GPU)
    weight = dig(queue, "spec", "deserved", GPU) or dig(queue, "spec", "weight", default=1)
    return Terms(f"Queue {tenant}: capability", most and amount(most), amount(weight))


_FAIR = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}}
_TENANCIES = {
    "kueue": Tenancy(
        lambda names, gpus: _kueue_queues({name: (gpus, {}) for name in names}),
        _kueue_weighted,
        _kueue_job,
        _kueue_terms,
        sharing_values={"managerConfig": {"controllerManagerConfigYaml": _FAIR}},
    ),
    "kai": Tenancy(
        lambda names, gpus: [_kai_queue(name, gpus, gpus, 1) for name in names],
        lambda weights, _: [_kai_queue(name, 0, -1, each) for name, each in weights.items()],
        _kai_job,
        _kai_terms,
        prompt_job=_kai_deployment,
        keeper="kai-operator",
    ),
    "volcano": Tenancy(
        lambda names, gpus: [_object(volcano.QUEUE, n, {"capability": {GPU: gpus}}) for n in names],
        _volcano_weighted,
        _volcano_job,
        _volcano_terms,
    ),
}
SCHEDULERS = tuple(_TENANCIES)


def tenancy(scheduler: str) -> Tenancy:
    if scheduler not in _TENANCIES:
        raise InputError(unknown("scheduler", scheduler, _TENANCIES))
    return _TENANCIES[scheduler]
