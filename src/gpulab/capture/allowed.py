"""The whole allow-list: the kinds, fields and keys of Kubernetes and of every component."""

import re
from dataclasses import dataclass
from functools import cache

from gpulab.components import registry
from gpulab.components.capture import Keys
from gpulab.components.operator_fields import OPERATOR_FIELDS, OPERATOR_KEYS
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj, dig
from gpulab.kube import scheduling_fields
from gpulab.kube.fields import FieldTypeError, Role, Whole, unchanged, walk
from gpulab.kube.objects import POD, Kind, Ref, namespace, owners

CAPTURABLE: dict[str, Scheduler] = {
    name: scheduler for name, scheduler in registry.schedulers().items() if scheduler.can_capture
}
#: The kinds that are kept whether or not a workload uses them.
CLUSTER_FIELDS = scheduling_fields.CLUSTER_FIELDS | {
    kind: fields for each in CAPTURABLE.values() for kind, fields in each.cluster_fields.items()
}
_FIELDS: dict[Kind, Obj] = {
    **CLUSTER_FIELDS,
    **scheduling_fields.WORKLOAD_FIELDS,
    **OPERATOR_FIELDS,
    **{
        kind: fields
        for each in CAPTURABLE.values()
        for kind, fields in each.workload_fields.items()
    },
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
        r"gpulab\.dev/(duration|fake-gpus|host)",
    ),
)
_KEYS = (_KUBERNETES_KEYS, OPERATOR_KEYS, *(each.captured_keys for each in CAPTURABLE.values()))


@dataclass(frozen=True)
class KnownKey:
    #: What its value is.
    role: Role
    #: Where in the key there is a name, if there is one.
    name_at: tuple[int, int] | None


@cache
def schema(kind: Kind) -> Whole:
    return Whole(Role.TYPED, scheduling_fields.HEAD | _FIELDS.get(kind, {}))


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
    if ref.kind in _FIELDS and ref.kind not in CLUSTER_FIELDS and not ref.namespace:
        raise ValueError(f"{ref} needs metadata.namespace")
    if ref.kind == POD and not dig(kept, "spec", "containers"):
        raise ValueError(f"{ref} is not as an API server gives it: it has no spec.containers")
    return kept


@cache
def known_key(key: str) -> KnownKey | None:
    """What is known of a label, annotation, taint or finalizer that scheduling reads."""
    for keys in _KEYS:
        sorts = {Role.NAME: keys.naming, Role.PLAIN: keys.settings, Role.KEY: keys.pointing}
        for role, patterns in sorts.items():
            for found in filter(None, (re.fullmatch(pattern, key) for pattern in patterns)):
                return KnownKey(role, found.span("name") if found.groupdict().get("name") else None)
    return None
