"""The queue that a workload gets from its namespace, without naming one."""

import re
from collections.abc import Sequence

from gpulab.audit.exit_cost.pod_sets import mapping
from gpulab.audit.exit_cost.sources import kind_of, namespace_of
from gpulab.components.vendor_names import Feature, VendorNames
from gpulab.documents import Document, dig
from gpulab.kube.objects import NAMESPACE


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
