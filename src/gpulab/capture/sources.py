"""What a capture is made from: the kinds to read, and reading them from an API server."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gpulab.capture.allow_list import CAPTURABLE, CLUSTER_FIELDS
from gpulab.capture.claim_fields import CSI_DRIVER, CSI_NODE
from gpulab.capture.model import UNKNOWN, NotCopied
from gpulab.components import CATALOG
from gpulab.documents import Obj
from gpulab.kube.client import Forbidden, Kube
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import EVENT, NODE, POD, Kind, Ref, owners
from gpulab.observe.claims import CLAIM, STORAGE_CLASS
from gpulab.support.errors import LabError
from gpulab.support.paths import DATA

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

RIGHTS = DATA / "cluster" / "capture-rights.yaml"
#: Without one of these, a capture would be wrong and not just incomplete.
_ESSENTIAL = {
    *(NODE, POD),
    *(kind for each in CAPTURABLE.values() for kind in (each.status_kind, *each.cluster_fields)),
}
_OPENSHIFT_QUOTA = Kind("quota.openshift.io/v1", "ClusterResourceQuota")
#: The groups in which any kind may bear on scheduling.
_SCHEDULING_GROUPS = {
    *(_OPENSHIFT_QUOTA.group, PRIORITY_CLASS.group),
    *(kind.group for each in CAPTURABLE.values() for kind in each.cluster_fields),
}
#: Most of a cluster's events, and none of them says why a workload waits.
_ROUTINE = ("Scheduled", "Pulling", "Pulled", "Created", "Started", "Killing")
_SELECTORS = {EVENT: {"fieldSelector": ",".join(f"reason!={reason}" for reason in _ROUTINE)}}
#: So that the server writes one page while another is parsed.
_LISTS_AT_ONCE = 4


class NotRead(Exception):
    """An object cannot be had. The message says why."""


@dataclass(frozen=True)
class ClusterRead:
    objects: Mapping[Kind, list[Obj]]
    kubernetes: str | None
    #: Reads one ConfigMap, or raises `NotRead`.
    config_map: Callable[[Ref], Obj]
    #: Moments that had passed when it was read. The latest is taken for that of the reading.
    times: Collection[str]
    left_out: Sequence[NotCopied] = ()


def known_kind(kind: Kind) -> Kind | None:
    """The one of `KINDS` that is this kind, in whatever version."""
    return _BY_GROUP.get((kind.group, kind.name))


def may_bear_on_scheduling(kind: Kind) -> bool:
    return kind.group in _SCHEDULING_GROUPS


def unread_kind(kind: Kind) -> NotCopied:
    return NotCopied(f"every {kind.name}, in {kind.group}", UNKNOWN)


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


def served_versions(kube: Kube, kinds: Iterable[Kind]) -> dict[Kind, Kind]:
    """Each of these kinds that the cluster has, in gpulab's version or else in one that it has."""
    served = {"": ["v1"]} | {
        group["name"]: [version["groupVersion"] for version in group["versions"]]
        for group in kube.call("GET", "/apis")["groups"]
    }

    def version_of(kind: Kind) -> Kind | None:
        versions = sorted(served.get(kind.group, []), key=lambda each: each != kind.api_version)
        return next(filter(kube.serves, (Kind(version, kind.name) for version in versions)), None)

    return {kind: found for kind in kinds if (found := version_of(kind))}


def read_cluster(kube: Kube) -> ClusterRead:
    served = served_versions(kube, (*KINDS, _OPENSHIFT_QUOTA))
    missing: dict[Kind, str] = {}

    def read(kind: Kind) -> list[Obj]:
        if (found := served.get(kind)) is None:
            return []
        try:
            items = kube.listing(found, selectors=_SELECTORS.get(kind)).items
        except Forbidden as error:
            missing[kind] = error.right
            return []
        return [normalize(obj, kind) for obj in items]

    def config_map(ref: Ref) -> Obj:
        try:
            found = kube.get(ref)
        except Forbidden as error:
            right = f"{error.right}, by the name {ref.name}"
            raise NotRead(f"this account lacks a right: {right}") from None
        if found is None:
            raise NotRead(f"its ConfigMap does not exist: {ref.namespace}/{ref.name}")
        return found

    with ThreadPoolExecutor(_LISTS_AT_ONCE) as pool:
        objects = dict(zip(KINDS, pool.map(read, KINDS), strict=True))
    if missing.keys() & _ESSENTIAL:
        rights = "".join(f"  {right}\n" for right in sorted(missing.values()))
        raise LabError(f"a capture needs these rights too:\n{rights}{RIGHTS} grants them.")
    left_out = [
        NotCopied(
            f"every {kind}",
            f"this account lacks the right to {right}",
            kind not in (CSI_DRIVER, CSI_NODE) or bool(objects[CLAIM] or objects[STORAGE_CLASS]),
        )
        for kind, right in missing.items()
    ]
    if _OPENSHIFT_QUOTA in served:
        left_out.append(unread_kind(_OPENSHIFT_QUOTA))
    objects = {kind: found for kind, found in objects.items() if kind not in missing}
    now = kube.now().isoformat()
    return ClusterRead(objects, kube.version(), config_map, [now], left_out)
