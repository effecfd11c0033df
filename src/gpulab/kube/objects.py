"""Names for Kubernetes objects, and readers of the fields that they all share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from gpulab.documents import Obj, dig


@dataclass(frozen=True)
class Kind:
    """A kind with its API group: `Queue`, `PodGroup` and `Job` each have several owners."""

    api_version: str
    name: str

    @classmethod
    def of(cls, obj: Obj) -> Self:
        return cls(obj["apiVersion"], obj["kind"])

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.name}.{self.group}" if self.group else self.name


@dataclass(frozen=True)
class Ref:
    kind: Kind
    name: str
    namespace: str | None = None

    @classmethod
    def of(cls, obj: Obj) -> Self:
        return cls(Kind.of(obj), name(obj), namespace(obj))

    @classmethod
    def from_row(cls, row: list[str]) -> Self:
        return cls(Kind(row[0], row[1]), row[3], row[2] or None)

    def row(self) -> list[str]:
        """The form in which a reference is stored."""
        return [self.kind.api_version, self.kind.name, self.namespace or "", self.name]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace + '/' if self.namespace else ''}{self.name}"


CONFIG_MAP = Kind("v1", "ConfigMap")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
CRON_JOB = Kind("batch/v1", "CronJob")
DAEMON_SET = Kind("apps/v1", "DaemonSet")
DEPLOYMENT = Kind("apps/v1", "Deployment")
EVENT = Kind("v1", "Event")
JOB = Kind("batch/v1", "Job")
NAMESPACE = Kind("v1", "Namespace")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
REPLICA_SET = Kind("apps/v1", "ReplicaSet")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")

#: On everything that gpulab created, and so may change or delete.
OWNED = {"gpulab.dev/managed": "true"}


def new(ref: Ref, labels: Mapping[str, str] | None = None, **fields: object) -> Obj:
    metadata: Obj = {"name": ref.name, "labels": {**OWNED, **(labels or {})}}
    if ref.namespace:
        metadata["namespace"] = ref.namespace
    head = {"apiVersion": ref.kind.api_version, "kind": ref.kind.name, "metadata": metadata}
    return head | fields


def name(obj: Obj) -> str:
    return str(obj["metadata"]["name"])


def namespace(obj: Obj) -> str | None:
    return obj["metadata"].get("namespace") or None


def uid(obj: Obj) -> str:
    return str(obj["metadata"]["uid"])


def labels(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def owners(obj: Obj) -> list[Obj]:
    return obj["metadata"].get("ownerReferences") or []


def deleting(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def matches(obj: Obj, selector: Mapping[str, str]) -> bool:
    return selector.items() <= labels(obj).items()


def condition(obj: Obj, type_: str) -> Obj:
    """A status condition, or an empty mapping where the object has none of that type."""
    conditions = dig(obj, "status", "conditions", default=[])
    return next((found for found in conditions if found.get("type") == type_), {})


def is_true(obj: Obj, type_: str) -> bool:
    return condition(obj, type_).get("status") == "True"


def phase(pod: Obj) -> str:
    return str(dig(pod, "status", "phase", default="Pending"))


def ended(pod: Obj) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def pod_specs(value: object) -> Iterator[Obj]:
    """Each pod spec within an object of any kind: every mapping with a list of `containers`."""
    return _mappings_with_list(value, "containers")


def pod_templates(value: object) -> Iterator[Obj]:
    """Each pod or pod template within an object of any kind, or the object itself if it is one."""
    return _mappings_with_list(value, "spec", "containers")


def _mappings_with_list(value: object, *path: str) -> Iterator[Obj]:
    if isinstance(value, dict) and isinstance(dig(value, *path), list):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            if isinstance(child, dict | list):
                yield from _mappings_with_list(child, *path)


def tolerates(pod_spec: Obj, taint: Obj) -> bool:
    """Whether a pod may run on a node with this taint. PreferNoSchedule keeps no pod away."""
    return taint["effect"] == "PreferNoSchedule" or any(
        (each.get("effect") or taint["effect"]) == taint["effect"]
        and (each.get("key") or taint["key"]) == taint["key"]
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in pod_spec.get("tolerations") or ()
    )


def has_kubelet(node: Obj) -> bool:
    return bool(dig(node, "status", "nodeInfo", "containerRuntimeVersion"))
