"""Finding where a document is tied to a scheduler. This reads text, and needs no lab."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from gpulab.audit.exit_cost.sources import Keys, Leaf, leaves
from gpulab.audit.exit_cost.vendors import Feature, Vendor
from gpulab.model.documents import Document, dig

_ABOUT_NODES = {"nodeSelector", "nodeAffinity", "tolerations", "taints", "nodeLabels", "nodeTaints"}
_QUERIES = {"expr", "expression", "query", "definition", "regex"}
_QUERIES |= {"metricName", "metricsQuery", "seriesQuery"}
# A dashboard or a file of rules, held as one string by a ConfigMap or by Helm values.
_EMBEDDED = re.compile(rf"\b({'|'.join(sorted(_QUERIES))})\"?\s*:")
# In an exported object, this holds the whole object once more.
_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Surface(StrEnum):
    RESOURCE = "vendor-resource"
    POD = "pod-field"
    NAMESPACE = "namespace-label"
    NODE = "node-label-or-taint"
    RBAC = "rbac"
    METRIC = "metric"


@dataclass(frozen=True)
class Tie:
    surface: Surface
    keys: Keys
    line: int
    #: As the file has it.
    text: str
    #: What it asks the scheduler for.
    feature: Feature | None = None


@dataclass(frozen=True)
class Scanned:
    document: Document
    ties: Sequence[Tie]


def scan(documents: Sequence[Document], vendor: Vendor) -> list[Scanned]:
    classes = [each.body for each in documents if each.body.get("kind") == "PriorityClass"]
    own = [dig(each, "metadata", "name") for each in classes]
    return [Scanned(each, list(_ties(each, vendor, own))) for each in documents]


def _ties(document: Document, vendor: Vendor, own_classes: Collection[str]) -> Iterator[Tie]:
    found = [leaf for leaf in leaves(document.node) if leaf.names and leaf.keys[-1] != _APPLIED]
    named = [leaf.value for leaf in found if leaf.names[-1] == "schedulerName"]
    scheduler = next((name for name in named if name in vendor.schedulers), "")
    classes = {*vendor.priority_classes, *vendor.plain_classes.get(scheduler, ())}
    labels = vendor.plain_labels.get(scheduler, {})
    for leaf in found:
        yield from _metrics(leaf, vendor)
        parent, key = ["", *leaf.names][-2:]
        text = f"{key}: {leaf.value}"
        feature: Feature | None = None
        if parent == "labels" and key in labels:
            surface, feature = Surface.POD, labels[key]
        elif key == "priorityClassName" and leaf.value in classes and leaf.value not in own_classes:
            surface, feature = Surface.POD, Feature.PRIORITY
        elif (other := _surface(str(document.body.get("kind")), leaf, vendor)) is None:
            continue
        elif (surface := other) is Surface.POD and parent not in ("matchLabels", "selector"):
            feature = vendor.feature(leaf.value if parent == "env" else key)
        elif leaf.keys == ("apiVersion",):
            text = f"{document.body.get('kind')} in {leaf.value}"
        yield Tie(surface, leaf.keys, document.line(*leaf.keys), text.split("\n")[0], feature)


def _surface(kind: str, leaf: Leaf, vendor: Vendor) -> Surface | None:
    names, value = leaf.names, leaf.value
    parent, key = ["", *names][-2:]
    prefixed = "/" in key and vendor.owns(key)
    if key == "apiVersion" or (kind == "CustomResourceDefinition" and names == ["spec", "group"]):
        return Surface.RESOURCE if vendor.owns(value) else None
    if kind in ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"):
        granted = key == "apiGroups" and vendor.owns(value)
        bound = parent in ("roleRef", "subjects") and key == "name" and vendor.brands(value)
        lodged = parent == "subjects" and key == "namespace" and _is_home(value, vendor)
        return Surface.RBAC if prefixed or granted or bound or lodged else None
    if kind == "Node" or key == "topologyKey" or _ABOUT_NODES.intersection(names):
        name = value if key in ("key", "topologyKey") or isinstance(leaf.keys[-1], int) else key
        return Surface.NODE if vendor.brands(name) else None
    if prefixed or (parent == "annotations" and vendor.borrows(key)):
        return Surface.NAMESPACE if kind == "Namespace" else Surface.POD
    tied = (
        (key == "schedulerName" and value in vendor.schedulers)
        or (parent == "env" and key == "name" and value.isupper() and vendor.borrows(value))
        or ((key == "managedBy" or parent == "schedulingGates") and vendor.owns(value))
        or (key in ("finalizers", "key") and "/" in value and vendor.owns(value))
    )
    return Surface.POD if tied else None


def _is_home(namespace: str, vendor: Vendor) -> bool:
    """The scheduler's own namespace, as opposed to one that is merely named after it."""
    return bool(re.fullmatch(rf"({vendor.brand})(-system|-backend)?", namespace))


def _metrics(leaf: Leaf, vendor: Vendor) -> Iterator[Tie]:
    query = leaf.names[-1] in _QUERIES or leaf.names[-2:] == ["metric", "name"]
    if not query and not _EMBEDDED.search(leaf.value):
        return
    start = leaf.node.start_mark
    # A scalar may span lines, and its value does not say where its source breaks them.
    source, at = (start.buffer or "")[start.pointer : leaf.node.end_mark.pointer], 0
    # A name before a matcher's operator is a label's, not a metric's.
    pattern = rf"(?:(?<=\\n)|(?<![\w$]))(?:{vendor.metrics})_\w+\b(?!\s*(=~|!~|!?=\s*\\?[\"']))"
    seen = set()
    for match in re.finditer(pattern, leaf.value):
        at = max(at, source.find(match[0], at))
        line, at = start.line + 1 + source.count("\n", 0, at), at + 1
        if (line, match[0]) not in seen:
            seen.add((line, match[0]))
            yield Tie(Surface.METRIC, leaf.keys, line, match[0])
