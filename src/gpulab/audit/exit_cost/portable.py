"""Adapting an object to run in a lab instead of its own cluster.

A workload may need an account, a volume or a kind of node that only its own cluster has. None of
that is the scheduler's, so it is left out, and whatever stops the workload then is a cost.
"""

import copy
from collections.abc import Collection
from typing import Any

from gpulab.audit.exit_cost.references import Scanned
from gpulab.audit.exit_cost.sources import Keys
from gpulab.components.markers import Markers
from gpulab.documents import Obj, dig
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import DAEMON_SET, DEPLOYMENT, JOB, POD, REPLICA_SET, STATEFUL_SET, Kind

CRON_JOB = Kind("batch/v1", "CronJob")
#: The kinds that Kubernetes runs by itself, and the path to the pod spec of each.
POD_SPECS: dict[Kind, tuple[str, ...]] = {
    POD: ("spec",),
    CRON_JOB: ("spec", "jobTemplate", "spec", "template", "spec"),
    **dict.fromkeys(
        (JOB, DEPLOYMENT, STATEFUL_SET, DAEMON_SET, REPLICA_SET), ("spec", "template", "spec")
    ),
}

_OF_ITS_CLUSTER = (
    *("serviceAccountName", "serviceAccount", "runtimeClassName", "overhead", "nodeName"),
    *("resourceClaims", "readinessGates", "topologySpreadConstraints", "priority"),
    *("preemptionPolicy", "tolerations"),
)
_OF_AN_EXPORT = ("uid", "resourceVersion", "ownerReferences", "finalizers", "managedFields")
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
REQUIRED_NODES = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


def fresh(body: Obj) -> Obj:
    """A copy without what a cluster wrote into it."""
    obj = copy.deepcopy(body)
    obj.pop("status", None)
    for key in (*_OF_AN_EXPORT, "namespace"):
        obj["metadata"].pop(key, None)
    return obj


def portable(scanned: Scanned, markers: Markers, classes: Collection[str]) -> Obj:
    """A workload that needs nothing but a scheduler. `classes` are the lab's PriorityClasses."""
    obj = fresh(scanned.document.body)
    at = POD_SPECS[Kind.of(obj)]
    spec = dig(obj, *at)
    if not isinstance(spec, dict):
        return obj  # for the API server to refuse

    def refers(*keys: str | int) -> bool:
        return any(ref.keys[: len(at) + len(keys)] == (*at, *keys) for ref in scanned.references)

    for key in _OF_ITS_CLUSTER:
        spec.pop(key, None)
    if str(spec.get("priorityClassName")) not in classes and not refers("priorityClassName"):
        spec.pop("priorityClassName", None)
    for key in list(_mapping(spec, "nodeSelector")):
        if not refers("nodeSelector", key):
            del spec["nodeSelector"][key]
    terms = [
        [
            demand
            for m, demand in enumerate(_mappings(term, "matchExpressions"))
            if refers(*REQUIRED_NODES, "nodeSelectorTerms", n, "matchExpressions", m)
        ]
        for n, term in enumerate(_mappings(_mapping(spec, *REQUIRED_NODES), "nodeSelectorTerms"))
    ]
    spec.pop("affinity", None)
    if terms and all(terms):  # any one term will do, so one that is not the scheduler's is enough
        required = {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
        spec["affinity"] = {"nodeAffinity": {REQUIRED_NODES[-1]: required}}
    for container in (*_mappings(spec, "containers"), *_mappings(spec, "initContainers")):
        _mapping(container, "resources").pop("claims", None)
        for side in ("requests", "limits"):
            amounts = _mapping(container, "resources", side)
            for key in [key for key in amounts if key != GPU and not markers.owns(key)]:
                del amounts[key]
    claimed = _mappings(obj["spec"], "volumeClaimTemplates")
    if claimed:
        del obj["spec"]["volumeClaimTemplates"]
    names = [volume.get("name") for volume in _mappings(spec, "volumes")]
    names += [name for claim in claimed if (name := dig(claim, "metadata", "name")) not in names]
    if names:
        spec["volumes"] = [{"name": name, "emptyDir": {}} for name in names]
    if Kind.of(obj) == JOB and not obj["spec"].get("manualSelector"):
        obj["spec"].pop("selector", None)
        for key in _JOB_LABELS:
            _mapping(obj, "spec", "template", "metadata", "labels").pop(key, None)
    return obj


def submitted(obj: Obj) -> Obj:
    """What to create for a workload: itself or, for a CronJob, the Job that it would make."""
    template = _mapping(obj, "spec", "jobTemplate")
    if Kind.of(obj) != CRON_JOB or not template:
        return obj
    metadata = obj["metadata"] | _mapping(template, "metadata")
    return template | {"apiVersion": JOB.api_version, "kind": JOB.name, "metadata": metadata}


def without(obj: Obj, keys: Keys) -> Obj:
    """A copy that lacks one field, if it had it."""
    obj = copy.deepcopy(obj)
    holder: Any = obj
    try:
        for key in keys[:-1]:
            holder = holder[key]
        del holder[keys[-1]]
    except (LookupError, TypeError):
        pass
    return obj


def size(workload: Obj) -> int:
    """How many pods it wants at once. For a DaemonSet, one will do."""
    counts = (dig(workload, "spec", key) for key in ("replicas", "parallelism"))
    wanted = next((count for count in counts if isinstance(count, int)), 1)
    completions = dig(workload, "spec", "completions")
    return min(wanted, completions) if isinstance(completions, int) else wanted


def gpus(workload: Obj) -> int:
    containers = _mappings(_mapping(workload, *POD_SPECS[Kind.of(workload)]), "containers")
    limits = (str(dig(container, "resources", "limits", GPU)) for container in containers)
    return size(workload) * sum(int(limit) for limit in limits if limit.isdecimal())


def _mapping(obj: Obj, *keys: str) -> Obj:
    found = dig(obj, *keys)
    return found if isinstance(found, dict) else {}


def _mappings(obj: Obj, key: str) -> list[Obj]:
    found = obj.get(key)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []
