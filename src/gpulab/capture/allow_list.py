"""The kinds, fields and keys that a capture keeps, and cutting objects down to them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab.capture import claim_fields
from gpulab.capture.images import image_digest
from gpulab.components import registry
from gpulab.components.capture import REQUIRED_IN_CONDITIONS, Keys
from gpulab.components.operators import OPERATOR_FIELDS, OPERATOR_KEYS
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj, dig
from gpulab.kube import fields
from gpulab.kube.fields import FieldTypeError, Role, Schema, Whole, unchanged, walk
from gpulab.kube.objects import NODE, POD, Kind, Ref, namespace, owners
from gpulab.observe.creation import NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR

CAPTURABLE: dict[str, Scheduler] = {
    name: scheduler for name, scheduler in registry.schedulers().items() if scheduler.can_capture
}
#: The kinds that are kept whether or not a workload uses them.
CLUSTER_FIELDS = {
    **fields.CLUSTER_FIELDS,
    **claim_fields.CLAIM_FIELDS,
    **{
        kind: fields for each in CAPTURABLE.values() for kind, fields in each.cluster_fields.items()
    },
}
_SCHEDULER_OF = {kind: each for each in CAPTURABLE.values() for kind in each.cluster_fields}
KEPT_FIELDS: dict[Kind, Obj] = {
    **CLUSTER_FIELDS,
    **fields.WORKLOAD_FIELDS,
    **OPERATOR_FIELDS,
    **{
        kind: fields
        for each in CAPTURABLE.values()
        for kind, fields in each.workload_fields.items()
    },
}

_TEMPLATE = "spec.template.spec.containers"
#: The fields without which an object cannot be understood. A `?` marks a step that may be absent.
_REQUIRED = {
    "Node": f"spec?.taints?.key {REQUIRED_IN_CONDITIONS}",
    "Pod": f"spec.schedulingGates?.name {REQUIRED_IN_CONDITIONS}",
    "Job.batch": f"{_TEMPLATE} {REQUIRED_IN_CONDITIONS}",
    "Deployment.apps": _TEMPLATE,
    "StatefulSet.apps": _TEMPLATE,
    "JobSet.jobset.x-k8s.io": f"spec.replicatedJobs.template.{_TEMPLATE}",
    "LeaderWorkerSet.leaderworkerset.x-k8s.io": "spec.leaderWorkerTemplate.workerTemplate.spec",
    "ResourceSlice.resource.k8s.io": "spec.driver spec.pool.name spec.devices?.name",
    "ResourceClaim.resource.k8s.io": "status?.reservedFor?.name",
    "PersistentVolume": "spec",
    "PersistentVolumeClaim": "spec",
    "CSINode.storage.k8s.io": "spec?.drivers?.name",
    **{str(kind): paths for s in CAPTURABLE.values() for kind, paths in s.required_fields.items()},
}

_KUBERNETES_KEYS = Keys(
    naming=(
        r"kubernetes\.io/(hostname|metadata\.name)|metadata\.name",
        r"topology\.kubernetes\.io/(region|zone)",
        r"(batch\.kubernetes\.io/)?job-name|statefulset\.kubernetes\.io/pod-name",
        r"controller-revision-hash",
        r"gpulab\.dev/(pool|block|rack)|nvidia\.com/gpu\.clique",
        r"cloud\.google\.com/gke-nodepool|eks\.amazonaws\.com/nodegroup|karpenter\.sh/nodepool",
        r"kubernetes\.azure\.com/agentpool",
        # As taints, these have any value that an administrator gives them.
        r"nvidia\.com/gpu|node-role\.kubernetes\.io/(control-plane|master|worker)",
    ),
    settings=(
        r"kubernetes\.io/(os|arch|job-controller)|cloud\.google\.com/gke-accelerator",
        r"node\.kubernetes\.io/(instance-type|not-ready|unreachable|unschedulable|out-of-service)",
        r"node\.kubernetes\.io/((memory|disk|pid)-pressure|network-unavailable)",
        r"(batch\.kubernetes\.io/)?controller-uid|pod-template-hash|apps\.kubernetes\.io/pod-index",
        r"batch\.kubernetes\.io/job-(completion-index|tracking)|deployment\.kubernetes\.io/revision",
        r"nvidia\.com/gpu\.(present|product|family|memory|count|replicas|sharing-strategy)",
        r"nvidia\.com/(gpu\.compute\.(major|minor)|mig\.(capable|strategy))",
        r"gpulab\.dev/(duration|fake-gpus|host|ignore)",
    ),
    selecting=(re.escape(NODE_SELECTOR), re.escape(OPENSHIFT_NODE_SELECTOR)),
)
_KEYS = (
    _KUBERNETES_KEYS,
    claim_fields.KEYS,
    OPERATOR_KEYS,
    *(each.captured_keys for each in CAPTURABLE.values()),
)

# Faster than a look-up for each field.
_KEY, _VALUE, _METADATA, _IMAGE = Role.KEY, Role.VALUE, Role.METADATA, Role.IMAGE


@dataclass(frozen=True)
class KnownKey:
    #: What its value is.
    role: Role
    #: Where in the key there is a name, if there is one.
    name_at: tuple[int, int] | None


@cache
def schema(kind: Kind) -> Whole:
    return Whole(Role.TYPED, fields.HEAD | KEPT_FIELDS.get(kind, {}))


def check_object(obj: Obj) -> Obj:
    """The allowed fields of an object from a file. Raises ValueError if it is not well formed."""
    names = (obj.get("apiVersion"), obj.get("kind"), dig(obj, "metadata", "name"))
    if not all(name and isinstance(name, str) for name in names):
        raise ValueError("an object needs apiVersion, kind and metadata.name, each as text")
    if not isinstance(namespace(obj), str | None):
        raise ValueError(f"in {names[1]} {names[2]}, metadata.namespace must be text, in quotes")
    ref = Ref.of(obj)
    try:
        kept: Obj = walk(obj, schema(ref.kind), unchanged, {})
    except FieldTypeError as error:
        raise ValueError(f"in {ref}, {error}") from None
    if not all(owner.get(key) for owner in owners(kept) for key in ("apiVersion", "kind", "name")):
        raise ValueError(f"an owner of {ref} needs apiVersion, kind and name")
    if ref.kind in KEPT_FIELDS and ref.kind not in CLUSTER_FIELDS and not ref.namespace:
        raise ValueError(f"{ref} needs metadata.namespace")
    if ref.kind == POD and not dig(kept, "spec", "containers"):
        raise ValueError(f"{ref} is not as an API server gives it: it has no spec.containers")
    return kept


def check_required(obj: Obj) -> None:
    """Raises ValueError if an object lacks a field that an API server always gives it."""
    kind = Kind.of(obj)
    for path in _REQUIRED.get(str(kind), "").split():
        if _lacks(obj, path.split(".")):
            missing = path.replace("?", "")
            raise ValueError(f"{Ref.of(obj)} is not as an API server gives it: it has no {missing}")
    for scheduler in CAPTURABLE.values():
        if kind == scheduler.status_kind and (problem := scheduler.inconsistency(obj)):
            raise ValueError(f"{Ref.of(obj)} {problem}")


def _lacks(value: Any, steps: list[str]) -> bool:
    if isinstance(value, list):
        return any(_lacks(item, steps) for item in value)
    if not steps:
        return False
    if not isinstance(value, dict):
        return True
    found = value.get(steps[0].removesuffix("?"))
    return not steps[0].endswith("?") if found is None else _lacks(found, steps[1:])


@cache
def known_key(key: str) -> KnownKey | None:
    """What is known of a label, annotation, taint or finalizer that scheduling reads."""
    for keys in _KEYS:
        sorts = {
            Role.NAME: keys.naming,
            Role.PLAIN: keys.settings,
            Role.KEY: keys.pointing,
            Role.SELECTOR: keys.selecting,
        }
        for role, patterns in sorts.items():
            for found in filter(None, (re.fullmatch(pattern, key) for pattern in patterns)):
                return KnownKey(role, found.span("name") if found.groupdict().get("name") else None)
    return None


class Pruner:
    """Which labels stay depends on every selector, so copies keep all of theirs until `finish`."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        self._selected = set(labels)
        self._metadata: list[Obj] = []
        self._with_all_labels: set[int] = set()

    def part(self, value: Any, fields: Schema) -> Any:
        return walk(value, fields, self._visit, {})

    def object(self, obj: Obj) -> Obj:
        if scheduler := _SCHEDULER_OF.get(kind := Kind.of(obj)):
            obj = scheduler.object_with_known_plugins(obj)
        kept: Obj = self.part(obj, schema(kind))
        if kind == NODE:  # a change may select on any of a node's labels
            self._with_all_labels.add(id(kept["metadata"]))
        if kind == NODE and (conditions := dig(kept, "status", "conditions")):
            kept["status"]["conditions"] = [c for c in conditions if c.get("type") == "Ready"]
        return kept

    def finish(self) -> None:
        for metadata in self._metadata:
            read = {key for each in CAPTURABLE.values() for key in each.labels_read(metadata)}
            labels, notes = metadata.pop("labels", {}), metadata.pop("annotations", {})
            if id(metadata) not in self._with_all_labels:
                selected = self._selected
                labels = {
                    k: v for k, v in labels.items() if k in selected or k in read or known_key(k)
                }
            kept = {
                "labels": labels,
                "annotations": {key: value for key, value in notes.items() if known_key(key)},
                "finalizers": list(filter(known_key, metadata.pop("finalizers", []))),
            }
            metadata.update((field, found) for field, found in kept.items() if found)

    def _visit(self, role: Role, value: Any, parent: Obj) -> Any:
        if role is _VALUE:
            known = known_key(parent.get("key") or "")
            if known and known.role is _KEY:
                self._selected.add(value)
        elif role is _KEY:
            self._selected.add(value)
        elif role is _METADATA:
            self._metadata.append(value)
        elif role is _IMAGE:
            return image_digest(value)
        return value


def pruned(
    objects: Iterable[Obj], beside: Iterable[Obj] = (), labels: Iterable[str] = ()
) -> list[Obj]:
    """Copies as a capture would keep them, in a cluster that also has the objects `beside`."""
    pruner = Pruner(labels)
    for obj in beside:
        pruner.object(obj)
    kept = list(map(pruner.object, objects))
    pruner.finish()
    return kept


def dropped_fields(whole: Any, kept: Any, path: str) -> Iterator[str]:
    """The path of each field that has a value and was not kept."""
    if isinstance(whole, list) and len(whole) != len(kept):
        yield f"{path} of that type"
    elif isinstance(whole, list):
        for item, copy in zip(whole, kept, strict=True):
            yield from dropped_fields(item, copy, path)
    elif isinstance(whole, dict):
        for key, value in whole.items():
            if key in kept:
                yield from dropped_fields(value, kept[key], f"{path}.{key}")
            elif value is not None:
                yield f"{path}.{key}"
