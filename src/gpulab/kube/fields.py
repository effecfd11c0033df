"""Allow-lists of an object's fields, and those of Kubernetes' own kinds that bear on scheduling.

A schema is a mapping from field to schema, a list of one schema, a `Role`, a `Form`, an `Each`,
a `Some` or a `Whole`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Any, TypeAlias

from gpulab.documents import Obj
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


class Role(Enum):
    #: Any single value that should be no name, such as one of an API's fixed words.
    PLAIN = auto()
    #: A text that a program refuses unless it knows it, such as a feature gate. It is not visited.
    FIXED = auto()
    #: Something that a user named.
    NAME = auto()
    UID = auto()
    #: The key of one of an object's own labels or annotations.
    OWN_KEY = auto()
    #: The key of a taint, or of a label that a selector or a topology reads.
    KEY = auto()
    #: A value of the `key` beside it.
    VALUE = auto()
    #: Labels to select, written `key=value,key=value`.
    SELECTOR = auto()
    RESOURCE = auto()
    IMAGE = auto()
    #: A request in a claim of DRA devices, or `request/subrequest`.
    REQUEST = auto()
    #: The name of a DRA device's attribute or capacity, and the text of an attribute.
    ATTRIBUTE = auto()
    ATTRIBUTE_VALUE = auto()
    #: A setting of no fixed form, which may have names in it.
    TEXT = auto()
    #: For a `Whole`: a mapping that may have labels, annotations and finalizers.
    METADATA = auto()
    #: For a `Whole`: a mapping that has `apiVersion` and `kind`.
    TYPED = auto()


# Looking up a member of an Enum is slow, and a walk would do it for each field.
_PLAIN, _FIXED, _TEXT = Role.PLAIN, Role.FIXED, Role.TEXT


@dataclass(frozen=True)
class Form:
    """A schema for a scalar that is not a name, and must have a certain format."""

    holds: Callable[[Any], object]
    wanted: str


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


_QUANTITY = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?", re.ASCII)


def _is_quantity(value: object) -> object:
    return _QUANTITY.fullmatch(value) if isinstance(value, str) else _is_number(value)


def _is_time(value: Any) -> bool:
    try:
        return datetime.fromisoformat(value).tzinfo is not None
    except (ValueError, TypeError):
        return False


NUMBER = Form(_is_number, "a number, with no quotes")
QUANTITY = Form(_is_quantity, "a quantity such as 8, 500m or 64Gi")
TIME = Form(_is_time, "a time such as '2026-01-31T09:00:00Z'")


@dataclass(frozen=True)
class Each:
    """A schema for a mapping with any keys."""

    key: Role
    value: "Schema"


@dataclass(frozen=True)
class Some:
    """A schema for a list, of which only the mappings that have one of these keys are kept."""

    keys: tuple[str, ...]
    item: dict[str, Any]

    def among(self, items: list[Any]) -> list[Any]:
        return [each for each in items if type(each) is not dict or any(map(each.get, self.keys))]


@dataclass(frozen=True)
class Whole:
    """A schema for a mapping that is itself visited, after its fields."""

    role: Role
    fields: dict[str, Any]


Schema: TypeAlias = dict[str, Any] | list[Any] | Role | Form | Each | Some | Whole
#: From a role, a value and the mapping that holds it, to what takes the value's place.
Visit = Callable[[Role, Any, Obj], Any]


class FieldTypeError(ValueError):
    """A field is not of its schema's type."""

    def __init__(self, wanted: str) -> None:
        self.wanted, self.path = wanted, list[str]()

    def __str__(self) -> str:
        return f"{'.'.join(self.path) or 'it'} must be {self.wanted}"


def plain(fields: str) -> dict[str, Any]:
    """A schema of `PLAIN` fields, from their names with spaces between."""
    return dict.fromkeys(fields.split(), Role.PLAIN)


def names(fields: str) -> dict[str, Any]:
    return dict.fromkeys(fields.split(), Role.NAME)


def numbers(fields: str) -> dict[str, Any]:
    return dict.fromkeys(fields.split(), NUMBER)


def unchanged(_role: Role, value: Any, _parent: Obj) -> Any:
    return value


def walk(value: Any, schema: Schema, visit: Visit, parent: Obj) -> Any:
    """A copy with only the schema's fields, each as `visit` returns it. Nulls are dropped."""
    if type(schema) is Role:
        if type(value) is str:
            return value if schema is _FIXED else visit(schema, value, parent)
        if schema is _TEXT:
            return _text(value, visit, parent)
        if schema is _PLAIN and type(value) in (int, bool, float):
            return value
        raise FieldTypeError("a single value" if schema is _PLAIN else "text, in quotes")
    if type(schema) is Form:
        if not schema.holds(value):
            raise FieldTypeError(schema.wanted)
        return value
    if type(schema) is list:
        if type(value) is not list:
            raise FieldTypeError("a list")
        return [walk(item, schema[0], visit, parent) for item in value]
    if type(schema) is Some:
        chosen = schema.among(value) if type(value) is list else value
        return walk(chosen, [schema.item], visit, parent) or None
    if type(schema) is Whole:
        return visit(schema.role, walk(value, schema.fields, visit, parent), parent)
    if type(value) is not dict:
        raise FieldTypeError("a mapping")
    kept = {}
    try:
        if type(schema) is Each:
            for key, item in value.items():
                if item is not None:
                    under = {"key": key}
                    kept[visit(schema.key, key, value)] = walk(item, schema.value, visit, under)
        elif type(schema) is dict:
            for key, item in value.items():
                if key in schema and item is not None:
                    kept[key] = walk(item, schema[key], visit, value)
                    if kept[key] is None:
                        del kept[key]
    except FieldTypeError as error:
        error.path.insert(0, key)
        raise
    return kept


def _text(value: Any, visit: Visit, parent: Obj) -> Any:
    if isinstance(value, dict):
        return walk(value, Each(Role.TEXT, Role.TEXT), visit, parent)
    return walk(value, [Role.TEXT], visit, parent) if isinstance(value, list) else value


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
TEMPLATE_METADATA = Whole(Role.METADATA, MARKS | {"finalizers": [Role.OWN_KEY]})
_TYPE = {"apiVersion": Role.FIXED, "kind": Role.FIXED}
_OWNER = {
    "name": Role.NAME,
    "uid": Role.UID,
    **_TYPE,
    **plain("controller blockOwnerDeletion"),
}
_METADATA = {
    **TEMPLATE_METADATA.fields,
    **names("name namespace"),
    "uid": Role.UID,
    "creationTimestamp": TIME,
    "ownerReferences": [Whole(Role.TYPED, _OWNER)],
}
#: What is kept of every object, whatever its kind.
HEAD = {**_TYPE, "metadata": Whole(Role.METADATA, _METADATA)}

_NODE_TERM = {"matchExpressions": [_REQUIREMENT], "matchFields": [_REQUIREMENT]}
NODE_SELECTOR_TERMS = {"nodeSelectorTerms": [_NODE_TERM]}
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
    REQUIRED: NODE_SELECTOR_TERMS,
    PREFERRED: [{"weight": Role.PLAIN, "preference": _NODE_TERM}],
}
_RESOURCES = {"requests": AMOUNTS, "limits": AMOUNTS, "claims": [names("name request")]}
_CONTAINER = {
    "name": Role.NAME,
    "image": Role.IMAGE,
    "resources": _RESOURCES,
    "restartPolicy": Role.PLAIN,
    "ports": [plain("containerPort hostPort protocol")],
}
CLAIM_SPEC = {
    **names("storageClassName volumeName volumeAttributesClassName"),
    "accessModes": [Role.PLAIN],
    "volumeMode": Role.PLAIN,
    "resources": {"requests": AMOUNTS, "limits": AMOUNTS},
    "selector": SELECTOR,
}
_CLAIM_TEMPLATE = {"metadata": Whole(Role.METADATA, MARKS | names("name")), "spec": CLAIM_SPEC}
CLAIMED_VOLUMES = Some(
    ("persistentVolumeClaim", "ephemeral"),
    {
        "name": Role.NAME,
        "persistentVolumeClaim": {"claimName": Role.NAME, "readOnly": Role.PLAIN},
        "ephemeral": {"volumeClaimTemplate": _CLAIM_TEMPLATE},
    },
)
_POD_SPEC = {
    **names("nodeName schedulerName priorityClassName runtimeClassName"),
    **plain("preemptionPolicy restartPolicy hostNetwork"),
    **numbers("priority terminationGracePeriodSeconds activeDeadlineSeconds"),
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "resources": _RESOURCES,
    "overhead": AMOUNTS,
    "volumes": CLAIMED_VOLUMES,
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
POD_TEMPLATE: dict[str, Any] = {"metadata": TEMPLATE_METADATA, "spec": _POD_SPEC}

_FAILURE_RULE = {
    "action": Role.PLAIN,
    "onExitCodes": {"containerName": Role.NAME, "operator": Role.PLAIN, "values": [Role.PLAIN]},
    "onPodConditions": [plain("type status")],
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
    POD: {
        "spec": _POD_SPEC,
        "status": {
            "phase": Role.PLAIN,
            "startTime": TIME,
            "resourceClaimStatuses": [names("name resourceClaimName")],
        },
    },
    JOB: {
        "spec": JOB_SPEC | numbers("activeDeadlineSeconds"),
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
            "volumeClaimTemplates": [_CLAIM_TEMPLATE],
            "persistentVolumeClaimRetentionPolicy": plain("whenDeleted whenScaled"),
        },
        "status": names("updateRevision"),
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
