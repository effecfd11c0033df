"""Kueue's queues and jobs, for the audits."""

from collections.abc import Mapping

from gpulab.components.kueue.api import CLUSTER_QUEUE, LOCAL_QUEUE, QUEUE_LABEL, WORKLOAD
from gpulab.components.tenancy import QueueLimits, Tenancy, manifest, pod_spec
from gpulab.documents import Obj, dig
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import JOB, Kind
from gpulab.observe.snapshot import Snapshot

_FLAVOR = "gpulab-audit"


def _queues(specs: Mapping[str, tuple[int, Obj]]) -> list[Obj]:
    objects = [manifest(Kind(WORKLOAD.api_version, "ResourceFlavor"), _FLAVOR, {})]
    for name, (quota, more) in specs.items():
        flavors = [{"name": _FLAVOR, "resources": [{"name": GPU, "nominalQuota": quota}]}]
        groups = [{"coveredResources": [GPU], "flavors": flavors}]
        spec = {"namespaceSelector": {}, "resourceGroups": groups, **more}
        objects.append(manifest(CLUSTER_QUEUE, name, spec))
        objects.append(manifest(LOCAL_QUEUE, name, {"clusterQueue": name}))
    return objects


def _weighted(weights: Mapping[str, int], gpus: int) -> list[Obj]:
    shared = {"cohortName": _FLAVOR, "preemption": {"reclaimWithinCohort": "Any"}}
    tenants = {name: (0, shared | {"fairSharing": {"weight": w}}) for name, w in weights.items()}
    return _queues({"audit-pool": (gpus, shared), **tenants})


def _job(name: str, queue: str, gpus: int) -> Obj:
    spec = {"template": {"spec": pod_spec(gpus)}}
    return manifest(JOB, name, spec, labels={QUEUE_LABEL: queue})


def _limits(cluster: Snapshot, tenant: str, namespace: str) -> QueueLimits | None:
    name = dig(cluster.get(LOCAL_QUEUE, tenant, namespace), "spec", "clusterQueue")
    if (queue := cluster.get(CLUSTER_QUEUE, name)) is None:
        return None
    spec = queue["spec"]
    flavors = (flavor for group in spec.get("resourceGroups", []) for flavor in group["flavors"])
    quotas = [row for flavor in flavors for row in flavor["resources"] if row["name"] == GPU]
    borrowed = [quota.get("borrowingLimit") if "cohortName" in spec else 0 for quota in quotas]
    amounts = [*(quota["nominalQuota"] for quota in quotas), *borrowed]
    ceiling = None if None in amounts else sum(map(amount, amounts))
    fields = "nominalQuota + borrowingLimit" if "cohortName" in spec else "nominalQuota"
    where = f"ClusterQueue {name}: {fields}"
    return QueueLimits(where, ceiling, amount(dig(spec, "fairSharing", "weight", default=1)))


_FAIR = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}}
TENANCY = Tenancy(
    capped=lambda names, gpus: _queues({name: (gpus, {}) for name in names}),
    weighted=_weighted,
    job=_job,
    limits=_limits,
    fair_sharing_values={"managerConfig": {"controllerManagerConfigYaml": _FAIR}},
)
