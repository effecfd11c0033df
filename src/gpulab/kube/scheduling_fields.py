"""The fields of Kubernetes' own kinds that bear on scheduling."""

from typing import Any

from gpulab.kube.fields import NUMBER, QUANTITY, TIME, Each, Role, Whole, names, numbers, plain
from gpulab.kube.objects import (
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
)

DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
LIMIT_RANGE = Kind("v1", "LimitRange")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass")

AMOUNTS = Each(Role.RESOURCE, QUANTITY)
MATCH_LABELS = Each(Role.KEY, Role.VALUE)
_REQUIREMENT = {"key": Role.KEY, "operator": Role.PLAIN, "values": [Role.VALUE]}
SELECTOR = {"matchLabels": MATCH_LABELS, "matchExpressions": [_REQUIREMENT]}
TAINT = {"key": Role.KEY, "value": Role.VALUE, "effect": Role.PLAIN}
TOLERATION = TAINT | plain("operator tolerationSeconds")
#: A message can quote anything, so none is kept.
CONDITION = plain("type status reason") | {"lastTransitionTime": TIME}

_OWN = Each(Role.OWN_KEY, Role.VALUE)
MARKS = {"labels": _OWN, "annotations": _OWN}
TEMPLATE_METADATA = Whole(Role.METADATA, MARKS | {"finalizers": [Role.PLAIN]})
_OWNER = {
    "name": Role.NAME,
    "uid": Role.UID,
    **plain("apiVersion kind controller blockOwnerDeletion"),
}
_METADATA = {
    **TEMPLATE_METADATA.fields,
    **names("name namespace"),
    "uid": Role.UID,
    "creationTimestamp": TIME,
    "ownerReferences": [Whole(Role.TYPED, _OWNER)],
}
#: What is kept of every object, whatever its kind.
HEAD = {**plain("apiVersion kind"), "metadata": Whole(Role.METADATA, _METADATA)}

_NODE_TERM = {"matchExpressions": [_REQUIREMENT], "matchFields": [_REQUIREMENT]}
_POD_TERM = {
    "labelSelector": SELECTOR,
    "namespaceSelector": SELECTOR,
    "namespaces": [Role.NAME],
    "topologyKey": Role.KEY,
    "matchLabelKeys": [Role.KEY],
    "mismatchLabelKeys": [Role.KEY],
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POD_AFFINITY = {
    REQUIRED: [_POD_TERM],
    PREFERRED: [{"weight": Role.PLAIN, "podAffinityTerm": _POD_TERM}],
}
_NODE_AFFINITY = {
    REQUIRED: {"nodeSelectorTerms": [_NODE_TERM]},
    PREFERRED: [{"weight": Role.PLAIN, "preference": _NODE_TERM}],
}
_RESOURCES = {"requests": AMOUNTS, "limits": AMOUNTS, "claims": [names("name request")]}
_CONTAINER = {
    "name": Role.NAME,
    "resources": _RESOURCES,
    "restartPolicy": Role.PLAIN,
    "ports": [plain("containerPort hostPort protocol")],
}
_POD_SPEC = {
    **names("nodeName schedulerName priorityClassName runtimeClassName"),
    **plain("preemptionPolicy restartPolicy hostNetwork"),
    **numbers("priority terminationGracePeriodSeconds"),
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "resources": _RESOURCES,
    "overhead": AMOUNTS,
    "resourceClaims": [names("name resourceClaimName resourceClaimTemplateName")],
    "nodeSelector": MATCH_LABELS,
    "tolerations": [TOLERATION],
    "schedulingGates": [{"name": Role.OWN_KEY}],
    "affinity": {
        "nodeAffinity": _NODE_AFFINITY,
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    },
    "topologySpreadConstraints": [
        _POD_TERM
        | plain("maxSkew minDomains whenUnsatisfiable nodeAffinityPolicy nodeTaintsPolicy")
    ],
}
POD_TEMPLATE = {"metadata": TEMPLATE_METADATA, "spec": _POD_SPEC}

_FAILURE_RULE = {
    "action": Role.PLAIN,
    "onExitCodes": {"containerName": Role.NAME, "operator": Role.PLAIN, "values": [Role.PLAIN]},
    "onPodConditions": [{"type": Role.TEXT, "status": Role.PLAIN}],
}
JOB_SPEC = {
    **plain("completionMode suspend manualSelector podReplacementPolicy"),
    **numbers("parallelism completions backoffLimit backoffLimitPerIndex maxFailedIndexes"),
    "managedBy": Role.OWN_KEY,
    "podFailurePolicy": {"rules": [_FAILURE_RULE]},
    "successPolicy": {"rules": [plain("succeededIndexes succeededCount")]},
    "selector": SELECTOR,
    "template": POD_TEMPLATE,
}
_REPLICAS = {"replicas": NUMBER, "selector": SELECTOR, "template": POD_TEMPLATE}
_ROLLOUT = {"type": Role.PLAIN, "rollingUpdate": plain("maxSurge maxUnavailable partition")}

#: The fields of the kinds that workloads are made of.
WORKLOAD_FIELDS: dict[Kind, dict[str, Any]] = {
    POD: {"spec": _POD_SPEC, "status": {"phase": Role.PLAIN, "startTime": TIME}},
    JOB: {
        "spec": JOB_SPEC,
        "status": {
            **plain("startTime succeeded failed completedIndexes failedIndexes"),
            "conditions": [CONDITION],
        },
    },
    DEPLOYMENT: {"spec": {**_REPLICAS, "paused": Role.PLAIN, "strategy": _ROLLOUT}},
    REPLICA_SET: {"spec": _REPLICAS},
    STATEFUL_SET: {
        "spec": {
            **_REPLICAS,
            "serviceName": Role.NAME,
            "podManagementPolicy": Role.PLAIN,
            "ordinals": plain("start"),
            "updateStrategy": _ROLLOUT,
        }
    },
}

_LIMITS = ("max", "min", "default", "defaultRequest", "maxLimitRequestRatio")
_SCOPE = {**plain("scopeName operator"), "values": [Role.NAME]}
#: The fields of the kinds that decide what workloads get.
CLUSTER_FIELDS: dict[Kind, dict[str, Any]] = {
    NODE: {
        "spec": {"unschedulable": Role.PLAIN, "taints": [TAINT]},
        "status": {
            "allocatable": AMOUNTS,
            "capacity": AMOUNTS,
            "conditions": [plain("type status")],
        },
    },
    NAMESPACE: {},
    PRIORITY_CLASS: numbers("value") | plain("globalDefault preemptionPolicy"),
    RESOURCE_QUOTA: {
        "spec": {
            "hard": AMOUNTS,
            "scopes": [Role.PLAIN],
            "scopeSelector": {"matchExpressions": [_SCOPE]},
        }
    },
    LIMIT_RANGE: {"spec": {"limits": [plain("type") | dict.fromkeys(_LIMITS, AMOUNTS)]}},
    RUNTIME_CLASS: {
        "handler": Role.NAME,
        "overhead": {"podFixed": AMOUNTS},
        "scheduling": {"nodeSelector": MATCH_LABELS, "tolerations": [TOLERATION]},
    },
    DISRUPTION_BUDGET: {
        "spec": {
            **plain("minAvailable maxUnavailable unhealthyPodEvictionPolicy"),
            "selector": SELECTOR,
        }
    },
}
