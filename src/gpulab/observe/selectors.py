"""Kubernetes' label selectors, and the taints of a node."""

from collections.abc import Mapping

from gpulab.documents import Obj, dig
from gpulab.kube.objects import is_true

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CORDONED = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_FROM_CONDITIONS = (CORDONED["key"], NOT_READY["key"], "node.kubernetes.io/unreachable")
#: The starts of the keys of taints that a controller takes off once a node is fit for pods.
_PASSING = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/agent-not-ready",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
)


def selects(selector: Obj | None, found: Mapping[str, str]) -> bool:
    """A label selector. An empty one selects everything, and a missing one nothing."""
    if selector is None:
        return False
    equal = (selector.get("matchLabels") or {}).items() <= found.items()
    rules = selector.get("matchExpressions") or ()
    return equal and all(holds(rule, found.get(rule["key"])) for rule in rules)


def holds(rule: Obj, value: str | None) -> bool:
    """Whether a match expression holds for the value of its key."""
    values = rule.get("values") or []
    match rule["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    try:
        excess = int(value or "") - int(values[0])
    except (ValueError, IndexError):
        return False
    return excess > 0 if rule["operator"] == "Gt" else excess < 0


def taints(node: Obj) -> list[Obj]:
    """A node's taints. A cordon and a dead kubelet count as one each."""
    found = [
        {key: taint[key] for key in ("key", "value", "effect") if key in taint}
        for taint in dig(node, "spec", "taints", default=[])
        if taint["key"] not in _FROM_CONDITIONS
    ]
    if dig(node, "spec", "unschedulable"):
        found.append(CORDONED)
    if not is_true(node, "Ready"):
        found.append(NOT_READY)
    return found


def is_out_of_service(taint: Obj) -> bool:
    """Whether a taint marks a node as closed for now, and so is not one to tolerate."""
    return bool(taint["key"].startswith(_PASSING))


def taint_text(taint: Obj) -> str:
    """As `kubectl taint` takes it."""
    value = f"={taint['value']}" if taint.get("value") else ""
    return f"{taint['key']}{value}:{taint['effect']}"
