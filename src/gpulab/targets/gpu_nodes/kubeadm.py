"""Starting a cluster on the first host, and joining the others to it."""

import secrets
import string
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import yaml

from gpulab.documents import Obj, read_document
from gpulab.kube.client import connect
from gpulab.kube.kubeconfig import kubeconfig_text
from gpulab.kube.objects import SECRET, Ref, new
from gpulab.paths import write_private
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import merge
from gpulab.targets.gpu_nodes import steps
from gpulab.targets.gpu_nodes.downloads import BIN, kubernetes_version
from gpulab.targets.gpu_nodes.facts import STATE
from gpulab.targets.gpu_nodes.hosts import Host

_KUBEADM = "kubeadm.k8s.io/v1beta4"
#: The kinds that `kubeadm_patches` can add to.
API_VERSIONS = {
    "InitConfiguration": _KUBEADM,
    "ClusterConfiguration": _KUBEADM,
    "JoinConfiguration": _KUBEADM,
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}
_PORT = 6443
_CONFIG, _DISCOVERY = f"{STATE}/kubeadm.yaml", f"{STATE}/discovery.conf"
#: A host keeps this step's name, and the version, once kubeadm has finished with it.
JOINED = "joined"


@dataclass(frozen=True)
class ClusterHost:
    """A host, with the name and the address that it has as a node."""

    host: Host
    name: str
    address: str


def init(spec: LabSpec, node: ClusterHost) -> None:
    documents: dict[str, Obj] = {
        "InitConfiguration": _registration(node)
        | {
            "localAPIEndpoint": {"advertiseAddress": node.address, "bindPort": _PORT},
            "bootstrapTokens": [{"ttl": "1s"}],  # kubeadm makes one whether or not it is wanted
        },
        "ClusterConfiguration": {
            "clusterName": f"gpulab-{spec.name}",
            "kubernetesVersion": kubernetes_version(spec),
            "networking": {"podSubnet": steps.POD_NETWORK},
            "apiServer": {"certSANs": [node.host.reached_at]},
        },
        # Swap stays as it is; pods do not use it.
        "KubeletConfiguration": {"cgroupDriver": "systemd", "failSwapOn": False},
        "KubeProxyConfiguration": {},
    }
    _kubeadm(spec, node, "init --skip-token-print", documents)


def fetch_kubeconfig(spec: LabSpec, node: ClusterHost) -> None:
    admin = yaml.safe_load(node.host.run("read the kubeconfig", "cat /etc/kubernetes/admin.conf"))
    at = node.host.reached_at
    server = f"https://{f'[{at}]' if ':' in at else at}:{_PORT}"
    cluster = admin["clusters"][0]["cluster"] | {"server": server}
    user = admin["users"][0]["user"]
    write_private(spec.kubeconfig, kubeconfig_text(f"gpulab-{spec.name}", cluster, user))


def join(spec: LabSpec, node: ClusterHost, first: ClusterHost) -> None:
    """The token is made here, travels on standard input, and is gone when this returns."""
    kube, name, secret = connect(spec.kubeconfig), _random(6), _random(16)
    token = {
        "token-id": name,
        "token-secret": secret,
        "expiration": f"{datetime.now(UTC) + timedelta(minutes=15):%Y-%m-%dT%H:%M:%SZ}",
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    }
    ref = Ref(SECRET, f"bootstrap-token-{name}", "kube-system")
    kube.create(new(ref, type="bootstrap.kubernetes.io/token", stringData=token))
    cluster = read_document(spec.kubeconfig).body["clusters"][0]["cluster"]
    cluster["server"] = f"https://{first.address}:{_PORT}"
    discovery = kubeconfig_text("lab", cluster, {"token": f"{name}.{secret}"})
    joining = _registration(node) | {"discovery": {"file": {"kubeConfigPath": _DISCOVERY}}}
    try:
        node.host.run("hand over a token", f"umask 077; cat > {_DISCOVERY}", discovery)
        _kubeadm(spec, node, "join", {"JoinConfiguration": joining})
    finally:
        kube.delete(ref)


def _registration(node: ClusterHost) -> Obj:
    # No taint, even on the control plane: its GPUs are part of the lab.
    arguments = [{"name": "node-ip", "value": node.address}]
    return {"nodeRegistration": {"name": node.name, "taints": [], "kubeletExtraArgs": arguments}}


def _kubeadm(spec: LabSpec, node: ClusterHost, command: str, documents: dict[str, Obj]) -> None:
    patches = spec.settings.get("kubeadm_patches", {})
    config = yaml.safe_dump_all(
        merge({"apiVersion": API_VERSIONS[kind], "kind": kind, **body}, patches.get(kind, {}))
        for kind, body in documents.items()
    )
    script = [
        f"trap 'rm -f {_DISCOVERY}' EXIT; cat > {_CONFIG}",
        steps.LOCK,
        steps.RESET,  # what a kubeadm that was cut off left
        f"PATH=$PATH:{BIN} kubeadm {command} --config {_CONFIG}",
        steps.write(f"{STATE}/steps/{JOINED}", kubernetes_version(spec)),
    ]
    node.host.run(f"run kubeadm {command.split()[0]}", "\n".join(script), config)


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
