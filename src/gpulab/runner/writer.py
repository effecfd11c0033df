"""Writing a scenario's objects to the cluster: labelled, journalled, never over foreign objects."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from gpulab.components.registry import COMPONENTS
from gpulab.documents import Document, Obj
from gpulab.hardware.shape import LEVELS
from gpulab.kube.client import ApiError, Kube, ensure_default_service_account
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import NAMESPACE, OWNED, Kind, Ref, labels, new
from gpulab.runner.cleanup import RUN_LABEL
from gpulab.runner.journal import Journal
from gpulab.runner.manifests import errors_located_in
from gpulab.runner.needs import divided
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.waiting import wait_for

# The labels and annotations by which a pod names its group, whose name changes with each copy.
_GROUP_KEYS = [key for component in COMPONENTS.values() for key in component.pod_group_keys()]
#: Up to this many copies arrive in the order of their numbers, so that a map can be read by them.
_COPIES_IN_ORDER = 64


def base_name(document: Document) -> str:
    return _name_or_prefix(document.body["metadata"])


def _name_or_prefix(metadata: Obj) -> str:
    return str(metadata.get("name") or metadata["generateName"].rstrip("-"))


class Writer:
    def __init__(
        self, kube: Kube, journal: Journal, levels: Mapping[str, str], divisor: int
    ) -> None:
        self._kube, self._journal, self._divisor = kube, journal, divisor
        self._relabelled = {LEVELS[level]: label for level, label in levels.items()}
        self._copies: Counter[str] = Counter()

    def open(self) -> None:
        """Make the run's own namespace."""
        ref = Ref(NAMESPACE, self._journal.namespace)
        self._journal.add([ref])
        self._kube.create(new(ref, {RUN_LABEL: ref.name}))
        ensure_default_service_account(self._kube, ref.name)

    def apply(self, document: Document) -> Obj:
        with errors_located_in(document):
            obj = self.placed(document)
            ref = Ref.of(obj)
            found = self._kube.get(ref)
            maker = labels(found).get(RUN_LABEL) if found else self._journal.namespace
            if maker is None:
                message = f"{ref} exists, and no scenario made it; give yours another name"
                raise document.error(message, "metadata", "name")
            if maker != self._journal.namespace:
                fix = "remove that run with `gpulab clean`"
                raise LabError(f"{ref} belongs to the run {maker}; {fix}")
            self._journal.add([ref])
            applied = self._kube.apply(obj)
        if ref.kind == NAMESPACE:
            ensure_default_service_account(self._kube, ref.name)
        for component in COMPONENTS.values():
            not_ready = partial(component.object_not_ready, self._kube, ref)
            wait_for(str(ref), not_ready, timeouts.EXPECT)
        return applied

    def create(self, documents: list[Document], copies: int | None) -> list[Obj]:
        """Create workloads, numbering the copies. Numbers go on from any earlier submission."""
        key = base_name(documents[0])
        named = "name" in documents[0].body["metadata"]
        numbered = copies is not None or self._copies[key] or not named
        planned = []
        for _ in range(copies or 1):
            self._copies[key] += 1
            for document in documents:
                with errors_located_in(document):
                    suffix = f"-{self._copies[key]}" if numbered else ""
                    planned.append((document, self.placed(document, suffix)))
        self._journal.add([Ref.of(obj) for _, obj in planned])

        def create(plan: tuple[Document, Obj]) -> Obj:
            with errors_located_in(plan[0]):
                return self._kube.create(plan[1])

        # Copies of one workload differ only in name, so their order changes no count.
        in_order = _COPIES_IN_ORDER if len(documents) == 1 else len(planned)
        return [*map(create, planned[:in_order]), *concurrently(create, planned[in_order:])]

    def create_objects(self, objects: Sequence[Obj], *, in_order: bool = True) -> list[Obj]:
        """Create objects that come from no file, under their own names. Raises `ApiError`.

        Unless `in_order`, several are sent at once, and they arrive in any order.
        """
        placed = [self._placed(obj) for obj in objects]
        self._journal.add([Ref.of(obj) for obj in placed])
        if in_order:
            return list(map(self._kube.create, placed))
        return concurrently(self._kube.create, placed)

    def placed(self, document: Document, suffix: str = "") -> Obj:
        """The object as this run sends it: scaled, labelled, and in the run's namespace."""
        return self._placed(document.body, suffix)

    def _placed(self, body: Obj, suffix: str = "") -> Obj:
        obj: Obj = divided(self._with_cluster_topology_labels(body), self._divisor)
        metadata = obj["metadata"]
        metadata.pop("generateName", None)
        metadata["name"] = _name_or_prefix(body["metadata"]) + suffix
        metadata["labels"] = {**labels(obj), **OWNED, RUN_LABEL: self._journal.namespace}
        for entries in (metadata["labels"], metadata.get("annotations") or {}):
            entries.update({key: entries[key] + suffix for key in _GROUP_KEYS if key in entries})
        given = metadata.pop("namespace", None)
        if self._kube.resource(Kind.of(obj)).namespaced:
            metadata["namespace"] = given or self._journal.namespace
        return obj

    def _with_cluster_topology_labels(self, value: Any) -> Any:
        """A copy in which gpulab's labels for block and rack are those of this cluster."""
        if isinstance(value, dict):
            return {
                self._with_cluster_topology_labels(key): self._with_cluster_topology_labels(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return list(map(self._with_cluster_topology_labels, value))
        return self._relabelled.get(value, value)


def succeed(kube: Kube, pod: Obj) -> None:
    """End a pod as if its work were done."""
    try:
        kube.patch(Ref.of(pod), {"status": {"phase": "Succeeded"}}, "status")
        # A kubelet stops the containers when it next looks at the pod, which an edit makes it do
        # at once. Left alone, it would first write Running back.
        edit = {"gpulab.dev/finished": pod["metadata"]["resourceVersion"]}
        kube.patch(Ref.of(pod), {"metadata": {"annotations": edit}})
    except ApiError as error:
        if error.code != 404:
            raise
