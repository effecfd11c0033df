"""Where a document refers to a scheduler, by name or through its namespace. No lab is needed."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from gpulab.audit.exit_cost.pod_sets import mapping, pod_sets
from gpulab.audit.exit_cost.sources import Keys, Leaf, kind_of, leaves, namespace_of
from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.documents import Document, dig
from gpulab.kube.objects import NAMESPACE

_ABOUT_NODES = {"nodeSelector", "nodeAffinity", "tolerations", "taints", "nodeLabels", "nodeTaints"}
_QUERIES = {"expr", "expression", "query", "definition", "regex"}
_QUERIES |= {"metricName", "metricsQuery", "seriesQuery"}
# A dashboard or a file of rules, held as one string by a ConfigMap or by Helm values.
_EMBEDDED = re.compile(rf"\b({'|'.join(sorted(_QUERIES))})\"?\s*:")
# In an exported object, this holds the whole object once more.
_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class NamespaceQueues:
    """What the user's files say about each namespace."""

    def __init__(self, documents: Sequence[Document], vendor: VendorNames) -> None:
        self._markers = vendor
        self._namespaces: dict[str, Document] = {}
        self._queues: dict[str, str] = {}
        for document in documents:
            kind, name = kind_of(document), str(dig(document.body, "metadata", "name"))
            if kind == NAMESPACE:
                self._namespaces[name] = document
                self._read_namespace(name, document)
            elif kind and vendor.owns(kind.group) and (kind.name, name) == vendor.default_queue:
                source = f"the {kind.name} {name} of its namespace ({_place(document, 'kind')})"
                self._queues[_home(document)] = source

    def _read_namespace(self, name: str, document: Document) -> None:
        for part in ("labels", "annotations"):
            for key, value in mapping(document.body, "metadata", part).items():
                if self._markers.owns(key) and self._markers.feature(key) is Feature.QUOTA:
                    place = _place(document, "metadata", part, key)
                    self._queues[name] = f"{key}: {value}, on its Namespace ({place})"

    def knows(self, workload: Document) -> bool:
        """Whether its Namespace is among the files."""
        return _home(workload) in self._namespaces

    def source(self, workload: Document, names_scheduler: bool) -> str | None:
        """What puts a workload in a queue, if its namespace does."""
        name = _home(workload)
        namespace = self._namespaces[name].body if self.knows(workload) else {}
        annotations = mapping(namespace, "metadata", "annotations")
        if not (names_scheduler or self._markers.takes_all_pods(annotations)):
            return None
        if name in self._queues:
            return self._queues[name]
        if not namespace and re.fullmatch(self._markers.queue_namespaces, name):
            return f"the queue that the name of its namespace, {name}, implies"
        return None


def _home(document: Document) -> str:
    return namespace_of(document) or "default"


def _place(document: Document, *keys: str) -> str:
    return f"{document.path}:{document.line(*keys)}"


class Surface(StrEnum):
    RESOURCE = "vendor-resource"
    POD = "pod-field"
    NAMESPACE = "namespace-label"
    NODE = "node-label-or-taint"
    RBAC = "rbac"
    METRIC = "metric"


@dataclass(frozen=True)
class VendorReference:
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
    references: Sequence[VendorReference]
    #: The queue that a workload gets from its namespace.
    inherited: VendorReference | None = None
    #: Whether its Namespace is among the files.
    namespace_seen: bool = False


def scan(documents: Sequence[Document], vendor: VendorNames) -> list[Scanned]:
    bodies = (document.body for document in documents)
    own = [dig(body, "metadata", "name") for body in bodies if body.get("kind") == "PriorityClass"]
    queues = NamespaceQueues(documents, vendor)
    return [_scanned(document, vendor, own, queues) for document in documents]


def _scanned(
    document: Document, vendor: VendorNames, own_classes: Collection[str], queues: NamespaceQueues
) -> Scanned:
    found = [leaf for leaf in leaves(document.node) if leaf.names and leaf.keys[-1] != _APPLIED]
    named = {leaf.value for leaf in found if leaf.names[-1] == "schedulerName"}
    schedulers = [name for name in vendor.schedulers if name in named]
    inherited, runs = None, kind_of(document) and pod_sets(document.body)
    if runs and (source := queues.source(document, names_scheduler=bool(schedulers))):
        keys = ("metadata", "namespace")
        line = document.line(*keys)
        inherited = VendorReference(Surface.NAMESPACE, keys, line, source, Feature.QUOTA)
        schedulers = schedulers or list(vendor.schedulers)
    references = list(_references(document, found, vendor, schedulers, own_classes))
    return Scanned(document, references, inherited, queues.knows(document))


def _references(
    document: Document,
    found: Sequence[Leaf],
    vendor: VendorNames,
    schedulers: Sequence[str],
    own_classes: Collection[str],
) -> Iterator[VendorReference]:
    """`schedulers` are those of the scheduler's names that its pods may go to."""
    classes, labels = set(vendor.priority_classes), dict[str, Feature]()
    for scheduler in schedulers:
        classes.update(vendor.plain_classes.get(scheduler, ()))
        labels.update(vendor.plain_labels.get(scheduler, {}))
    for leaf in found:
        yield from _metrics(leaf, vendor)
        parent, key = ["", *leaf.names][-2:]
        text = f"{key}: {leaf.value}"
        feature: Feature | None = None
        if parent == "labels" and key in labels:
            surface, feature = Surface.POD, labels[key]
        elif parent == "schedulingPolicy" and key in vendor.policy_fields:
            surface, feature = Surface.POD, vendor.policy_fields[key]
        elif key == "priorityClassName" and leaf.value in classes and leaf.value not in own_classes:
            surface, feature = Surface.POD, Feature.PRIORITY
        elif (other := _surface(str(document.body.get("kind")), leaf, vendor)) is None:
            continue
        elif (surface := other) is Surface.POD and parent not in ("matchLabels", "selector"):
            feature = vendor.feature(leaf.value if parent == "env" else key)
        elif leaf.keys == ("apiVersion",):
            text = f"{document.body.get('kind')} in {leaf.value}"
        line = document.line(*leaf.keys)
        yield VendorReference(surface, leaf.keys, line, text.split("\n")[0], feature)


def _surface(kind: str, leaf: Leaf, vendor: VendorNames) -> Surface | None:
    names, value = leaf.names, leaf.value
    parent, key = ["", *names][-2:]
    prefixed = "/" in key and vendor.owns(key)
    if key == "apiVersion" or (kind == "CustomResourceDefinition" and names == ["spec", "group"]):
        return Surface.RESOURCE if vendor.owns(value) else None
    if kind in ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"):
        granted = key == "apiGroups" and vendor.owns(value)
        bound = parent in ("roleRef", "subjects") and key == "name" and vendor.brands(value)
        # In its own namespace, as opposed to one that is merely named after it.
        own = re.fullmatch(rf"({vendor.brand})(-system|-backend)?", value)
        its_account = parent == "subjects" and key == "namespace" and own
        return Surface.RBAC if prefixed or granted or bound or its_account else None
    if kind == "Node" or key == "topologyKey" or _ABOUT_NODES.intersection(names):
        name = value if key in ("key", "topologyKey") or isinstance(leaf.keys[-1], int) else key
        return Surface.NODE if vendor.brands(name) else None
    if prefixed or (parent == "annotations" and vendor.borrows(key)):
        return Surface.NAMESPACE if kind == "Namespace" else Surface.POD
    refers = (
        (key == "schedulerName" and value in vendor.schedulers)
        or (parent == "env" and key == "name" and value.isupper() and vendor.borrows(value))
        or ((key == "managedBy" or parent == "schedulingGates") and vendor.owns(value))
        or (key in ("finalizers", "key") and "/" in value and vendor.owns(value))
    )
    return Surface.POD if refers else None


def _metrics(leaf: Leaf, vendor: VendorNames) -> Iterator[VendorReference]:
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
            yield VendorReference(Surface.METRIC, leaf.keys, line, match[0])
