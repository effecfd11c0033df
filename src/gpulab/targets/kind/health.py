"""Facts about whether a kind cluster works. kind's own list says nothing of that."""

from collections.abc import Sequence

from docker.models.containers import Container

from gpulab.documents import dig
from gpulab.kube.client import ApiError, Unreachable, connect
from gpulab.kube.objects import NODE, POD, Kind, is_true, labels, name
from gpulab.spec.lab import LabSpec

_LEASE = Kind("coordination.k8s.io/v1", "Lease")
_SERVERS = 4  # etcd, the API server, the controller manager and the scheduler


def stopped(containers: Sequence[Container]) -> str | None:
    return next((f"{c.name} is {c.status}" for c in containers if c.status != "running"), None)


def not_ready_reason(spec: LabSpec, containers: Sequence[Container]) -> str | None:
    """Why the cluster cannot be used yet, if it cannot."""
    if why := stopped(containers):
        return why
    try:
        kube = connect(spec.kubeconfig)
        if why := kube.not_ready_reason():
            return why
        nodes = {name(node): node for node in kube.items(NODE)}
        leases = {name(lease): lease for lease in kube.items(_LEASE, "kube-node-lease")}
        pods = kube.items(POD, "kube-system")
    except (Unreachable, ApiError) as error:
        return str(error)
    workers = [node.name for node in spec.shape.fake_nodes()]
    for container in containers:
        node, started = _node_name(container, workers), container.attrs["State"]["StartedAt"]
        # A node that restarted still shows its earlier Ready condition, for up to a minute.
        if dig(leases.get(node), "spec", "renewTime", default="") < started:
            return f"{node} has not reported since it started"
        if node not in nodes or not is_true(nodes[node], "Ready"):
            return f"{node} is not Ready"
        for taint in nodes[node]["spec"].get("taints", []):
            if taint["key"] in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
                return f"{node} is still tainted {taint['key']}"
    servers = [pod for pod in pods if labels(pod).get("tier") == "control-plane"]
    if sum(is_true(pod, "Ready") for pod in servers) < _SERVERS:
        return "the control plane's pods are not all Ready"
    return None


def _node_name(container: Container, workers: Sequence[str]) -> str:
    """kind calls its containers worker, worker2 and so on, in the order of the shape's nodes."""
    if container.labels["io.x-k8s.kind.role"] != "worker":
        return "control-plane"
    return workers[int(str(container.name).rpartition("-worker")[2] or 1) - 1]
