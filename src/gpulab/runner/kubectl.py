"""kubectl: running it for a scenario, and the commands with which a person can see a run."""

import json
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from gpulab.artifacts import kubernetes
from gpulab.components import CATALOG
from gpulab.documents import Obj, read_document
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, Kind
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import InputError, LabError, last_lines
from gpulab.support.processes import CommandFailed, run

_SERVER_ERROR = re.compile(r"from server \((InternalError|ServiceUnavailable|(Server)?Timeout)\)")


def call(
    spec: LabSpec, kube: Kube, arguments: Sequence[str | Path], namespace: str, folder: Path
) -> str:
    """Run the lab's kubectl in `folder`, with `namespace` as its default, and return its output."""
    program = kubernetes.kubectl(spec)
    with tempfile.TemporaryDirectory() as scratch:
        # With `--namespace`, kubectl would refuse a manifest that names another.
        context = Path(scratch, "context")
        context.write_text(json.dumps(_context(kube, namespace)))
        env = os.environ | {
            "KUBECONFIG": f"{context}{os.pathsep}{kube.kubeconfig}",
            "KUBECACHEDIR": str(spec.folder / "kubectl-cache"),
            "KUBERC": "off",  # one person's aliases and defaults
        }
        try:
            output = run([program, *arguments], env, folder, timeout=timeouts.COMPONENT)
        except CommandFailed as error:
            command = shlex.join(["kubectl", *map(str, arguments)])
            broken = _SERVER_ERROR.search(error.output) or kube.not_ready_reason()
            message = f"`{command}` failed:\n{last_lines(error.output)}"
            raise (LabError if broken else InputError)(message) from None
    return output.decode(errors="replace")


def _context(kube: Kube, namespace: str) -> Obj:
    """A kubeconfig to lay over the lab's. It holds no credentials."""
    config = read_document(kube.kubeconfig).body
    current = next(row for row in config["contexts"] if row["name"] == config["current-context"])
    return {"contexts": [current | {"context": current["context"] | {"namespace": namespace}}]}


def look(kube: Kube, namespace: str | None, kind: Kind = POD) -> str:
    """A complete kubectl command that lists a kind, for the text of a failure."""
    what = "pods -o wide" if kind == POD else _resource(kube, kind)
    return f"kubectl --kubeconfig {shlex.quote(str(kube.kubeconfig))} -n {namespace} get {what}"


def showing(spec: LabSpec, kube: Kube, cluster: Snapshot) -> list[str]:
    """Shell commands that show where pods run, each queue's use, and why workloads wait."""
    lines = [f"export KUBECONFIG={shlex.quote(str(kube.kubeconfig))}"]
    if kube.now().timestamp() > time.time() + timeouts.RECHECK:
        lines.append(f"export KUBECACHEDIR={os.devnull}")  # it would keep answers until their date
    cached = kubernetes.kubectl_entry(spec, ask=False).program("kubectl")
    if not shutil.which("kubectl") and cached.exists():
        lines.append(f'export PATH={shlex.quote(str(cached.parent))}:"$PATH"')
    found = CATALOG.user_workloads(cluster)
    for namespace in sorted({workload.root.namespace or "" for workload in found}):
        lines.append(f"kubectl -n {namespace} get pods -o wide")
    for observer in CATALOG.observers:
        if observer.queue_kind and any(q.quota or q.used for q in observer.queues(cluster)):
            lines.append(f"kubectl describe {_resource(kube, observer.queue_kind)}")
    refused = (workload for workload in found if workload.refusal)
    waiting = ((workload.root.namespace, workload.status_kind) for workload in refused)
    for space, kind in dict.fromkeys(waiting):
        lines.append(f"kubectl -n {space} describe {_resource(kube, kind)}")
    return lines


def _resource(kube: Kube, kind: Kind) -> str:
    """A kind's `plural.group`, since several schedulers have queues and podgroups."""
    return f"{kube.resource(kind).plural}.{kind.group}".rstrip(".")
