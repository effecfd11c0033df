"""Starting a cluster on the first host, and joining the others to it."""

import secrets
import string
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import yaml
from pyinfra.api import StringCommand
from pyinfra.operations import systemd

from gpulab.documents import Obj, read_document
from gpulab.kube.client import connect
from gpulab.kube.kubeconfig import kubeconfig_text
from gpulab.kube.objects import SECRET, Ref, new
from gpulab.operations import Commands
from gpulab.spec.hosts import PATHS, STATE, HostPaths, HostsState
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import merge
from gpulab.support.paths import write_private
from gpulab.targets.gpu_nodes import services
from gpulab.targets.gpu_nodes.downloads import kubernetes_version
from gpulab.targets.gpu_nodes.facts import JOINED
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


@dataclass(frozen=True)
class ClusterHost:
    """A host, with the name and the address that it has as a node."""

    host: Host
    name: str
    address: str


def init(spec: LabSpec, state: HostsState, node: ClusterHost) -> Commands:
    paths = PATHS[state.paths]
    documents: dict[str, Obj] = {
        "InitConfiguration": _registration(node, paths)
        | {
            "localAPIEndpoint": {"advertiseAddress": node.address, "bindPort": _PORT},
            "bootstrapTokens": [{"ttl": "1s"}],  # kubeadm makes one whether or not it is wanted
        },
        "ClusterConfiguration": {
            "clusterName": f"gpulab-{spec.name}",
            "kubernetesVersion": kubernetes_version(spec),
            "networking": {"podSubnet": state.pod_network},
            "apiServer": {"certSANs": [node.host.reached_at]},
        },
        # Swap stays as it is; pods do not use it.
        "KubeletConfiguration": {"cgroupDriver": "systemd", "failSwapOn": False},
        "KubeProxyConfiguration": {},
    }
    yield from _kubeadm(spec, paths, "init --skip-token-print", documents)


def fetch_kubeconfig(spec: LabSpec, node: ClusterHost) -> None:
    admin = yaml.safe_load(node.host.read_secret("/etc/kubernetes/admin.conf"))
    at = node.host.reached_at
    server = f"https://{f'[{at}]' if ':' in at else at}:{_PORT}"
    cluster = admin["clusters"][0]["cluster"] | {"server": server}
    user = admin["users"][0]["user"]
    write_private(spec.kubeconfig, kubeconfig_text(f"gpulab-{spec.name}", cluster, user))


def join(spec: LabSpec, state: HostsState, node: ClusterHost, first: ClusterHost) -> None:
    """Join a host to the cluster, with a token that goes by standard input and is then deleted."""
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
    paths, source = PATHS[state.paths], {"file": {"kubeConfigPath": _DISCOVERY}}
    joining = {"JoinConfiguration": _registration(node, paths) | {"discovery": source}}
    handover = StringCommand(f"umask 077; cat > {_DISCOVERY}", _stdin=discovery)
    try:
        node.host.apply("hand over a token", [handover])
        node.host.apply("run kubeadm join", _kubeadm(spec, paths, "join", joining))
    finally:
        kube.delete(ref)


def reset(paths: HostPaths) -> str:
    """The command that takes a host out of its cluster.

    It names the lab's CRI socket, or kubeadm might stop the pods of another runtime.
    """
    kubeadm, socket = f"{paths.bin}/kubeadm", f"--cri-socket=unix://{paths.socket}"
    return f"[ ! -x {kubeadm} ] || {kubeadm} reset --force {socket} > /dev/null"


def _registration(node: ClusterHost, paths: HostPaths) -> Obj:
    return {
        "nodeRegistration": {
            "name": node.name,
            "criSocket": f"unix://{paths.socket}",
            "taints": [],  # not even on the control plane: its GPUs are part of the lab
            "kubeletExtraArgs": [{"name": "node-ip", "value": node.address}],
        }
    }


def _kubeadm(spec: LabSpec, paths: HostPaths, command: str, documents: dict[str, Obj]) -> Commands:
    patches = spec.settings.get("kubeadm_patches", {})
    config = yaml.safe_dump_all(
        merge({"apiVersion": API_VERSIONS[kind], "kind": kind, **body}, patches.get(kind, {}))
        for kind, body in documents.items()
    )
    yield f"rm -f {JOINED}; {reset(paths)}"  # what a kubeadm that was cut off left
    yield from systemd.daemon_reload._inner()
    yield StringCommand(f"umask 077; cat > {_CONFIG}", _stdin=config)
    run = f"PATH={paths.bin}:$PATH kubeadm {command} --config {_CONFIG}"
    yield f"trap 'rm -f {_DISCOVERY}' EXIT; {run}"
    yield from services.put(JOINED, kubernetes_version(spec))


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
