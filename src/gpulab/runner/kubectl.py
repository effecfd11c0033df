"""The kubectl commands with which a person can see what gpulab saw."""

import shlex
import shutil

from gpulab.artifacts import conda
from gpulab.components import CATALOG
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, Kind
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.lab import LabSpec


def look(kube: Kube, namespace: str | None, kind: Kind = POD) -> str:
    """One command that stands alone, for the text of a failure."""
    what = "pods -o wide" if kind == POD else _resource(kube, kind)
    return f"kubectl --kubeconfig {shlex.quote(str(kube.kubeconfig))} -n {namespace} get {what}"


def showing(spec: LabSpec, kube: Kube, cluster: Snapshot) -> list[str]:
    """Lines for a shell: where pods run, each queue's use, and why workloads wait."""
    lines = [f"export KUBECONFIG={shlex.quote(str(kube.kubeconfig))}"]
    cached = conda.KUBECTL.entry(spec).program("kubectl")
    if not shutil.which("kubectl") and cached.exists():
        lines.append(f'export PATH={shlex.quote(str(cached.parent))}:"$PATH"')
    found = CATALOG.user_workloads(cluster)
    for namespace in sorted({workload.root.namespace or "" for workload in found}):
        lines.append(f"kubectl -n {namespace} get pods -o wide")
    for observer in CATALOG.observers:
        if observer.queue_kind and any(q.quota or q.used for q in observer.queues(cluster)):
            lines.append(f"kubectl describe {_resource(kube, observer.queue_kind)}")
    refused = (workload for workload in found if workload.refusal)
    waiting = ((workload.root.namespace, workload.evidence) for workload in refused)
    for space, kind in dict.fromkeys(waiting):
        lines.append(f"kubectl -n {space} describe {_resource(kube, kind)}")
    return lines


def _resource(kube: Kube, kind: Kind) -> str:
    """With its group: several schedulers have queues and podgroups."""
    return f"{kube.resource(kind).plural}.{kind.group}".rstrip(".")
