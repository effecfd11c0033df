"""Reading a cluster through its API server. Every request is a GET."""

from concurrent.futures import ThreadPoolExecutor

from gpulab.capture.allowed import CAPTURABLE
from gpulab.capture.model import NotCopied
from gpulab.capture.sources import KINDS, ClusterRead, NotRead, normalize
from gpulab.documents import Obj
from gpulab.errors import LabError
from gpulab.kube.client import Forbidden, Kube
from gpulab.kube.objects import EVENT, NODE, POD, Kind, Ref
from gpulab.paths import DATA

RIGHTS = DATA / "cluster" / "capture-rights.yaml"
#: Without one of these, a capture would be wrong and not just incomplete.
_ESSENTIAL = {
    *(NODE, POD),
    *(kind for each in CAPTURABLE.values() for kind in (each.status_kind, *each.cluster_fields)),
}
#: Most of a cluster's events, and none of them says why a workload waits.
_ROUTINE = ("Scheduled", "Pulling", "Pulled", "Created", "Started", "Killing")
_SELECTORS = {EVENT: {"fieldSelector": ",".join(f"reason!={reason}" for reason in _ROUTINE)}}
#: So that the server writes one page while another is parsed.
_LISTS_AT_ONCE = 4


def read_cluster(kube: Kube) -> ClusterRead:
    served = {"": ["v1"]} | {
        group["name"]: [version["groupVersion"] for version in group["versions"]]
        for group in kube.call("GET", "/apis")["groups"]
    }
    missing: dict[Kind, str] = {}

    def read(kind: Kind) -> list[Obj]:
        versions = sorted(served.get(kind.group, []), key=lambda each: each != kind.api_version)
        offered = (Kind(version, kind.name) for version in versions)
        if (found := next(filter(kube.serves, offered), None)) is None:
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
        NotCopied(f"every {kind}", f"this account lacks the right to {right}")
        for kind, right in missing.items()
    ]
    return ClusterRead(objects, kube.version(), config_map, left_out)
