"""Kubernetes' rules for which nodes a pod may use: selectors, affinity and taints."""

from collections.abc import Mapping

from gpulab.documents import Obj, dig
from gpulab.kube.objects import is_true, labels, matches, name, tolerates

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CORDONED = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_FROM_CONDITIONS = (CORDONED["key"], NOT_READY["key"], "node.kubernetes.io/unreachable")


def selects(selector: Obj | None, found: Mapping[str, str]) -> bool:
    """A label selector. An empty one selects everything, and a missing one nothing."""
    if selector is None:
        return False
    equal = (selector.get("matchLabels") or {}).items() <= found.items()
    return equal and all(_holds(rule, found) for rule in selector.get("matchExpressions") or ())


def _holds(rule: Obj, found: Mapping[str, str]) -> bool:
    value, values = found.get(rule["key"]), rule.get("values") or []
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


def accepts(spec: Obj, node: Obj) -> bool:
    """Whether a node meets a pod's node selector and required node affinity."""
    if not matches(node, spec.get("nodeSelector") or {}):
        return False
    terms = dig(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    return terms is None or any(_meets(term, node) for term in terms)


def _meets(term: Obj, node: Obj) -> bool:
    results = [_holds(rule, labels(node)) for rule in term.get("matchExpressions") or ()]
    fields = {"metadata.name": name(node)}
    results += (_holds(rule, fields) for rule in term.get("matchFields") or ())
    return bool(results) and all(results)


def untolerated(spec: Obj, node: Obj) -> list[Obj]:
    """The taints that keep a pod off a node. A cordon and a dead kubelet count as one each."""
    taints = [t for t in node["spec"].get("taints") or () if t["key"] not in _FROM_CONDITIONS]
    if node["spec"].get("unschedulable"):
        taints.append(CORDONED)
    if not is_true(node, "Ready"):
        taints.append(NOT_READY)
    return [taint for taint in taints if not tolerates(spec, taint)]


def taint_text(taint: Obj) -> str:
    """As `kubectl taint` takes it."""
    value = f"={taint['value']}" if taint.get("value") else ""
    return f"{taint['key']}{value}:{taint['effect']}"
