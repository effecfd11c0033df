"""What a capture is made from: the kinds to read, and a cluster's objects as they were read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gpulab.capture.allowed import CAPTURABLE, CLUSTER_FIELDS
from gpulab.capture.model import NotCopied
from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.kube.objects import Kind, Ref, owners

_CONFIGS = (each.configured_by for each in CAPTURABLE.values())
#: Every kind that is listed, in the version that gpulab knows.
KINDS = tuple(
    dict.fromkeys(
        [*CLUSTER_FIELDS, *CATALOG.watched, *(kind for kind in _CONFIGS if isinstance(kind, Kind))]
    )
)
_BY_GROUP = {(kind.group, kind.name): kind for kind in KINDS}
_NORMALIZERS = {
    kind: each.normalize
    for each in CAPTURABLE.values()
    for kind in (*each.cluster_fields, *each.workload_fields)
}


class NotRead(Exception):
    """An object cannot be had. The message says why."""


@dataclass(frozen=True)
class ClusterRead:
    objects: Mapping[Kind, list[Obj]]
    kubernetes: str | None
    #: Reads one ConfigMap, or raises `NotRead`.
    config_map: Callable[[Ref], Obj]
    left_out: Sequence[NotCopied] = ()


def known_kind(kind: Kind) -> Kind | None:
    """The one of `KINDS` that is this kind, in whatever version."""
    return _BY_GROUP.get((kind.group, kind.name))


def normalize(obj: Obj, kind: Kind) -> Obj:
    """Edit an object, of any version of its kind, into that version."""
    if kind in _NORMALIZERS:
        _NORMALIZERS[kind](obj)
    obj["apiVersion"] = kind.api_version
    for owner in owners(obj):
        owner["apiVersion"] = (known_kind(Kind.of(owner)) or Kind.of(owner)).api_version
    return obj


def plural(kind: Kind) -> str:
    """A kind's name for kubectl and for RBAC, with its group."""
    word = kind.name.lower()
    word = (
        word + "es" if word.endswith("s") else word[:-1] + "ies" if word[-1] == "y" else word + "s"
    )
    return f"{word}.{kind.group}" if kind.group else word
