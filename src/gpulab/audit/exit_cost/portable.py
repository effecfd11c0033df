"""Adapting an object to run in a lab instead of its own cluster.

A workload may need an account, a volume or a kind of node that only its own cluster has. None of
that is the scheduler's, so it is left out, and whatever stops the workload then is a cost.
"""

import copy
from collections.abc import Collection, Sequence
from typing import Any

from gpulab.audit.exit_cost.pod_sets import (
    PodSet,
    mapping,
    mappings,
    needs_operator,
    pod_sets,
    run_keys,
)
from gpulab.audit.exit_cost.references import Scanned
from gpulab.audit.exit_cost.sources import Keys
from gpulab.components.vendor_names import VendorNames
from gpulab.documents import Obj, dig
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import JOB, Kind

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


def portable(scanned: Scanned, vendor: VendorNames, classes: Collection[str]) -> Obj:
    """A workload that needs nothing but a scheduler. `classes` are the lab's PriorityClasses."""
    obj = fresh(scanned.document.body)
    claimed = mappings(mapping(obj, "spec"), "volumeClaimTemplates")
    if claimed:
        del obj["spec"]["volumeClaimTemplates"]
    for pod_set in pod_sets(obj):
        if spec := mapping(pod_set.template, "spec"):  # or else the API server refuses it
            _adapt_pod(pod_set, scanned, vendor, classes)
            _empty_volumes(spec, claimed)
    if Kind.of(obj) == JOB and not dig(obj, "spec", "manualSelector"):
        mapping(obj, "spec").pop("selector", None)
        for key in _JOB_LABELS:
            mapping(obj, "spec", "template", "metadata", "labels").pop(key, None)
    run = mapping(obj, *run_keys(obj))
    if needs_operator(obj) and not vendor.owns(str(run.get("managedBy"))):
        run.pop("managedBy", None)  # it names the operator, for which the Job controller stands in
    return obj


def _adapt_pod(
    pod_set: PodSet, scanned: Scanned, vendor: VendorNames, classes: Collection[str]
) -> None:
    at, spec = pod_set.spec_keys, pod_set.template["spec"]

    def refers(*keys: str | int) -> bool:
        return any(ref.keys[: len(at) + len(keys)] == (*at, *keys) for ref in scanned.references)

    for key in _OF_ITS_CLUSTER:
        spec.pop(key, None)
    if str(spec.get("priorityClassName")) not in classes and not refers("priorityClassName"):
        spec.pop("priorityClassName", None)
    for key in list(mapping(spec, "nodeSelector")):
        if not refers("nodeSelector", key):
            del spec["nodeSelector"][key]
    terms = [
        [
            demand
            for m, demand in enumerate(mappings(term, "matchExpressions"))
            if refers(*REQUIRED_NODES, "nodeSelectorTerms", n, "matchExpressions", m)
        ]
        for n, term in enumerate(mappings(mapping(spec, *REQUIRED_NODES), "nodeSelectorTerms"))
    ]
    spec.pop("affinity", None)
    if terms and all(terms):  # any one term will do, so one that is not the scheduler's is enough
        required = {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
        spec["affinity"] = {"nodeAffinity": {REQUIRED_NODES[-1]: required}}
    for container in (*mappings(spec, "containers"), *mappings(spec, "initContainers")):
        mapping(container, "resources").pop("claims", None)
        for side in ("requests", "limits"):
            amounts = mapping(container, "resources", side)
            for key in [key for key in amounts if key != GPU and not vendor.owns(key)]:
                del amounts[key]


def _empty_volumes(spec: Obj, claimed: Sequence[Obj]) -> None:
    names = [volume.get("name") for volume in mappings(spec, "volumes")]
    names += [name for claim in claimed if (name := dig(claim, "metadata", "name")) not in names]
    if names:
        spec["volumes"] = [{"name": name, "emptyDir": {}} for name in names]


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
