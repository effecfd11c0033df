"""The kubectl commands with which a person can see what gpulab saw."""

from __future__ import annotations

import shlex
import shutil

from gpulab.components import SYSTEM_NAMESPACES
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, Kind
from gpulab.model.spec import LabSpec
from gpulab.observe.picture import of_interest
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import OBSERVERS
from gpulab.tools import conda


def look(kube: Kube, namespace: str | None, kind: Kind = POD) -> str:
    """One command that stands alone, for the text of a failure."""
    what = _resource(kube, kind) + " -o wide" * (kind == POD)
    return f"kubectl --kubeconfig {shlex.quote(str(kube.kubeconfig))} -n {namespace} get {what}"


def showing(lab: LabSpec, kube: Kube, cluster: Snapshot) -> list[str]:
    """Lines for a shell: where pods run, each queue's use, and why workloads wait."""
    lines = [f"export KUBECONFIG={shlex.quote(str(kube.kubeconfig))}"]
    cached = conda.KUBECTL.entry(lab).program("kubectl")
    if not shutil.which("kubectl") and cached.exists():
        lines.append(f'export PATH={shlex.quote(str(cached.parent))}:"$PATH"')
    found = of_interest(cluster, SYSTEM_NAMESPACES)
    for namespace in sorted({each.root.namespace or "" for each in found}):
        lines.append(f"kubectl -n {namespace} get pods -o wide")
    for observer in OBSERVERS:
        if observer.queue_kind and any(q.quota or q.used for q in observer.queues(cluster)):
            lines.append(f"kubectl describe {_resource(kube, observer.queue_kind)}")
    waiting = ((each.root.namespace, each.evidence) for each in found if each.refusal)
    for space, kind in dict.fromkeys(waiting):
        lines.append(f"kubectl -n {space} describe {_resource(kube, kind)}")
    return lines


def _resource(kube: Kube, kind: Kind) -> str:
    """With its group: KAI and Volcano both have queues and podgroups."""
    return f"{kube.resource(kind).plural}.{kind.group}".rstrip(".")
